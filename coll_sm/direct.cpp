#include "coll_sm/direct.hpp"

#include "coll_sm/agreement.hpp"

namespace sm_ll::coll {
namespace {

// What a frame holds.
enum class Row : uint64_t {
  one_block,
  equal_blocks,   // For each rank but the writer.
  listed_blocks,  // The offset at which each rank's block ends, then the blocks.
  messages_follow
};
using Offset = uint32_t;

class Exchange {
 public:
  Exchange(Operation& op, const Call& call, Pattern pattern)
      : op_(op), call_(call), pattern_(pattern), self_(op.team().rank()), size_(op.team().size()) {}

  bool has_one_block() const { return pattern_ == Pattern::gather || pattern_ == Pattern::allgather; }
  TypedBuffer outgoing(int rank) const { return has_one_block() ? call_.send.first : call_.send.of(rank); }
  TypedBuffer incoming(int rank) const {
    return pattern_ == Pattern::scatter ? call_.receive.first : call_.receive.of(rank);
  }

  // Those with any data, at these distances. Each rank begins with another.
  template <class Visit>
  void for_each_reader(Range distances, Visit&& visit) const {
    for_each(distances, 1, Pattern::gather, Pattern::scatter, [&](int rank) {
      if (outgoing(rank).bytes() != 0) visit(rank);
    });
  }
  template <class Visit>
  void for_each_writer(Range distances, Visit&& visit) const {
    for_each(distances, -1, Pattern::scatter, Pattern::gather, [&](int rank) {
      if (incoming(rank).bytes() != 0) visit(rank);
    });
  }

  void copy_own() const {
    const bool is_rooted = pattern_ == Pattern::gather || pattern_ == Pattern::scatter;
    if (!is_rooted || call_.root == self_) copy_own_block(op_, call_, incoming(self_), outgoing(self_));
  }

  size_t row_bytes(Row row, size_t data_bytes) const {
    return data_bytes + (row == Row::listed_blocks ? static_cast<size_t>(size_) * sizeof(Offset) : 0);
  }

  void write(Row row, int first_reader, const Draft& draft) const {
    if (row == Row::one_block) return pack(outgoing(first_reader), draft.data, draft.stores);
    size_t end = row_bytes(row, 0);
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != self_) {
        const TypedBuffer block = outgoing(rank);
        pack(block, draft.data + end,
             size_ == 2 || block.bytes() >= tuning::kMinLongCopy ? draft.stores : Stores::cached);
        end += block.bytes();
      }
      if (row == Row::listed_blocks) reinterpret_cast<Offset*>(draft.data)[rank] = static_cast<Offset>(end);
    }
  }

  void read(const Frame& frame) const {
    const TypedBuffer room = incoming(frame.writer);
    std::span<const std::byte> block = frame.data;
    const Row row{frame.header};
    if (row == Row::messages_follow) return op_.receive(frame.writer, room, !call_.counts_vary);
    if (row == Row::equal_blocks) {
      const size_t bytes = static_cast<uint32_t>(block.size()) / static_cast<uint32_t>(size_ - 1);
      block = block.subspan(static_cast<size_t>(self_ - (self_ > frame.writer ? 1 : 0)) * bytes, bytes);
    } else if (row == Row::listed_blocks) {
      const auto* ends = reinterpret_cast<const Offset*>(block.data());
      block = block.first(ends[self_]).subspan(self_ == 0 ? row_bytes(row, 0) : ends[self_ - 1]);
    }
    check_size(op_, call_, block.size(), room);
    unpack(block, room);
  }

 private:
  // In `to_root` the only peer is the root, and in `from_root` only the root has any.
  template <class Visit>
  void for_each(Range distances, int direction, Pattern to_root, Pattern from_root, Visit&& visit) const {
    if (pattern_ == to_root) {
      if (distances.begin == 1 && call_.root != self_) visit(call_.root);
    } else if (pattern_ != from_root || call_.root == self_) {
      for (auto far = static_cast<int>(distances.begin); far < static_cast<int>(distances.end); ++far) {
        const int rank = self_ + direction * far;
        visit(rank < 0 ? rank + size_ : rank >= size_ ? rank - size_ : rank);
      }
    }
  }

  Operation& op_;
  const Call& call_;
  Pattern pattern_;
  int self_;
  int size_;
};

// In place, a block that we send would be overwritten by the one that we receive: this sends a copy.
Scratch::Buffer send_blocks(Operation& op, const Exchange& exchange, Range distances, bool needs_copies) {
  size_t bytes = 0;
  if (needs_copies)
    exchange.for_each_reader(distances, [&](int rank) { bytes += exchange.outgoing(rank).bytes(); });
  Scratch::Buffer copies = op.take(bytes);
  std::byte* next = copies.get();
  exchange.for_each_reader(distances, [&](int rank) {
    const TypedBuffer block = exchange.outgoing(rank);
    if (!needs_copies) return op.send(rank, block);
    pack(block, next);
    op.send(rank, plain(std::exchange(next, next + block.bytes()), block.bytes()));
  });
  return copies;
}

Task exchange_by_messages(Operation& op, const Call& call, Pattern pattern) {
  const Exchange exchange(op, call, pattern);
  const size_t size = op.team().plan.shape.ranks;
  const bool needs_copies = call.is_in_place && pattern == Pattern::alltoall;
  const size_t at_once = needs_copies ? size : CollectivePlan::kMaxPeersAtOnce;
  for (size_t first = 1; first == 1 || first < size; first += at_once) {
    const Range distances{first, std::min(first + at_once, size)};
    const Scratch::Buffer copies = send_blocks(op, exchange, distances, needs_copies);
    exchange.for_each_writer(distances,
                             [&](int rank) { op.receive(rank, exchange.incoming(rank), !call.counts_vary); });
    if (first == 1) exchange.copy_own();
    co_await op.messages();
  }
}

Task exchange_by_rows(Operation& op, const Call& call, Pattern pattern) {
  const Exchange exchange(op, call, pattern);
  const Range everyone{1, op.team().plan.shape.ranks};
  RankList readers;
  size_t bytes = 0;
  exchange.for_each_reader(everyone, [&](int rank) {
    readers.add(rank);
    bytes = exchange.outgoing(rank).bytes() + (exchange.has_one_block() ? 0 : bytes);
  });

  Scratch::Buffer copies;
  if (!readers.all().empty()) {
    Row row = exchange.has_one_block() || readers.all().size() == 1 ? Row::one_block
              : call.counts_vary                                    ? Row::listed_blocks
                                                                    : Row::equal_blocks;
    bytes = exchange.row_bytes(row, bytes);
    if (bytes > op.team().plan.max_frame) row = Row::messages_follow;
    const Draft draft = co_await op.draft(0, readers.all(), row == Row::messages_follow ? 0 : bytes);
    if (row != Row::messages_follow) exchange.write(row, readers.all()[0], draft);
    op.publish(static_cast<uint64_t>(row));
    if (row == Row::messages_follow)
      copies = send_blocks(op, exchange, everyone, call.is_in_place && pattern == Pattern::alltoall);
  }

  size_t writers = 0;
  exchange.for_each_writer(everyone, [&](int rank) {
    op.expect(rank, 0);
    ++writers;
  });
  exchange.copy_own();
  for (; writers > 0; --writers) {
    const Frame& frame = co_await op.next_frame();
    exchange.read(frame);
  }
  op.release_frames();
  if (copies) co_await op.messages();
}

}  // namespace

Task exchange_directly(Operation& op, const Call& call, Pattern pattern) {
  return op.team().plan.is_flat ? exchange_by_rows(op, call, pattern)
                                : exchange_by_messages(op, call, pattern);
}

}  // namespace sm_ll::coll
