// How the budget is divided. Every member computes the same layout from the same shape.
//
//   segment: | header | mailbox 0 | mailbox 1 | ... | share 0 | share 1 | ... |
//   share:   | boxes (incoming) | board (collectives) | pool (outgoing) |
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace sm_ll {

inline constexpr size_t kMinBytesPerRank = size_t{64} << 10;
inline constexpr size_t kMaxBytesPerRank = size_t{1} << 30;
inline constexpr uint32_t kMaxBoxes = 64;
inline constexpr uint32_t kMaxLocalRanks = 4096;

// 256 KiB, or more where the node would otherwise have less than 4 MiB.
size_t default_bytes_per_rank(uint32_t ranks);

struct Shape {
  uint32_t members = 0;
  uint32_t senders = 0;  // The first so many members have a share; the others only receive.
  uint32_t boxes = 0;
  uint32_t has_board = 0;
  uint64_t bytes_per_sender = 0;
};

struct SizeClass {
  size_t body_bytes = 0;
  size_t count = 0;
};

struct Layout {
  static constexpr size_t kHeaderBytes = 128;
  static constexpr size_t kMailboxBytes = 640;
  static constexpr size_t kSizeClasses = 4;
  static constexpr size_t kShelves = 4;
  static constexpr size_t kReceiptLines = 8;

  explicit Layout(const Shape& shape);

  size_t mailbox_at(uint32_t member) const { return kHeaderBytes + member * kMailboxBytes; }
  size_t share_at(uint32_t member) const { return shares_at + member * share_bytes; }
  size_t box_at(uint32_t member, uint32_t box) const { return share_at(member) + box * box_bytes; }
  size_t board_at(uint32_t member) const { return box_at(member, boxes); }
  size_t pool_at(uint32_t member) const { return board_at(member) + board_bytes; }
  size_t total_bytes() const { return share_at(senders); }
  size_t largest_body() const { return classes.back().body_bytes; }

  uint32_t members = 0;
  uint32_t senders = 0;
  size_t shares_at = 0;
  size_t share_bytes = 0;

  // A box: credit, cells, spill, trays.
  uint32_t boxes = 0;
  size_t box_bytes = 0;
  uint32_t box_cells = 0;
  uint32_t box_spill_bytes = 0;
  uint32_t box_trays = 0;
  uint32_t tray_bytes = 0;

  // The board: directory, shelves (each: notices, receipts), spill.
  size_t board_bytes = 0;
  uint32_t shelf_notices = 0;
  size_t receipts_per_line = 0;  // Rounded up to whole cache lines.
  size_t shelf_bytes = 0;
  size_t board_spill_bytes = 0;

  std::array<SizeClass, kSizeClasses> classes{};

 private:
  void divide_boxes(uint32_t wanted, size_t bytes);
  void add_trays(size_t bytes);
  void divide_board(size_t bytes);
  void divide_pool(size_t bytes);
};

}  // namespace sm_ll
