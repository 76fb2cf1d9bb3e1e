// In each round, every rank derives from the key what every other rank sends. It sends its own messages, and
// receives in batches with random patterns and calls. After a batch, the model goes through the receives in
// the order of posting: given the source that a receive reports, MPI allows it exactly one message, the first
// from there that fits the pattern and that no earlier receive took.
//
// No legal choice of MPI's can deadlock the program. A rank makes blocking sends to one rank only, which is
// higher in the round's order, and makes them after its sends to all others. It waits only for a receive that
// more messages are sure to fit than earlier receives can take from it.
#include "tests/mpi/models/traffic_model.hpp"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <string_view>
#include <vector>

#include "tests/mpi/harness/job.hpp"
#include "tests/mpi/harness/payload.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr int kMostSends = 60;
constexpr int kTrafficTags = 3;
constexpr int kMostSpacedBytes = 20'000;
constexpr int kMostBufferedBytes = 8000;

enum class SendMode { kIsend, kIssend, kIbsend, kPersistent, kBsend, kSend, kSsend };

// A communicator, and how the parent's ranks are numbered in it.
struct Context {
  enum class Order { kSame, kReversed, kEvensAndOdds };
  Communicator comm;
  Order order;
  int parent_size;

  [[nodiscard]] bool joins(int from, int to) const {
    return order != Order::kEvensAndOdds || (from + to) % 2 == 1;
  }
  [[nodiscard]] int rank_of(int parent_rank) const {
    if (order == Order::kReversed) return parent_size - 1 - parent_rank;
    return order == Order::kSame ? parent_rank : parent_rank / 2;
  }
};

struct Message {
  const Context* context;
  int from;  // ranks in the parent
  int to;
  int tag;
  int size;
  SendMode mode;
  uint64_t key;

  [[nodiscard]] int source() const { return context->rank_of(from); }
  [[nodiscard]] bool blocks() const { return mode >= SendMode::kSend; }
};

struct Pattern {
  const Context* context;
  int source;
  int tag;

  [[nodiscard]] bool overlaps(const Pattern& other) const {
    return context == other.context &&
           (source == other.source || source == MPI_ANY_SOURCE || other.source == MPI_ANY_SOURCE) &&
           (tag == other.tag || tag == MPI_ANY_TAG || other.tag == MPI_ANY_TAG);
  }
  [[nodiscard]] bool fits(const Message& message) const {
    return overlaps({message.context, message.source(), message.tag});
  }
};

MPI_Datatype every_other_byte() {
  static MPI_Datatype type = [] {
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    return spaced;
  }();
  return type;
}

// A buffer that is contiguous or, by chance, has a gap after each byte.
struct Buffer {
  Buffer(int bytes, Random& random)
      : count(bytes),
        spaced(bytes <= kMostSpacedBytes && random.one_in(4)),
        payload(Payload::blank(spaced ? 2 * bytes : bytes, random.below(16))) {}

  [[nodiscard]] MPI_Datatype type() const { return spaced ? every_other_byte() : MPI_BYTE; }

  void fill_with(uint64_t key) {
    fill(payload.bytes().first(static_cast<size_t>(count)), key);
    for (int index = count - 1; spaced && index > 0; --index)
      std::swap(payload.data()[index], payload.data()[2 * index]);
  }
  void require_holds(uint64_t key, int length) {
    for (int index = 1; spaced && index < length; ++index)
      std::swap(payload.data()[index], payload.data()[2 * index]);
    payload.require_holds(key, length);
  }

  int count;
  bool spaced;
  Payload payload;
};

struct Send {
  Buffer buffer;
  MPI_Request request = MPI_REQUEST_NULL;
};

struct Receive {
  Pattern pattern;
  Buffer buffer;
  bool may_starve;  // and so is cancelled at the end of the batch
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status{};
};

class Round {
 public:
  Round(uint64_t key, const std::vector<Context>& contexts, MPI_Comm parent)
      : key_(key),
        contexts_(contexts),
        rank_(rank_in(parent)),
        size_(size_of(parent)),
        own_(key_of(key, rank_, 1)) {
    for (int from = 0; from < size_; ++from) {
      for (const Message& message : messages_of(from)) {
        if (message.to == rank_) awaited_.push_back(message);
      }
    }
  }

  void run() {
    for (const Message& message : messages_of(rank_)) {
      if (own_.one_in(8)) add_receive(false);
      if (own_.one_in(8)) has_arrived(MPI_ANY_SOURCE, MPI_ANY_TAG, message.context->comm);
      send(message);
    }
    while (!awaited_.empty()) {
      for (int more = own_.below(8); more >= 0; --more) add_receive(true);
      complete_batch();
      check_batch();
    }
    for (Send& sent : sends_) {
      MPI_Wait(&sent.request, MPI_STATUS_IGNORE);
      if (sent.request != MPI_REQUEST_NULL) MPI_Request_free(&sent.request);
    }
  }

 private:
  [[nodiscard]] std::vector<Message> messages_of(int from) const {
    Random random(key_of(key_, from));
    const int partner = random.below(size_);
    const bool may_block = key_of(key_, partner, 2) > key_of(key_, from, 2);
    std::vector<Message> messages(static_cast<size_t>(random.below(kMostSends)));
    for (Message& message : messages) {
      message.from = from;
      message.to = random.one_in(2) ? partner : random.below(size_);
      message.context = &contexts_[random.next() % contexts_.size()];
      if (!message.context->joins(from, message.to)) message.context = contexts_.data();
      message.tag = random.below(kTrafficTags);
      message.size = random.size_up_to(random.one_in(6) ? 300'000 : 8000);
      const SendMode last = may_block && message.to == partner ? SendMode::kSsend : SendMode::kBsend;
      message.mode = static_cast<SendMode>(random.below(static_cast<int>(last) + 1));
      const bool buffered = message.mode == SendMode::kBsend || message.mode == SendMode::kIbsend;
      if (buffered && message.size > kMostBufferedBytes) message.mode = SendMode::kIsend;
      message.key = random.next();
    }
    if (may_block)
      std::ranges::sort(messages, {}, [&](const Message& message) { return message.to == partner; });
    return messages;
  }

  void send(const Message& message) {
    Send& sent = sends_.emplace_back(Send{Buffer(message.size, own_)});
    sent.buffer.fill_with(message.key);
    const auto call = [&](auto* function, auto*... request) {
      function(sent.buffer.payload.data(), message.size, sent.buffer.type(),
               message.context->rank_of(message.to), message.tag, message.context->comm, request...);
    };
    switch (message.mode) {
      case SendMode::kIsend:
        return call(MPI_Isend, &sent.request);
      case SendMode::kIssend:
        return call(MPI_Issend, &sent.request);
      case SendMode::kIbsend:
        return call(MPI_Ibsend, &sent.request);
      case SendMode::kPersistent:
        call(MPI_Send_init, &sent.request);
        MPI_Start(&sent.request);
        return;
      case SendMode::kBsend:
        call(MPI_Bsend);
        break;
      case SendMode::kSend:
        call(MPI_Send);
        break;
      case SendMode::kSsend:
        call(MPI_Ssend);
        break;
    }
    sent.buffer.fill_with(0);
  }

  // A message that follows a blocking send may not be sent until that one is received.
  [[nodiscard]] bool is_sure_to_match(const Pattern& pattern) const {
    std::ptrdiff_t sure = 0;
    int blocked_sender = -1;
    for (const Message& message : awaited_) {
      if (message.from == blocked_sender) continue;
      if (pattern.fits(message)) ++sure;
      if (message.blocks()) blocked_sender = message.from;
    }
    return sure > std::ranges::count_if(
                      batch_, [&](const Receive& earlier) { return earlier.pattern.overlaps(pattern); });
  }

  // With or without sm_ll, a matched receive of Open MPI 4.1's mtl/ofi does not answer a synchronous sender.
  [[nodiscard]] bool would_trip_ofi(const Receive& receive) const {
    const char* mtl = std::getenv("OMPI_MCA_mtl");
    if (OMPI_MAJOR_VERSION >= 5 || mtl == nullptr || mtl != std::string_view("ofi")) return false;
    return std::ranges::any_of(awaited_, [&](const Message& message) {
      return receive.pattern.fits(message) &&
             (message.mode == SendMode::kIssend || message.mode == SendMode::kSsend);
    });
  }

  void add_receive(bool may_wait) {
    if (awaited_.empty()) return;
    const Message& aim = awaited_[own_.next() % awaited_.size()];
    const int source = own_.one_in(3) ? MPI_ANY_SOURCE : aim.source();
    const Pattern pattern{aim.context, source, own_.one_in(3) ? MPI_ANY_TAG : aim.tag};
    int room = 0;
    for (const Message& message : awaited_) room = std::max(room, pattern.fits(message) ? message.size : 0);
    const bool may_starve = !is_sure_to_match(pattern) || own_.one_in(10);
    Receive& receive = batch_.emplace_back(Receive{pattern, Buffer(room, own_), may_starve});

    void* data = receive.buffer.payload.data();
    MPI_Datatype type = receive.buffer.type();
    MPI_Comm comm = pattern.context->comm;
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status probed;
    int way = may_wait && !may_starve ? own_.below(8) : -1;
    if ((way == 3 || way == 4) && would_trip_ofi(receive)) way = 2;
    switch (way) {
      case 0:
      case 1:
        MPI_Recv(data, room, type, source, pattern.tag, comm, &receive.status);
        break;
      case 2:
        MPI_Probe(source, pattern.tag, comm, &probed);
        MPI_Recv(data, byte_count(probed), type, probed.MPI_SOURCE, probed.MPI_TAG, comm, &receive.status);
        break;
      case 3:
        MPI_Mprobe(source, pattern.tag, comm, &handle, &probed);
        MPI_Mrecv(data, byte_count(probed), type, &handle, &receive.status);
        break;
      case 4:
        for (int found = 0; found == 0;) MPI_Improbe(source, pattern.tag, comm, &found, &handle, &probed);
        MPI_Imrecv(data, room, type, &handle, &receive.request);
        break;
      default:
        MPI_Irecv(data, room, type, source, pattern.tag, comm, &receive.request);
    }
  }

  void complete_batch() {
    for (Receive& receive : batch_) {
      if (receive.may_starve || receive.request == MPI_REQUEST_NULL) continue;
      if (own_.one_in(4)) {
        for (int done = 0; done == 0;) MPI_Test(&receive.request, &done, &receive.status);
      } else {
        MPI_Wait(&receive.request, &receive.status);
      }
    }
    // Last first, so that a receive is cancelled only when no later one is left to take a message.
    for (auto receive = batch_.rbegin(); receive != batch_.rend(); ++receive) {
      if (!receive->may_starve) continue;
      MPI_Cancel(&receive->request);
      MPI_Wait(&receive->request, &receive->status);
    }
  }

  void check_batch() {
    std::vector<Pattern> unmatched;
    for (Receive& receive : batch_) {
      const MPI_Status& status = receive.status;
      int cancelled = 0;
      if (receive.may_starve) MPI_Test_cancelled(&status, &cancelled);
      if (cancelled != 0) {
        receive.buffer.payload.require_blank_from(0);
        unmatched.push_back(receive.pattern);
        continue;
      }
      const auto due = std::ranges::find_if(awaited_, [&](const Message& message) {
        return receive.pattern.fits(message) && message.source() == status.MPI_SOURCE;
      });
      require(due != awaited_.end(),
              "a receive for source {} and tag {} got a message from {} that is not due",
              receive.pattern.source, receive.pattern.tag, status.MPI_SOURCE);
      require(status.MPI_TAG == due->tag && byte_count(status) == due->size,
              "from {} came tag {} with {} bytes, but tag {} with {} bytes (mode {}) was due",
              status.MPI_SOURCE, status.MPI_TAG, byte_count(status), due->tag, due->size,
              static_cast<int>(due->mode));
      require(std::ranges::none_of(unmatched, [&](const Pattern& earlier) { return earlier.fits(*due); }),
              "a message from {} passed over a receive that was posted earlier", status.MPI_SOURCE);
      receive.buffer.require_holds(due->key, due->size);
      awaited_.erase(due);
    }
    batch_.clear();
  }

  uint64_t key_;
  const std::vector<Context>& contexts_;
  int rank_;
  int size_;
  Random own_;
  std::vector<Message> awaited_;  // by sender, then in the order of sending
  std::deque<Send> sends_;
  std::deque<Receive> batch_;
};

}  // namespace

void run_random_traffic(uint64_t key, int rounds, MPI_Comm parent, MPI_Comm evens_and_odds) {
  const int size = size_of(parent);
  std::vector<Context> contexts;
  contexts.push_back({Communicator::duplicate(parent), Context::Order::kSame, size});
  contexts.push_back({Communicator::split(0, -rank_in(parent), parent), Context::Order::kReversed, size});
  if (size > 1) {
    contexts.push_back({evens_and_odds != MPI_COMM_NULL ? Communicator::duplicate(evens_and_odds)
                                                        : Communicator::evens_and_odds(parent),
                        Context::Order::kEvensAndOdds, size});
  }
  for (int round = 0; round < rounds; ++round) {
    begin_step(fmt::format("random traffic, round {}", round));
    Round(key_of(key, round), contexts, parent).run();
    MPI_Barrier(parent);  // or a wildcard could take a message of the next round
  }
}

}  // namespace sm_ll::mpi_test
