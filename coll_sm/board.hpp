// A rank's place for the data of collectives: it writes each piece once, and any number of ranks read it
// there. It serves all communicators, and a writer that is too far ahead of its readers finds no room.
#pragma once

#include <deque>
#include <vector>

#include "channel/node.hpp"
#include "queues/bulletin.hpp"
#include "queues/spill_ring.hpp"

namespace sm_ll {

struct Layout {
  static constexpr size_t kShelves = 4;
  static constexpr size_t kReceiptLines = 8;

  explicit Layout(const Plan& plan)
      : members(plan.inputs.ranks),
        shelf_notices(
            static_cast<uint32_t>(std::clamp<size_t>(std::bit_floor(plan.collective_bytes / 2048), 8, 64))),
        receipts_per_line(round_up((members + kReceiptLines - 1) / kReceiptLines, 8)),
        shelf_bytes(shelf_notices * kCacheLine + kReceiptLines * receipts_per_line * sizeof(uint64_t)) {
    const size_t fixed = kLinePair + kShelves * shelf_bytes;
    if (fixed + 4096 <= plan.collective_bytes)
      board_spill_bytes = round_down(std::min<size_t>(plan.collective_bytes - fixed, 256 << 10), kLinePair);
  }

  uint32_t members;
  uint32_t shelf_notices;
  size_t receipts_per_line;
  size_t shelf_bytes;
  size_t board_spill_bytes = 0;
};

class Board {
 public:
  explicit Board(Node& node);

  // The most that one notice holds. Several fit at once, so writing and reading overlap.
  size_t largest_notice() const { return round_down(layout_.board_spill_bytes / 4, kCacheLine); }

  struct Draft {
    Notice<>* notice = nullptr;  // Null if there is no room.
    std::byte* data = nullptr;
    uint64_t ticket = 0;
    uint32_t bytes = 0;
    uint16_t spill_line = 0;
    Stores stores = Stores::cached;
    bool is_blocked_by_other_key = false;  // Then the room depends on another communicator's readers.
  };

  // The caller holds the node's lock, then fills the draft and publishes it without.
  [[gnu::always_inline]] Draft open(uint64_t key, uint64_t step, size_t bytes,
                                    std::span<const uint16_t> readers) {
    if (shelves_[current_].key != key && !turn_to(key)) [[unlikely]]
      return {.is_blocked_by_other_key = true};
    const size_t index = index_of(step);
    if (!is_read(current_, index)) return {};

    uint16_t spill_line = 0;
    Stores stores = Stores::cached;
    if (bytes > Notice<>::kDataBytes) {
      if (!try_free_spill(bytes)) return {.is_blocked_by_other_key = spills_.front().shelf != current_};
      spill_line = take_spill(bytes, index);
      stores = stores_for(bytes, readers.back());
    }

    Posting& posting = shelves_[current_].postings[index];
    posting.ticket = shelves_[current_].last_ticket = ++last_ticket_;
    for (const uint16_t reader : readers) posting.readers.push_back(reader);
    Notice<>& notice = notices(own_, current_)[index];
    return {&notice,        data_of(own_, notice, bytes, spill_line),
            posting.ticket, static_cast<uint32_t>(bytes),
            spill_line,     stores};
  }

  [[gnu::always_inline]] void publish(const Draft& draft, uint64_t step,
                                      std::span<const uint16_t> readers) const {
    // Only now: each store takes the line from the polling readers, who take it back.
    draft.notice->bytes = draft.bytes;
    draft.notice->spill_line = draft.spill_line;
    draft.notice->is_handed_back = readers.size() == 1 && draft.stores == Stores::cached;
    draft.notice->ticket = draft.ticket;
    draft.notice->publish(step);
    for (const uint16_t reader : readers) node_.endpoints()[reader].mailbox().ring();
  }

  // For a writer that runs ahead: takes the lines of its next notices from their readers. With the lock.
  static constexpr size_t kClaimedAtOnce = 8;
  void claim_notices(uint64_t key, uint64_t step);

  struct Reading {
    std::span<const std::byte> data;
    Receipt<>* receipt = nullptr;
    uint64_t ticket = 0;
    Mailbox* writer = nullptr;
    bool is_handed_back = false;

    // Ends the use of the data.
    void sign() const {
      if (is_handed_back) hand_back(data.data(), data.size());
      receipt->sign(ticket);
      writer->ring();
    }
  };

  // Fills in `reading` if the notice is there. Needs no lock.
  [[gnu::always_inline]] bool look(uint16_t writer, uint64_t key, uint64_t step, Reading& reading) const {
    std::byte* board = node_.collective_area(writer).data();
    for (size_t shelf = 0; shelf < Layout::kShelves; ++shelf) {
      const Notice<>& notice = notices(board, shelf)[index_of(step)];
      if (!tenancy(board, shelf).shows(key, notice, step)) continue;
      __builtin_prefetch(&notices(board, shelf)[index_of(step + 1)]);
      reading = {{data_of(board, notice, notice.bytes, notice.spill_line), notice.bytes},
                 &receipt(board, shelf, node_.local_rank()),
                 notice.ticket,
                 &node_.endpoints()[writer].mailbox(),
                 notice.is_handed_back};
      prefetch_start(reading.data);
      return true;
    }
    return false;
  }

 private:
  // The private shadow of a notice.
  struct Posting {
    uint64_t ticket = 0;
    std::vector<uint16_t> readers;  // Those not yet seen to have signed.
  };
  struct Shelf {
    uint64_t key = 0;
    uint64_t last_ticket = 0;
    std::vector<Posting> postings;
    std::vector<uint64_t> signed_up_to;  // Per member, as last read.
  };
  struct Spill {
    size_t shelf;
    size_t index;
    uint64_t ticket;
    uint32_t ring_total;  // Just after it.
  };

  static Tenancy<>& tenancy(std::byte* board, size_t shelf) {
    return reinterpret_cast<Tenancy<>*>(board)[shelf];
  }
  Notice<>* notices(std::byte* board, size_t shelf) const {
    return reinterpret_cast<Notice<>*>(board + kLinePair + shelf * layout_.shelf_bytes);
  }
  // Neighbouring members sign on different lines.
  Receipt<>& receipt(std::byte* board, size_t shelf, size_t member) const {
    auto* receipts = reinterpret_cast<Receipt<>*>(notices(board, shelf) + layout_.shelf_notices);
    return receipts[member % Layout::kReceiptLines * layout_.receipts_per_line +
                    member / Layout::kReceiptLines];
  }
  std::byte* data_of(std::byte* board, const Notice<>& notice, size_t bytes, uint16_t spill_line) const {
    if (bytes <= Notice<>::kDataBytes) return const_cast<std::byte*>(notice.data);
    return reinterpret_cast<std::byte*>(notices(board, Layout::kShelves)) + spill_line * kCacheLine;
  }
  size_t index_of(uint64_t step) const { return step & (layout_.shelf_notices - 1); }

  // True if it has changed.
  bool refresh_receipt(size_t shelf, uint16_t reader) {
    const uint64_t ticket = receipt(own_, shelf, reader).last_signed();
    return std::exchange(shelves_[shelf].signed_up_to[reader], ticket) != ticket;
  }

  [[gnu::always_inline]] bool is_read(size_t shelf, size_t index) {
    Posting& posting = shelves_[shelf].postings[index];
    for (; !posting.readers.empty(); posting.readers.pop_back()) {
      const uint16_t reader = posting.readers.back();
      const uint64_t& signed_up_to = shelves_[shelf].signed_up_to[reader];
      if (signed_up_to < posting.ticket) refresh_receipt(shelf, reader);
      if (signed_up_to < posting.ticket) return false;
    }
    return true;
  }

  bool turn_to(uint64_t key);
  bool try_free_spill(size_t bytes);
  uint16_t take_spill(size_t bytes, size_t index);
  Stores stores_for(size_t bytes, uint16_t reader);

  Node& node_;
  Layout layout_;
  std::byte* own_;
  uint64_t last_ticket_ = 0;
  size_t current_ = 0;  // The shelf used last.
  std::array<Shelf, Layout::kShelves> shelves_;
  std::deque<Spill> spills_;
  SpillRing ring_;
  uint32_t ring_freed_ = 0;
};

}  // namespace sm_ll
