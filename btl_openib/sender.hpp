// Puts work on the links' send queues, in order, as far as queue entries and buffers last.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "btl_openib/link.hpp"

namespace sm_ll::openib {

inline constexpr uint32_t kSendQueueDepth = 128;
inline constexpr uint32_t kInlineBytes = 92;  // fills a work request of 128 bytes on mlx5
inline constexpr size_t kSendCompletions = 2048;

using Bytes = std::span<const std::byte>;

// Not thread-safe. Calls nothing above it: finished work waits for take_finished().
class Sender {
 public:
  Sender(Buffers& buffers, uint32_t buffer_key, uint32_t largest_transfer);

  // Sends at once, or returns false and keeps nothing.
  bool try_send(Link& link, uint8_t tag, Bytes header, Bytes payload);

  // True if it was a message and went out at once, in which case the caller still owns it.
  bool submit(Work& work);

  void flush(Link& link);
  void flush_stalled();

  // Takes the work request id of a send queue's completion.
  void retire(uint64_t request_id);

  void finish(Work& work) { finished_.push_back(&work); }
  Work* take_finished() { return finished_.empty() ? nullptr : finished_.pop(); }
  bool needs_attention() const { return !finished_.empty() || !stalled_.empty(); }

  // Whether that request was an RDMA operation.
  static bool is_transfer(uint64_t request_id);

 private:
  // One for each completion to come, so that the completion queue cannot overflow.
  struct Ticket {
    Link* link;
    Work* transfer;
    std::byte* buffer;
    uint32_t step_bytes;
    uint32_t covers;  // how many entries of the send queue it frees
  };

  bool has_room(const Link& link) const;
  bool post_message(Link& link, uint8_t tag, Bytes header, Bytes payload);
  bool post_message(Work& work);
  bool post_step(Work& work);
  void post_buffer(Link& link, uint8_t tag, std::byte* buffer, size_t bytes);
  void post(Link& link, ibv_send_wr& request, const Ticket* ticket);

  Buffers& buffers_;
  uint32_t buffer_key_;
  uint32_t largest_transfer_;
  std::vector<Ticket> tickets_;
  std::vector<Ticket*> free_tickets_;
  std::deque<Link*> stalled_;
  WorkQueue finished_;
};

}  // namespace sm_ll::openib
