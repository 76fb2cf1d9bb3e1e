// A rank's place for the data of collectives: it writes each piece once, and any number of ranks read it
// there. It serves all communicators, and a writer that is too far ahead of its readers finds no room.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "channel/channel.hpp"
#include "queues/bulletin.hpp"

namespace sm_ll {

class Board {
 public:
  explicit Board(Channel& channel);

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
  Draft open(uint64_t key, uint64_t step, size_t bytes, std::span<const uint16_t> readers);

  void publish(const Draft& draft, uint64_t step, std::span<const uint16_t> readers) const {
    // Only now: each store takes the line from the polling readers, who take it back.
    draft.notice->bytes = draft.bytes;
    draft.notice->spill_line = draft.spill_line;
    draft.notice->is_handed_back = readers.size() == 1 && draft.stores == Stores::cached;
    draft.notice->ticket = draft.ticket;
    draft.notice->publish(step);
    for (const uint16_t reader : readers) channel_.mailbox(reader).ring();
  }

  struct Reading {
    std::span<const std::byte> data;
    Receipt<>* receipt;
    uint64_t ticket;
    Mailbox* writer;
    bool is_handed_back;

    // Ends the use of the data.
    void sign() const {
      if (is_handed_back) hand_back(data.data(), data.size());
      receipt->sign(ticket);
      writer->ring();
    }
  };

  // Needs no lock.
  [[gnu::always_inline]] std::optional<Reading> look(uint16_t writer, uint64_t key, uint64_t step) const {
    std::byte* board = channel_.at(layout_.board_at(writer));
    for (size_t shelf = 0; shelf < Layout::kShelves; ++shelf) {
      const Notice<>& notice = notices(board, shelf)[index_of(step)];
      if (!tenancy(board, shelf).shows(key, notice, step)) continue;
      return Reading{{data_of(board, notice, notice.bytes, notice.spill_line), notice.bytes},
                     &receipt(board, shelf, channel_.self()),
                     notice.ticket,
                     &channel_.mailbox(writer),
                     notice.is_handed_back};
    }
    return std::nullopt;
  }

 private:
  // The private twin of a notice.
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

  Stores stores_for(size_t bytes, size_t shelf, uint16_t reader);
  bool refresh_receipt(size_t shelf, uint16_t reader);
  bool is_read(size_t shelf, size_t index);
  std::optional<size_t> shelf_for(uint64_t key);
  std::optional<uint16_t> take_spill(size_t bytes, size_t shelf, size_t index);

  Channel& channel_;
  const Layout& layout_;
  std::byte* own_;
  uint64_t last_ticket_ = 0;
  std::array<Shelf, Layout::kShelves> shelves_;
  std::deque<Spill> spills_;
  SpillRing ring_;
  uint32_t ring_freed_ = 0;
};

}  // namespace sm_ll
