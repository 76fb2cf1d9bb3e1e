// A communicator's ranks, exchanging data in numbered steps. In a step each rank may put one piece of data,
// for any readers. It goes by the board within a node and by message otherwise, so each algorithm is
// written once, and a reduction has the same order on either path.
//
// A writer runs ahead of a reader by at most 64 steps and the size of its board, or by 32 messages.
#pragma once

#include "coll_sm/board.hpp"
#include "coll_sm/messages.hpp"
#include "coll_sm/scratch.hpp"
#include "coll_sm/tree.hpp"

namespace sm_ll::coll {

class Team {
 public:
  // Collective.
  Team(ompi_communicator_t& communicator, mca_coll_base_module_t& module);

  int rank() const { return rank_; }
  size_t size() const { return member_of_.size(); }
  bool is_on_one_node() const { return is_on_one_node_; }
  // At least 1 KiB, and the same on all ranks.
  size_t largest_piece() const { return largest_piece_; }
  // For data that flows one way, so that reading overlaps writing.
  size_t piece_for(size_t bytes) const {
    constexpr size_t kSmallest = 4096;
    constexpr size_t kLargest = 32768;
    return is_on_one_node_
               ? std::min(std::clamp(std::bit_floor(bytes / 4), kSmallest, kLargest), largest_piece_)
               : largest_piece_;
  }
  std::span<const int> others() const { return others_; }  // Only on one node.

  // Reductions use a tree that depends only on which ranks share a node. The rest follow the caches.
  Tree& by_rank() { return *by_rank_; }
  Tree& by_cache() { return by_cache_ ? *by_cache_ : *by_rank_; }

  // Every rank calls this in every step, with no readers if need be. It also polls, once the data is on its
  // way: a rank that always comes last never waits, and must still serve its peers.
  template <class Fill>
  [[gnu::always_inline]] void put(std::span<const int> readers, size_t bytes, Fill&& fill) {
    if (!readers.empty()) {
      sort_readers(readers);
      const Board::Draft draft = by_message_.empty() ? try_open(bytes) : Board::Draft{};
      if (draft.notice != nullptr) [[likely]] {
        fill(draft.data, draft.stores);
        board_->publish(draft, step_, by_board_);
      } else {
        put_slowly(readers, bytes, std::ref(fill));
      }
    }
    runtime_.waiter.take_turn();
  }

  [[gnu::always_inline]] void put(std::span<const int> readers, const std::byte* data, size_t bytes) {
    put(readers, bytes, [&](std::byte* to, Stores stores) { copy_bytes(to, data, bytes, stores); });
  }

  // Waits for it. The data stays valid until the step ends.
  const std::byte* get(int writer, size_t bytes);

  void end_step() {
    for (const Board::Reading& reading : readings_) reading.sign();
    readings_.clear();
    messages_.finish();
    received_ = 0;
    ++step_;
  }

  // Call once per collective.
  void count_call() const {
    count_unlocked(board_ != nullptr ? mca::counters.shared_collectives : mca::counters.message_collectives);
  }

  Messages& messages() { return messages_; }

 private:
  static constexpr uint16_t kNotOnBoard = UINT16_MAX;

  [[gnu::always_inline]] void sort_readers(std::span<const int> readers) {
    by_board_.clear();
    by_message_.clear();
    for (const int reader : readers) {
      member_of(reader) != kNotOnBoard ? by_board_.push_back(member_of(reader))
                                       : by_message_.push_back(reader);
    }
  }
  [[gnu::always_inline]] Board::Draft try_open(size_t bytes) {
    const std::lock_guard guard(runtime_.node.lock());
    if (++puts_since_get_ % Board::kClaimedAtOnce == 0) board_->claim_notices(key_, step_);
    return board_->open(key_, step_, bytes, by_board_);
  }
  void put_slowly(std::span<const int> readers, size_t bytes,
                  const std::function<void(std::byte*, Stores)>& fill);
  Board::Draft open_when_there_is_room(size_t bytes);
  void send_copies(const Board::Draft& draft, std::span<const std::byte> data);
  const std::byte* receive(int writer, size_t bytes);
  uint16_t member_of(int rank) const { return member_of_[static_cast<size_t>(rank)]; }

  Messages messages_;
  mca::Runtime& runtime_;
  Board* board_;
  int rank_;
  uint64_t key_ = 0;
  uint64_t step_ = 1;
  uint32_t puts_since_get_ = 0;
  size_t largest_piece_ = 0;
  bool is_on_one_node_ = true;
  std::vector<uint16_t> member_of_;
  std::vector<int> others_;
  std::optional<Tree> by_rank_;
  std::optional<Tree> by_cache_;
  std::unordered_map<int, size_t> unconfirmed_;  // By reader: the weight of messages since a synchronous one.

  // Of the current step.
  std::vector<uint16_t> by_board_;
  std::vector<int> by_message_;
  std::vector<Board::Reading> readings_;
  size_t received_ = 0;
};

}  // namespace sm_ll::coll
