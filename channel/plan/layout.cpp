#include "channel/plan/layout.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <string>

#include "allocator/fragment.hpp"

namespace sm_ll {
namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kPage = 4 * kKiB;
// Stock's eager limit, which programs rely on: every budget has fragments of this size.
constexpr size_t kEagerBody = 4 * kKiB;
constexpr size_t kLargestBody = 32 * kKiB;
// A pair's messages in flight must stay below the range of BoxStamp::listed_before.
constexpr size_t kMaxFragmentsPerClass = 8192;

}  // namespace

size_t default_bytes_per_rank(uint32_t ranks) { return std::max(256 * kKiB, 4096 * kKiB / ranks); }

Layout::Layout(const Shape& shape) : members(shape.members), senders(shape.senders) {
  if (members > kMaxLocalRanks) {
    throw std::runtime_error(std::to_string(members) + " ranks share this node; the limit is " +
                             std::to_string(kMaxLocalRanks) + ".");
  }
  shares_at = round_up(mailbox_at(members), kPage);
  // Where all members send, their mailboxes come out of their budgets too.
  const size_t overhead = senders == members ? shares_at : 0;
  share_bytes = round_down((shape.bytes_per_sender * senders - overhead) / senders, kPage);

  divide_boxes(std::min(shape.boxes, members - 1), share_bytes / 4);
  add_trays(share_bytes / 4);
  if (shape.has_board != 0 && members > 1) divide_board(share_bytes * 5 / 16);
  divide_pool(share_bytes - boxes * box_bytes - board_bytes);
}

void Layout::divide_boxes(uint32_t wanted, size_t bytes) {
  constexpr size_t kSmallestBox = 2 * kKiB;
  constexpr size_t kLargestBox = 320 * kKiB;  // More would only push the ring out of the L2 cache.
  boxes = static_cast<uint32_t>(std::min<size_t>(wanted, bytes / kSmallestBox));
  if (boxes == 0) return;
  box_bytes = round_down(std::min(bytes / boxes, kLargestBox), kLinePair);
  box_cells = static_cast<uint32_t>(std::min<size_t>(std::bit_floor(box_bytes / 2 / kCacheLine), 512));
  box_spill_bytes = static_cast<uint32_t>(box_bytes - kLinePair - box_cells * kCacheLine);
}

// Only from a budget that has room for enough to carry a whole exchange.
void Layout::add_trays(size_t bytes) {
  constexpr size_t kFewestTrays = 8;
  constexpr size_t kMaxTrays = 16;
  if (boxes == 0 || bytes / boxes < kFewestTrays * kEagerBody) return;
  tray_bytes = static_cast<uint32_t>(std::min(std::bit_floor(bytes / boxes / kFewestTrays), kLargestBody));
  box_trays = static_cast<uint32_t>(std::min(bytes / boxes / tray_bytes, kMaxTrays));
  box_bytes += size_t{box_trays} * tray_bytes;
}

void Layout::divide_board(size_t bytes) {
  constexpr size_t kLargestSpill = 256 * kKiB;
  shelf_notices = static_cast<uint32_t>(std::clamp<size_t>(std::bit_floor(bytes / (2 * kKiB)), 8, 64));
  receipts_per_line = round_up((members + kReceiptLines - 1) / kReceiptLines, kCacheLine / sizeof(uint64_t));
  shelf_bytes = shelf_notices * kCacheLine + kReceiptLines * receipts_per_line * sizeof(uint64_t);
  const size_t fixed = kLinePair + kShelves * shelf_bytes;
  // With very many ranks and a very small budget, collectives go by messages.
  if (fixed + kPage > bytes) return;
  board_spill_bytes = round_down(std::min(bytes - fixed, kLargestSpill), kLinePair);
  board_bytes = fixed + board_spill_bytes;
}

void Layout::divide_pool(size_t bytes) {
  const size_t largest = std::clamp(std::bit_floor(bytes / 12), kEagerBody, kLargestBody);
  classes = {{{192, 0}, {kKiB + kCacheLine, 0}, {kEagerBody, 0}, {largest, 0}}};
  // Largest first, so that the smaller classes get what rounding leaves.
  constexpr std::array<size_t, kSizeClasses> kSixthsOfTheRest{6, 3, 3, 3};
  for (size_t index = kSizeClasses; index-- > 0;) {
    const size_t stride = sizeof(Fragment) + classes[index].body_bytes;
    classes[index].count = std::min(bytes * kSixthsOfTheRest[index] / 6 / stride, kMaxFragmentsPerClass);
    bytes -= classes[index].count * stride;
  }
}

}  // namespace sm_ll
