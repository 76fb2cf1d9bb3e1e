#include "channel/board.hpp"

#include <algorithm>

namespace sm_ll {

Board::Board(Channel& channel)
    : channel_(channel), layout_(channel.layout()), own_(channel.at(layout_.board_at(channel.self()))), ring_(layout_.board_spill_bytes) {
  for (Shelf& shelf : shelves_) {
    shelf.postings.resize(layout_.shelf_notices);
    shelf.signed_up_to.resize(layout_.members);
  }
}

Board::Draft Board::open(uint64_t key, uint64_t step, size_t bytes, std::span<const uint16_t> readers) {
  const std::optional<size_t> shelf = shelf_for(key);
  if (!shelf) return {.is_blocked_by_other_key = true};
  const size_t index = index_of(step);
  if (!is_read(*shelf, index)) return {};

  std::optional<uint16_t> spill_line = 0;
  if (bytes > Notice<>::kDataBytes) spill_line = take_spill(bytes, *shelf, index);
  if (!spill_line) return {.is_blocked_by_other_key = spills_.front().shelf != *shelf};

  Posting& posting = shelves_[*shelf].postings[index];
  posting.ticket = shelves_[*shelf].last_ticket = ++last_ticket_;
  for (const uint16_t reader : readers) posting.readers.push_back(reader);

  const Stores stores = stores_for(bytes, *shelf, readers.back());
  Notice<>& notice = notices(own_, *shelf)[index];
  return {&notice,        data_of(own_, notice, bytes, *spill_line),
          posting.ticket, static_cast<uint32_t>(bytes),
          *spill_line,    stores};
}

Stores Board::stores_for(size_t bytes, size_t shelf, uint16_t reader) {
  Distance& distance = channel_.link(reader).distance;
  distance.measure_now_and_then(bytes, [&] { return refresh_receipt(shelf, reader); });
  return distance.stores_for(bytes);
}

// True if it has changed.
bool Board::refresh_receipt(size_t shelf, uint16_t reader) {
  const uint64_t ticket = receipt(own_, shelf, reader).last_signed();
  return std::exchange(shelves_[shelf].signed_up_to[reader], ticket) != ticket;
}

bool Board::is_read(size_t shelf, size_t index) {
  Posting& posting = shelves_[shelf].postings[index];
  for (; !posting.readers.empty(); posting.readers.pop_back()) {
    const uint16_t reader = posting.readers.back();
    const uint64_t& signed_up_to = shelves_[shelf].signed_up_to[reader];
    if (signed_up_to < posting.ticket) refresh_receipt(shelf, reader);
    if (signed_up_to < posting.ticket) return false;
  }
  return true;
}

// A communicator without a shelf gets the least recently used one of those that have been read.
std::optional<size_t> Board::shelf_for(uint64_t key) {
  for (size_t shelf = 0; shelf < Layout::kShelves; ++shelf) {
    if (shelves_[shelf].key == key) return shelf;
  }
  std::optional<size_t> chosen;
  for (size_t shelf = 0; shelf < Layout::kShelves; ++shelf) {
    bool is_better = !chosen || shelves_[shelf].last_ticket < shelves_[*chosen].last_ticket;
    for (size_t index = 0; is_better && index < layout_.shelf_notices; ++index)
      is_better = is_read(shelf, index);
    if (is_better) chosen = shelf;
  }
  if (chosen) {
    shelves_[*chosen].key = key;
    tenancy(own_, *chosen).lend(key, {notices(own_, *chosen), layout_.shelf_notices});
  }
  return chosen;
}

std::optional<uint16_t> Board::take_spill(size_t bytes, size_t shelf, size_t index) {
  while (!spills_.empty()) {
    const Spill& oldest = spills_.front();
    // A posting with another ticket has been used again, and so had been read.
    const bool is_pending = shelves_[oldest.shelf].postings[oldest.index].ticket == oldest.ticket;
    if (is_pending && ring_.has_room(bytes, ring_freed_)) break;
    if (is_pending && !is_read(oldest.shelf, oldest.index)) return std::nullopt;
    ring_freed_ = oldest.ring_total;
    spills_.pop_front();
  }
  const auto line = static_cast<uint16_t>(ring_.offset_for(bytes) / kCacheLine);
  ring_.advance(bytes);
  spills_.push_back({shelf, index, last_ticket_ + 1, ring_.total()});
  return line;
}

}  // namespace sm_ll
