#include "channel/rendezvous/rendezvous.hpp"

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
constexpr size_t kMinForSingleCopy = size_t{16} << 10;
// A message this large would not stay in the receiver's cache anyway.
constexpr size_t kMinPastTheCache = size_t{12} << 20;
// How long a sender may take to begin a pipeline before we take it to be computing.
constexpr auto kPatience = 100us;

// Times the copy of one part of a transfer, if there is a tuner to tell.
class Stopwatch {
 public:
  Stopwatch(ProtocolSelector* tuner, Protocol method, size_t whole_bytes, size_t part_bytes)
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
  ProtocolSelector* tuner_;
  ProtocolSelector::Sample sample_;
  Clock::time_point start_;
};

// Serves a pull that named a bare address.
class AddressSend final : public RendezvousSend {
 public:
  explicit AddressSend(uint64_t address) { cursor = Cursor(from_id<std::byte>(address)); }
  void on_send_complete() override { delete this; }
};

}  // namespace

// All alike, so that a tray's next use touches the same lines.
size_t RendezvousSend::piece_size(size_t bytes, const Link& link) const {
  constexpr size_t kSmallestWorthIt = size_t{8} << 10;
  const size_t enough_to_overlap = cursor.has_gaps() ? 16 : 4;  // Packing takes longer than copying.
  const size_t largest = link.channel().layout().largest_body();
  const size_t pieces = std::max((bytes + largest - 1) / largest,
                                 std::clamp<size_t>(bytes / kSmallestWorthIt, 1, enough_to_overlap));
  return round_up((bytes + pieces - 1) / pieces, kCacheLine);
}

Outbound::Step RendezvousSend::send_next(Link& link) {
  const auto sent = link.try_send_piece(std::min(left_, piece_size(bytes_, link)), [&](size_t bytes) {
    const auto fill = [&](std::byte* to, Stores stores) {
      cursor.read(to, bytes, stores);
      link.counters().pipelined_bytes += bytes;
      if (stores == Stores::streaming) link.counters().streamed_bytes += bytes;
    };
    // A pipeline gains nothing from more in flight.
    return link.try_send({Kind::rendezvous, Tag::data}, head_bytes(pull_id_), bytes, fill,
                         WhenBoxIsFull::refuse);
  });
  if (!sent) return Step::no_room;
  left_ -= *sent;
  return left_ == 0 ? Step::sent_all : Step::sent_part;
}

void Rendezvous::pull(Endpoint& peer, const RemoteBuffer& source, size_t bytes, RendezvousReceive& pull) {
  pull.peer_ = &peer;
  pull.source_ = source;
  pull.bytes_ = pull.left_ = bytes;
  pull.offer_ = 0;
  pull.asked_ = {};
  pull.tuner_ = nullptr;
  const bool is_contiguous = source.address != 0 && pull.cursor.contiguous() != nullptr;
  if (bytes == 0 || (is_contiguous && &peer == &node_.self())) {
    try_cma(pull);  // Neither needs the kernel.
    return;
  }

  const bool may_copy = is_contiguous && peer.cma.is_allowed(peer.record);
  const Protocol method = may_copy && bytes >= kMinForSingleCopy ? choose_method(pull) : Protocol::pipeline;
  if (method == Protocol::cma && try_cma(pull)) return;
  ask_for_pipeline(pull, may_copy && source.owner != Owner::waiting && method != Protocol::cma);
}

Protocol Rendezvous::choose_method(RendezvousReceive& pull) {
  Endpoint& peer = *pull.peer_;
  // The sender is probably not running, so a pipeline would cost switches.
  if (node_.is_oversubscribed()) return Protocol::cma;
  peer.link->measure_distance(pull.bytes_);
  if (peer.link->favours_pipeline()) return Protocol::pipeline;
  if (!peer.tuner) peer.tuner = std::make_unique<ProtocolSelector>();
  pull.tuner_ = peer.tuner.get();
  return peer.tuner->choose(pull.bytes_);
}

void Rendezvous::release(Endpoint& peer, uint64_t send_id) {
  if (send_id != 0) node_.post(peer, Label(Kind::rendezvous, Tag::taken), send_id);
}

bool Rendezvous::try_cma(RendezvousReceive& pull) {
  const CopyRange range{pull.cursor.contiguous(), pull.source_.address, pull.bytes_};
  if (!copy_now(*pull.peer_, Direction::from_peer, range, pull.tuner_)) return false;
  release(*pull.peer_, pull.source_.send_id);
  pull.on_received();
  return true;
}

bool Rendezvous::copy_now(Endpoint& peer, Direction direction, CopyRange range, ProtocolSelector* tuner) {
  if (range.bytes == 0) return true;
  if (&peer == &node_.self()) {
    auto* remote = from_id<std::byte>(range.remote);
    const bool is_put = direction == Direction::to_peer;
    std::memmove(is_put ? remote : range.local, is_put ? range.local : remote, range.bytes);
    return true;
  }
  if (!peer.cma.is_allowed(peer.record)) return false;
  const auto copy = [&](CopyRange part) {
    const Stopwatch stopwatch(std::exchange(tuner, nullptr), Protocol::cma, range.bytes, part.bytes);
    const bool copied = peer.cma.copy(peer.record, direction, part);
    if (copied) node_.counters().single_copy_bytes += part.bytes;
    return copied;
  };
  const uint64_t serial = range.bytes >= kMinForSingleCopy ? node_.open_offer_unless_away(peer) : 0;
  if (serial == 0) return copy(range);

  // The lower member always takes the first half, so that data sent back and forth stays in one cache.
  const size_t half = round_up(range.bytes / 2, kCacheLine);
  CopyRange ours{range.local, range.remote, half};
  CopyRange theirs{range.local + half, range.remote + half, range.bytes - half};
  if (peer.local_rank < node_.home().self()) std::swap(ours, theirs);
  const Help help{serial, theirs.remote, to_id(theirs.local), theirs.bytes,
                  direction == Direction::from_peer ? Direction::to_peer : Direction::from_peer};
  peer.link->try_send(Label(Kind::rendezvous, Tag::help), head_bytes(help), 0, [](std::byte*, Stores) {});

  const bool ours_copied = copy(ours);
  Offer<>& offer = offer_in(node_.own_mailbox(), serial);
  // A helper that has accepted is in the system call and waits for nothing.
  if (!node_.withdraw_offer(peer, serial)) spin_until([&] { return offer.state() != OfferState::accepted; });
  const bool was_helped = offer.state() == OfferState::done;
  node_.close_offer(serial);
  return ours_copied && (was_helped || copy(theirs));
}

void Rendezvous::ask_for_pipeline(RendezvousReceive& pull, bool is_revocable) {
  pull.offer_ = is_revocable ? node_.open_offer() : 0;
  if (pull.offer_ != 0) {
    revocable_.push_back(&pull);
    node_.schedule(*this);
  }
  const RemoteBuffer& source = pull.source_;
  const bool has_export = source.send_id != 0;
  const Fetch fetch{to_id(&pull), has_export ? source.send_id : source.address, pull.bytes_, pull.offer_,
                    has_export};
  node_.post(*pull.peer_, Label(Kind::rendezvous, Tag::fetch), fetch);
}

int Rendezvous::run() {
  if (revocable_.empty()) return 0;
  node_.schedule(*this);
  RendezvousReceive& oldest = *revocable_.front();
  const Clock::time_point now = Clock::now();
  if (oldest.asked_ == Clock::time_point{}) oldest.asked_ = now;
  if (now - oldest.asked_ < kPatience) return 0;

  const bool is_ours_again = offer_in(node_.own_mailbox(), oldest.offer_).withdraw(oldest.offer_);
  close_offer(oldest);
  if (!is_ours_again) return 0;
  if (!try_cma(oldest)) ask_for_pipeline(oldest, false);
  // The sender is away, so do not wait for it again.
  if (!revocable_.empty()) revocable_.front()->asked_ = now - kPatience;
  return 1;
}

void Rendezvous::receive(Endpoint& from, const Message& message) {
  switch (Tag{message.label.tag()}) {
    case Tag::fetch:
      return on_fetch(from, message);
    case Tag::data:
      return on_data(message);
    case Tag::taken:
      return from_id<RendezvousSend>(message.head_as<uint64_t>())->on_send_complete();
    case Tag::help:
      return on_help(from, message);
  }
}

void Rendezvous::on_fetch(Endpoint& from, const Message& message) {
  const auto fetch = message.head_as<Fetch>();
  if (fetch.offer != 0 && !offer_in(from.link->mailbox(), fetch.offer).accept(fetch.offer)) return;
  RendezvousSend* source =
      fetch.source_is_export ? from_id<RendezvousSend>(fetch.source) : new AddressSend(fetch.source);
  source->pull_id_ = fetch.pull_id;
  source->bytes_ = source->left_ = fetch.bytes;
  node_.enqueue(from, from.rendezvous, *source);
}

void Rendezvous::on_data(const Message& message) {
  RendezvousReceive& pull = *from_id<RendezvousReceive>(message.head_as<uint64_t>());
  if (pull.offer_ != 0) close_offer(pull);
  const size_t bytes = message.body.size();
  pull.left_ -= bytes;
  {
    const Stopwatch stopwatch(pull.left_ == 0 ? pull.tuner_ : nullptr, Protocol::pipeline, pull.bytes_,
                              bytes);
    if (pull.bytes_ < kMinPastTheCache) {
      message.move_body(pull.cursor, bytes);
    } else {
      pull.cursor.write(message.body.data(), bytes, Stores::streaming);
    }
  }
  if (pull.left_ == 0) pull.on_received();
}

void Rendezvous::on_help(Endpoint& from, const Message& message) {
  const auto help = message.head_as<Help>();
  Offer<>& offer = offer_in(from.link->mailbox(), help.offer);
  if (!from.cma.is_allowed(from.record) || !offer.accept(help.offer)) return;
  const CopyRange range{from_id<std::byte>(help.helpers_address), help.askers_address, help.bytes};
  const bool copied = from.cma.copy(from.record, help.helpers_direction, range);
  if (copied) node_.counters().single_copy_bytes += range.bytes;
  offer.finish(help.offer, copied);
}

void Rendezvous::close_offer(RendezvousReceive& pull) {
  node_.close_offer(std::exchange(pull.offer_, 0));
  std::erase(revocable_, &pull);
}

}  // namespace sm_ll
