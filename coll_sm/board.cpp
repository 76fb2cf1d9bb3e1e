#include "coll_sm/board.hpp"

#include <algorithm>
#include <optional>

namespace sm_ll {

Board::Board(Node& node)
    : node_(node),
      layout_(node.plan()),
      own_(node.collective_area(node.local_rank()).data()),
      ring_(layout_.board_spill_bytes) {
  for (Shelf& shelf : shelves_) {
    shelf.postings.resize(layout_.shelf_notices);
    shelf.signed_up_to.resize(layout_.members);
  }
}

// A communicator without a shelf gets the least recently used one of those that have been read.
bool Board::turn_to(uint64_t key) {
  if (const auto* own = std::ranges::find(shelves_, key, &Shelf::key); own != shelves_.end()) {
    current_ = static_cast<size_t>(own - shelves_.begin());
    return true;
  }
  std::optional<size_t> chosen;
  for (size_t shelf = 0; shelf < Layout::kShelves; ++shelf) {
    bool is_better = !chosen || shelves_[shelf].last_ticket < shelves_[*chosen].last_ticket;
    for (size_t index = 0; is_better && index < layout_.shelf_notices; ++index)
      is_better = is_read(shelf, index);
    if (is_better) chosen = shelf;
  }
  if (!chosen) return false;
  current_ = *chosen;
  shelves_[current_].key = key;
  tenancy(own_, current_).lend(key, {notices(own_, current_), layout_.shelf_notices});
  return true;
}

void Board::claim_notices(uint64_t key, uint64_t step) {
  if (shelves_[current_].key != key) return;
  size_t unused = 0;
  while (unused < kClaimedAtOnce && is_read(current_, index_of(step + unused))) ++unused;
  claim_lines(unused, [all = notices(own_, current_), step, last = layout_.shelf_notices - 1](size_t ahead) {
    return all[(step + ahead) & last].data;
  });
}

bool Board::try_free_spill(size_t bytes) {
  for (; !spills_.empty(); spills_.pop_front()) {
    const Spill& oldest = spills_.front();
    // A posting with another ticket has been used again, and so had been read.
    const bool is_pending = shelves_[oldest.shelf].postings[oldest.index].ticket == oldest.ticket;
    if (is_pending && ring_.has_room(bytes, ring_freed_)) return true;
    if (is_pending && !is_read(oldest.shelf, oldest.index)) return false;
    ring_freed_ = oldest.ring_total;
  }
  return true;
}

uint16_t Board::take_spill(size_t bytes, size_t index) {
  const auto line = static_cast<uint16_t>(ring_.offset_for(bytes) / kCacheLine);
  ring_.advance(bytes);
  spills_.push_back({current_, index, last_ticket_ + 1, ring_.total()});
  return line;
}

Stores Board::stores_for(size_t bytes, uint16_t reader) {
  Distance& distance = node_.endpoints()[reader].distance;
  distance.measure_now_and_then(bytes, [&] { return refresh_receipt(current_, reader); });
  return distance.stores_for(bytes);
}

}  // namespace sm_ll
