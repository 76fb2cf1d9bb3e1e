// How many queue pairs a rank holds, and how large each is.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace sm_ll::openib {

inline constexpr size_t kMinQueuePairs =
    2;  // A window reaches its own rank through both ends of a connection.

// A quarter of the device's stays for file systems and for other jobs.
constexpr size_t share_of_queue_pairs(size_t of_device, size_t ranks_on_node) {
  return std::max(of_device * 3 / 4 / ranks_on_node, kMinQueuePairs);
}

inline constexpr uint32_t kSendQueueDepth = 48;
inline constexpr uint32_t kInlineBytes = 92;  // fills a work request of 128 bytes on mlx5

// mlx5 reserves the longest kind of header and the inline data for each entry, in blocks of 64 bytes, and
// rounds the queue up to a power of two.
inline constexpr size_t kMlx5EntryBytes = (192 + 4 + kInlineBytes + 63) / 64 * 64;
static_assert(kSendQueueDepth * kMlx5EntryBytes <= 16 * 1024);

}  // namespace sm_ll::openib
