#include "tests/coll/simulation.hpp"

#include <deque>
#include <map>
#include <numeric>

namespace sm_ll::coll::test {
namespace {

constexpr size_t kEagerBytes = 4096;

struct Transfer : ompi_request_t {
  std::span<std::byte> data;
};
struct Sent {
  std::vector<std::byte> data;
  Transfer* unfinished;
};
using Envelope = std::pair<int, int>;  // Source and tag.

void finish(Transfer* transfer) { transfer->req_complete = REQUEST_COMPLETED; }

Transfer* new_transfer(const void* start, size_t bytes) {
  auto* transfer = new Transfer{{}, {static_cast<std::byte*>(const_cast<void*>(start)), bytes}};
  transfer->req_complete = REQUEST_PENDING;
  transfer->req_free = [](ompi_request_t** request) {
    delete static_cast<Transfer*>(*request);
    return 0;
  };
  return transfer;
}

void deliver(const Sent& sent, Transfer* receive) {
  receive->req_status._ucount = std::min(sent.data.size(), receive->data.size());
  std::copy_n(sent.data.begin(), receive->req_status._ucount, receive->data.begin());
  if (sent.data.size() > receive->data.size()) receive->req_status.MPI_ERROR = MPI_ERR_TRUNCATE;
  finish(receive);
  if (sent.unfinished != nullptr) finish(sent.unfinished);
}

}  // namespace

// Its address stands for its communicator.
struct Simulation::Rank {
  struct alignas(kLinePair) LinePair {
    std::byte bytes[kLinePair];
  };

  static Rank& of(ompi_communicator_t* communicator) { return *reinterpret_cast<Rank*>(communicator); }
  Rank& peer(int other) const { return *all->at(static_cast<size_t>(other)); }
  std::byte* area() { return reinterpret_cast<std::byte*>(memory.data()); }

  static int isend(const void* start, size_t count, ompi_datatype_t* type, int to, int tag,
                   mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator,
                   ompi_request_t** request) {
    Rank& self = of(communicator);
    Transfer* send = new_transfer(start, count * type->super.size);
    *request = send;
    const bool is_eager = send->data.size() <= kEagerBytes && mode != MCA_PML_BASE_SEND_SYNCHRONOUS;
    if (is_eager) finish(send);
    Sent sent{{send->data.begin(), send->data.end()}, is_eager ? nullptr : send};
    Rank& reader = self.peer(to);
    ++self.work->messages;
    self.work->message_bytes += sent.data.size();
    if (reader.node != self.node) {
      self.remote_peers.insert(to);
      reader.remote_peers.insert(self.rank);
    }
    if (const auto receive = oldest(reader.posted, {self.rank, tag})) {
      deliver(sent, receive.mapped());
    } else {
      reader.unexpected.emplace(Envelope{self.rank, tag}, std::move(sent));
    }
    return 0;
  }

  static int irecv(void* start, size_t count, ompi_datatype_t* type, int from, int tag,
                   ompi_communicator_t* communicator, ompi_request_t** request) {
    Transfer* receive = new_transfer(start, count * type->super.size);
    *request = receive;
    if (const auto sent = oldest(of(communicator).unexpected, {from, tag})) {
      deliver(sent.mapped(), receive);
    } else {
      of(communicator).posted.emplace(Envelope{from, tag}, receive);
    }
    return 0;
  }

  static int iprobe(int from, int tag, ompi_communicator_t* communicator, int* is_found,
                    ompi_status_public_t* status) {
    const auto [first, end] = of(communicator).unexpected.equal_range({from, tag});
    *is_found = first != end ? 1 : 0;
    if (first != end) status->_ucount = first->second.data.size();
    return 0;
  }

  template <class Queue>
  static typename Queue::node_type oldest(Queue& queue, Envelope envelope) {
    const auto [first, end] = queue.equal_range(envelope);
    return first != end ? queue.extract(first) : typename Queue::node_type{};
  }

  int rank = 0;
  int node = 0;
  std::vector<Rank*> neighbours;  // By local rank.
  const std::vector<std::unique_ptr<Rank>>* all = nullptr;
  Work* work = nullptr;
  std::vector<LinePair> memory;
  CollectiveLayout layout;
  Mailbox mailbox{};
  Distance distance;
  Lock lock;
  Pacer pacer{lock};
  std::optional<CollectiveBuffer> buffer;
  std::optional<Team> team;
  Operation operation;
  bool is_done = false;
  std::multimap<Envelope, Sent> unexpected;
  std::multimap<Envelope, Transfer*> posted;
  std::set<int> remote_peers;
  std::vector<uint64_t> seen_acks;
  std::map<uint64_t, size_t> readers;  // By the stamp of each of its frames in this call.
};

namespace {

// An unread slot is the only reason to refuse one.
bool has_unread_slot(Simulation::Rank& rank) {
  for (size_t index = 0; index < kCollectiveSlots && rank.layout.max_body != 0; ++index) {
    CollectiveBuffer::Reservation unused;
    if (rank.buffer->reserve(0, index, 0, {}, unused) != CollectiveBuffer::Room::reserved) return true;
  }
  return false;
}

}  // namespace

Machine Machine::of(int ranks, int nodes, bool in_turn) {
  Machine machine;
  for (int rank = 0; rank < ranks; ++rank) {
    // The blocks are unequal.
    machine.node_of.push_back(in_turn ? rank % nodes : rank * rank * nodes / (ranks * ranks));
  }
  return machine;
}

Simulation::Simulation(const Machine& machine) {
  mca_pml.pml_isend = Rank::isend;
  mca_pml.pml_irecv = Rank::irecv;
  mca_pml.pml_iprobe = Rank::iprobe;
  std::map<int, std::vector<Rank*>> nodes;
  for (const int node : machine.node_of) {
    Rank& rank = *ranks_.emplace_back(std::make_unique<Rank>());
    rank.rank = ranks() - 1;
    rank.node = node;
    rank.all = &ranks_;
    rank.work = &work_;
    rank.memory.resize(machine.area_bytes / kLinePair);
    nodes[node].push_back(&rank);
    places_.push_back({0, rank.rank % 2, rank.rank / 32});
  }
  for (const auto& rank : ranks_) {
    rank->neighbours = nodes[rank->node];
    rank->seen_acks.resize(rank->neighbours.size());
    rank->layout = plan_collective_layout(machine.area_bytes, rank->neighbours.size());
    Roster roster{.rank = rank->rank,
                  .local_ranks = std::vector(ranks_.size(), kNotLocal),
                  .places = places_,
                  .is_oversubscribed = machine.is_oversubscribed,
                  .max_tag = INT_MAX};
    for (const int node : machine.node_of) roster.node_leaders.push_back(nodes[node][0]->rank);
    std::vector<CollectiveBuffer::Peer> peers;
    for (Rank* neighbour : rank->neighbours) {
      roster.local_ranks[static_cast<size_t>(neighbour->rank)] = static_cast<LocalRank>(peers.size());
      peers.push_back({neighbour->area(), &neighbour->mailbox, &rank->distance});
    }
    rank->buffer.emplace(peers, roster.local_ranks[static_cast<size_t>(rank->rank)], machine.area_bytes,
                         rank->lock);
    rank->team.emplace(reinterpret_cast<ompi_communicator_t*>(rank.get()), CallMode::blocking, roster,
                       *rank->buffer, rank->pacer);
  }
}

Simulation::~Simulation() {
  for (const auto& rank : ranks_) rank->pacer.poll();
}

const CollectivePlan& Simulation::plan() const { return ranks_[0]->team->plan; }

// What a rank has read in its turn shows in its acks.
void Simulation::note_acks(Rank& reader) {
  for (size_t local = 0; local < reader.neighbours.size() && reader.layout.max_body != 0; ++local) {
    Rank& writer = *reader.neighbours[local];
    const uint64_t acks = reinterpret_cast<SlotAcks<>*>(reader.area() + reader.layout.acks_at)[local].bits();
    for (uint64_t read = acks ^ std::exchange(reader.seen_acks[local], acks); read != 0; read &= read - 1) {
      const size_t readers =
          ++writer.readers[reinterpret_cast<Slot*>(writer.area())[std::countr_zero(read)].stamp];
      work_.max_readers_of_a_slot = std::max(work_.max_readers_of_a_slot, readers);
      ++work_.slots_read;
      if (writer.rank % 2 != reader.rank % 2) ++work_.slots_read_across_sockets;
    }
  }
}

void Simulation::run_rounds(Algorithm algorithm, const std::vector<Call>& calls, bool in_lock_step) {
  work_ = {};
  std::vector<Rank*> order;
  order.reserve(ranks_.size());
  for (const auto& rank : ranks_) order.push_back(rank.get());
  std::ranges::shuffle(order, random_);
  for (Rank* rank : order) {
    rank->is_done = false;
    rank->readers.clear();
    rank->remote_peers.clear();
  }
  for (Rank* rank : order) {
    rank->operation.start(*rank->team, rank->team->next_call(), algorithm,
                          calls[static_cast<size_t>(rank->rank)]);
    if (in_lock_step) note_acks(*rank);
  }
  // A writer may be waiting out its patience.
  Clock::time_point last_move = Clock::now();
  for (; !order.empty(); std::erase_if(order, [](const Rank* rank) { return rank->is_done; })) {
    std::vector<Rank*> ready;
    std::ranges::copy_if(order, std::back_inserter(ready),
                         [](Rank* rank) { return rank->operation.is_ready(); });
    if (!ready.empty()) {
      last_move = Clock::now();
      ++work_.rounds;
    } else if (Clock::now() - last_move > 2s &&
               !std::ranges::any_of(order, [](Rank* rank) { return rank->operation.is_ready(); })) {
      throw std::runtime_error("rank " + std::to_string(order[0]->rank) + " hangs");
    }
    std::ranges::shuffle(ready, random_);
    if (!in_lock_step && !ready.empty()) ready.resize(1 + random_() % ready.size());
    for (Rank* rank : ready) {
      rank->is_done = rank->operation.advance();
      if (in_lock_step) note_acks(*rank);
    }
  }
  for (const auto& rank : ranks_) {
    note_acks(*rank);
    work_.max_remote_peers = std::max(work_.max_remote_peers, rank->remote_peers.size());
    if (!rank->unexpected.empty() || !rank->posted.empty() || has_unread_slot(*rank))
      throw std::runtime_error("rank " + std::to_string(rank->rank) + " has a message or a slot left over");
  }
}

std::vector<int> Simulation::run(Algorithm algorithm, const std::vector<Call>& calls) {
  run_rounds(algorithm, calls, false);
  std::vector<int> errors;
  errors.reserve(ranks_.size());
  for (const auto& rank : ranks_) errors.push_back(rank->operation.error());
  return errors;
}

Work Simulation::count(Algorithm algorithm, const std::vector<Call>& calls) {
  run_rounds(algorithm, calls, false);  // The first call also tells the keys.
  run_rounds(algorithm, calls, true);
  return work_;
}

}  // namespace sm_ll::coll::test
