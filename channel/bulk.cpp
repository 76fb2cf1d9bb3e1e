#include "channel/bulk.hpp"

#include <algorithm>
#include <bit>

namespace sm_ll {
namespace {

enum class Tag : uint8_t { fetch, data, taken, help };

struct Fetch {
  uint64_t pull_id;
  uint64_t source;
  uint64_t bytes;
  uint64_t offer;  // 0 if the request cannot be taken back.
  bool source_is_export;
};

struct Help {
  uint64_t offer;
  uint64_t helpers_address;
  uint64_t askers_address;
  uint64_t bytes;
  Direction helpers_direction;
};

// Below this, the system call costs more than two copies or the helper saves.
constexpr size_t kLeastForSingleCopy = size_t{16} << 10;
// A message this large would not stay in the receiver's cache anyway.
constexpr size_t kLeastPastTheCache = size_t{12} << 20;
// How long a sender may take to begin a pipeline before we take it to be computing.
constexpr auto kPatience = 100us;

// Times the copy of one part of a transfer, if there is a tuner to tell.
class Stopwatch {
 public:
  Stopwatch(Tuner* tuner, Method method, size_t whole_bytes, size_t part_bytes)
      : tuner_(tuner),
        sample_{method, whole_bytes, part_bytes, {}},
        start_(tuner != nullptr ? Clock::now() : Clock::time_point{}) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    if (tuner_ == nullptr) return;
    sample_.took = Clock::now() - start_;
    tuner_->record(sample_);
  }

 private:
  Tuner* tuner_;
  Tuner::Sample sample_;
  Clock::time_point start_;
};

// Serves a pull that named a bare address.
class AddressExport final : public Export {
 public:
  explicit AddressExport(uint64_t address) { cursor = Cursor(from_id<std::byte>(address)); }
  void on_taken() override { delete this; }
};

}  // namespace

// All alike, so that a tray's next use touches the same lines.
size_t Export::piece_size(size_t bytes, const Link& link) const {
  constexpr size_t kSmallestWorthIt = size_t{8} << 10;
  const size_t enough_to_overlap = cursor.has_gaps() ? 16 : 4;  // Packing takes longer than copying.
  const size_t largest = link.channel().layout().largest_body();
  const size_t pieces = std::max((bytes + largest - 1) / largest,
                                 std::clamp<size_t>(bytes / kSmallestWorthIt, 1, enough_to_overlap));
  return round_up((bytes + pieces - 1) / pieces, kCacheLine);
}

Outbound::Step Export::send_next(Link& link) {
  const auto sent = link.try_send_piece(std::min(left_, piece_size(bytes_, link)), [&](size_t bytes) {
    const auto fill = [&](std::byte* to, Stores stores) {
      cursor.read(to, bytes, stores);
      link.counters().pipelined_bytes += bytes;
      if (stores == Stores::streaming) link.counters().streamed_bytes += bytes;
    };
    // A pipeline gains nothing from more in flight.
    return link.try_send({Kind::bulk, Tag::data}, head_bytes(pull_id_), bytes, fill, WhenBoxIsFull::refuse);
  });
  if (!sent) return Step::no_room;
  left_ -= *sent;
  return left_ == 0 ? Step::sent_all : Step::sent_part;
}

void Bulk::pull(Peer& peer, const RemoteBuffer& source, size_t bytes, Pull& pull) {
  pull.peer_ = &peer;
  pull.source_ = source;
  pull.bytes_ = pull.left_ = bytes;
  pull.offer_ = 0;
  pull.asked_ = {};
  pull.tuner_ = nullptr;
  const bool is_contiguous = source.address != 0 && pull.cursor.contiguous() != nullptr;
  if (bytes == 0 || (is_contiguous && &peer == &node_.self())) {
    try_single_copy(pull);  // Neither needs the kernel.
    return;
  }

  const bool may_copy = is_contiguous && peer.single_copy.is_allowed(peer.card);
  const Method method = may_copy && bytes >= kLeastForSingleCopy ? choose_method(pull) : Method::pipeline;
  if (method == Method::single_copy && try_single_copy(pull)) return;
  ask_for_pipeline(pull, may_copy && source.owner != Owner::waiting && method != Method::single_copy);
}

Method Bulk::choose_method(Pull& pull) {
  Peer& peer = *pull.peer_;
  // The sender is probably not running, so a pipeline would cost switches.
  if (node_.is_crowded()) return Method::single_copy;
  peer.link->measure_distance(pull.bytes_);
  if (peer.link->favours_pipeline()) return Method::pipeline;
  if (!peer.tuner) peer.tuner = std::make_unique<Tuner>();
  pull.tuner_ = peer.tuner.get();
  return peer.tuner->choose(pull.bytes_);
}

void Bulk::release(Peer& peer, uint64_t export_id) {
  if (export_id != 0) node_.post(peer, Label(Kind::bulk, Tag::taken), export_id);
}

bool Bulk::try_single_copy(Pull& pull) {
  const CopyRange range{pull.cursor.contiguous(), pull.source_.address, pull.bytes_};
  if (!copy_now(*pull.peer_, Direction::from_peer, range, pull.tuner_)) return false;
  release(*pull.peer_, pull.source_.export_id);
  pull.on_pulled();
  return true;
}

bool Bulk::copy_now(Peer& peer, Direction direction, CopyRange range, Tuner* tuner) {
  if (range.bytes == 0) return true;
  if (&peer == &node_.self()) {
    auto* remote = from_id<std::byte>(range.remote);
    const bool is_put = direction == Direction::to_peer;
    std::memmove(is_put ? remote : range.local, is_put ? range.local : remote, range.bytes);
    return true;
  }
  if (!peer.single_copy.is_allowed(peer.card)) return false;
  const auto copy = [&](CopyRange part) {
    const Stopwatch stopwatch(std::exchange(tuner, nullptr), Method::single_copy, range.bytes, part.bytes);
    const bool copied = peer.single_copy.copy(peer.card, direction, part);
    if (copied) node_.counters().single_copy_bytes += part.bytes;
    return copied;
  };
  const uint64_t serial = range.bytes >= kLeastForSingleCopy ? node_.open_offer_unless_away(peer) : 0;
  if (serial == 0) return copy(range);

  // The lower member always takes the first half, so that data sent back and forth stays in one cache.
  const size_t half = round_up(range.bytes / 2, kCacheLine);
  CopyRange ours{range.local, range.remote, half};
  CopyRange theirs{range.local + half, range.remote + half, range.bytes - half};
  if (peer.member < node_.home().self()) std::swap(ours, theirs);
  const Help help{serial, theirs.remote, to_id(theirs.local), theirs.bytes,
                  direction == Direction::from_peer ? Direction::to_peer : Direction::from_peer};
  peer.link->try_send(Label(Kind::bulk, Tag::help), head_bytes(help), 0, [](std::byte*, Stores) {});

  const bool ours_copied = copy(ours);
  Offer<>& offer = offer_in(node_.own_mailbox(), serial);
  // A helper that has accepted is in the system call and waits for nothing.
  if (!node_.withdraw_offer(peer, serial)) spin_until([&] { return offer.state() != OfferState::accepted; });
  const bool was_helped = offer.state() == OfferState::done;
  node_.close_offer(serial);
  return ours_copied && (was_helped || copy(theirs));
}

void Bulk::ask_for_pipeline(Pull& pull, bool is_revocable) {
  pull.offer_ = is_revocable ? node_.open_offer() : 0;
  if (pull.offer_ != 0) {
    revocable_.push_back(&pull);
    node_.schedule(*this);
  }
  const RemoteBuffer& source = pull.source_;
  const bool has_export = source.export_id != 0;
  const Fetch fetch{to_id(&pull), has_export ? source.export_id : source.address, pull.bytes_, pull.offer_,
                    has_export};
  node_.post(*pull.peer_, Label(Kind::bulk, Tag::fetch), fetch);
}

int Bulk::run() {
  if (revocable_.empty()) return 0;
  node_.schedule(*this);
  Pull& oldest = *revocable_.front();
  const Clock::time_point now = Clock::now();
  if (oldest.asked_ == Clock::time_point{}) oldest.asked_ = now;
  if (now - oldest.asked_ < kPatience) return 0;

  const bool is_ours_again = offer_in(node_.own_mailbox(), oldest.offer_).withdraw(oldest.offer_);
  close_offer(oldest);
  if (!is_ours_again) return 0;
  if (!try_single_copy(oldest)) ask_for_pipeline(oldest, false);
  // The sender is away, so do not wait for it again.
  if (!revocable_.empty()) revocable_.front()->asked_ = now - kPatience;
  return 1;
}

void Bulk::receive(Peer& from, const Message& message) {
  switch (Tag{message.label.tag()}) {
    case Tag::fetch:
      return on_fetch(from, message);
    case Tag::data:
      return on_data(message);
    case Tag::taken:
      return from_id<Export>(message.head_as<uint64_t>())->on_taken();
    case Tag::help:
      return on_help(from, message);
  }
}

void Bulk::on_fetch(Peer& from, const Message& message) {
  const auto fetch = message.head_as<Fetch>();
  if (fetch.offer != 0 && !offer_in(from.link->mailbox(), fetch.offer).accept(fetch.offer)) return;
  Export* source = fetch.source_is_export ? from_id<Export>(fetch.source) : new AddressExport(fetch.source);
  source->pull_id_ = fetch.pull_id;
  source->bytes_ = source->left_ = fetch.bytes;
  node_.enqueue(from, from.bulk, *source);
}

void Bulk::on_data(const Message& message) {
  Pull& pull = *from_id<Pull>(message.head_as<uint64_t>());
  if (pull.offer_ != 0) close_offer(pull);
  const size_t bytes = message.body.size();
  pull.left_ -= bytes;
  {
    const Stopwatch stopwatch(pull.left_ == 0 ? pull.tuner_ : nullptr, Method::pipeline, pull.bytes_, bytes);
    if (pull.bytes_ < kLeastPastTheCache) {
      message.move_body(pull.cursor, bytes);
    } else {
      pull.cursor.write(message.body.data(), bytes, Stores::streaming);
    }
  }
  if (pull.left_ == 0) pull.on_pulled();
}

void Bulk::on_help(Peer& from, const Message& message) {
  const auto help = message.head_as<Help>();
  Offer<>& offer = offer_in(from.link->mailbox(), help.offer);
  if (!from.single_copy.is_allowed(from.card) || !offer.accept(help.offer)) return;
  const CopyRange range{from_id<std::byte>(help.helpers_address), help.askers_address, help.bytes};
  const bool copied = from.single_copy.copy(from.card, help.helpers_direction, range);
  if (copied) node_.counters().single_copy_bytes += range.bytes;
  offer.finish(help.offer, copied);
}

void Bulk::close_offer(Pull& pull) {
  node_.close_offer(std::exchange(pull.offer_, 0));
  std::erase(revocable_, &pull);
}

}  // namespace sm_ll
