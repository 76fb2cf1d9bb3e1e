#include "coll_sm/team.hpp"

#include <algorithm>
#include <map>

namespace sm_ll::coll {
namespace {

constexpr size_t kLargestMessage = size_t{8} << 10;
// Every so often a message is synchronous, which confirms all before it.
constexpr size_t kMinMessageWeight = size_t{4} << 10;
constexpr size_t kWeightPerConfirmation = 32 * kMinMessageWeight;

// On an oversubscribed node each level of a tree costs a round of the scheduler.
constexpr uint32_t kWidestGroup = 8;
constexpr uint32_t kWidestCrowdedGroup = 64;

struct Introduction {
  uint64_t node;
  uint64_t key;
  uint64_t largest_piece;
  int32_t numa_node;
  int32_t cache;
  uint32_t member;
  uint32_t widest_group;
};

Board* board_of(mca::Runtime& runtime) {
  const std::lock_guard guard(runtime.node.lock());
  if (!runtime.collectives && Layout(runtime.node.plan()).board_spill_bytes != 0)
    runtime.collectives = std::make_shared<Board>(runtime.node);
  return static_cast<Board*>(runtime.collectives.get());
}

Introduction introduce(mca::Runtime& runtime) {
  static std::atomic<uint64_t> teams = 0;  // Relaxed: it only makes keys unique.
  Node& node = runtime.node;
  const uint32_t member = node.local_rank();
  return {node.endpoints().front().record.token[0],
          (teams.fetch_add(1, std::memory_order_relaxed) + 1) * kMaxLocalRanks + member,
          board_of(runtime) != nullptr ? board_of(runtime)->largest_notice() : kLargestMessage,
          node.plan().places[member].numa_node,
          node.plan().places[member].cache,
          member,
          node.is_oversubscribed() ? kWidestCrowdedGroup : kWidestGroup};
}

}  // namespace

Team::Team(ompi_communicator_t& communicator, mca_coll_base_module_t& module)
    : messages_(communicator),
      runtime_(*mca::Runtime::get()),
      board_(board_of(runtime_)),
      rank_(ompi_comm_rank(&communicator)) {
  const Introduction own = introduce(runtime_);
  std::vector<Introduction> all(static_cast<size_t>(ompi_comm_size(&communicator)));
  check(ompi_coll_base_allgather_intra_bruck(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE,
                                             &communicator, &module));

  std::map<uint64_t, int64_t> nodes;  // Numbered by their lowest rank.
  std::vector<Seat> seats;
  size_t neighbours = 0;
  for (const Introduction& other : all) {
    const bool is_neighbour = other.node == own.node;
    if (is_neighbour && neighbours++ == 0) key_ = other.key;
    member_of_.push_back(is_neighbour && board_ != nullptr ? static_cast<uint16_t>(other.member)
                                                           : kNotOnBoard);
    seats.push_back(
        {{nodes.try_emplace(other.node, std::ssize(nodes)).first->second, 0, 0}, other.widest_group});
  }
  is_on_one_node_ = nodes.size() == 1;
  largest_piece_ = std::ranges::min(all, {}, &Introduction::largest_piece).largest_piece;
  if (!is_on_one_node_) largest_piece_ = std::min(largest_piece_, kLargestMessage);
  if (neighbours == 1) board_ = nullptr;
  for (int rank = 0; is_on_one_node_ && rank < std::ssize(all); ++rank) {
    if (rank != rank_) others_.push_back(rank);
  }

  by_rank_.emplace(seats, rank_);
  if (by_rank_->is_flat()) return;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].widest_group == kWidestCrowdedGroup) continue;
    seats[rank].domains[1] = all[rank].numa_node;
    seats[rank].domains[2] = all[rank].cache;
  }
  by_cache_.emplace(seats, rank_);
}

[[gnu::noinline]] void Team::put_slowly(std::span<const int> readers, size_t bytes,
                                        const std::function<void(std::byte*, Stores)>& fill) {
  const Board::Draft draft = by_board_.empty() ? Board::Draft{} : open_when_there_is_room(bytes);
  if (draft.notice == nullptr) {
    by_message_.assign(readers.begin(), readers.end());
    for (const uint16_t member : by_board_) {
      runtime_.node.endpoints()[member].mailbox().detours.fetch_add(1, std::memory_order_relaxed);
    }
  }
  if (by_message_.empty()) {
    fill(draft.data, draft.stores);
    return board_->publish(draft, step_, by_board_);
  }
  std::byte* copy = scratch().messages.get(0, bytes);
  fill(copy, Stores::cached);
  send_copies(draft, {copy, bytes});
}

// With one thread, waiting for the readers of an earlier collective is what MPI allows any collective.
// Another thread's readers may be waiting for this very step, so then it goes by message instead.
Board::Draft Team::open_when_there_is_room(size_t bytes) {
  Board::Draft draft;
  runtime_.waiter.wait_until(Awaited::any_local_rank, [&] {
    draft = try_open(bytes);
    return draft.notice != nullptr || (draft.is_blocked_by_other_key && runtime_.node.lock().is_enabled());
  });
  return draft;
}

void Team::send_copies(const Board::Draft& draft, std::span<const std::byte> data) {
  for (const int reader : by_message_) {
    size_t& weight = unconfirmed_[reader];
    weight += std::max(data.size(), kMinMessageWeight);
    if (weight >= kWeightPerConfirmation) weight = 0;
    const auto mode = weight == 0 ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD;
    messages_.start_send({data.data(), data.size(), MPI_BYTE}, reader, mode);
  }
  if (draft.notice == nullptr) return;
  copy_bytes(draft.data, data.data(), data.size(), draft.stores);
  board_->publish(draft, step_, by_board_);
}

[[gnu::noinline]] const std::byte* Team::get(int writer, size_t bytes) {
  const uint16_t member = member_of(writer);
  if (member == kNotOnBoard) return receive(writer, bytes);

  std::atomic<uint32_t>& detours = runtime_.node.own_mailbox().detours;
  puts_since_get_ = 0;
  Board::Reading& reading = readings_.emplace_back();
  runtime_.waiter.wait_until(
      Awaited{member}, [&]() __attribute__((always_inline)) {
        // In this order: if the message belongs to a later step, this step's notice is there already.
        const bool has_message =
            detours.load(std::memory_order_relaxed) != 0 && messages_.has_one_from(writer);
        return board_->look(member, key_, step_, reading) || has_message;
      });
  if (reading.receipt == nullptr) [[unlikely]] {
    readings_.pop_back();
    detours.fetch_sub(1, std::memory_order_relaxed);
    return receive(writer, bytes);
  }
  if (reading.data.size() != bytes) [[unlikely]]
    throw MpiError{MPI_ERR_TRUNCATE};
  return reading.data.data();
}

[[gnu::noinline]] const std::byte* Team::receive(int writer, size_t bytes) {
  std::byte* data = scratch().messages.get(++received_, bytes);
  messages_.receive({data, bytes, MPI_BYTE}, writer);
  return data;
}

}  // namespace sm_ll::coll
