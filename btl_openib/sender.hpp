// Puts each channel's work on its links' send queues, in order, as far as queue entries and buffers last.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "btl_openib/limits.hpp"
#include "btl_openib/link.hpp"

namespace sm_ll::openib {

inline constexpr size_t kSendCompletions = 2048;
inline constexpr uint8_t kCloseTag = MCA_BTL_TAG_BTL;

using Bytes = std::span<const std::byte>;

// Not thread-safe. Calls nothing of Open MPI's: finished work waits for take_finished().
class Sender {
 public:
  using Dial = std::function<void(Link&)>;

  Sender(Buffers& buffers, uint32_t buffer_key, uint32_t largest_transfer, Dial dial);

  // Sends at once, or returns false and keeps nothing.
  bool try_send(Endpoint& peer, uint8_t tag, Bytes header, Bytes payload);

  // True if it was a message and went out at once, in which case the caller still owns it.
  bool submit(Work& work);

  void flush(Channel& channel);
  void flush_stalled();
  static Link& link_for(const Work& work);

  // Asks for a completion that covers all which the link has in flight.
  void confirm(Link& link);
  void try_send_close(Link& link);

  // Takes the work request id of a send queue's completion, and returns its link.
  Link& retire(uint64_t request_id);

  // Whether that request was an RDMA operation.
  static bool is_transfer(uint64_t request_id);

  // The ids of the link's requests that still await their completions.
  std::vector<uint64_t> requests_of(const Link& link) const;

  void note_use(Link& link) { link.last_used = ++uses_; }
  void finish(Work& work) { finished_.push_back(work); }
  Work* take_finished() { return finished_.empty() ? nullptr : &finished_.pop(); }

 private:
  // One for each completion to come, so that the completion queue cannot overflow.
  struct Ticket {
    Link* link = nullptr;  // null while it is free
    Work* transfer = nullptr;
    std::byte* buffer = nullptr;
    uint32_t step_bytes = 0;
    uint32_t posted = 0;  // its channel's count
    uint8_t covers = 0;   // how many entries of the send queue it frees
  };

  bool has_room(const Link& link) const;
  bool may_post(Link& link);
  bool post_message(Link& link, uint8_t tag, Bytes header, Bytes payload);
  bool post_message(Link& link, Message& message);
  bool post_step(Link& link, Work& work);
  void post_buffer(Link& link, uint8_t tag, std::byte* buffer, size_t bytes);
  void post(Link& link, ibv_send_wr& request, const Ticket* ticket);

  Buffers& buffers_;
  uint32_t buffer_key_;
  uint32_t largest_transfer_;
  Dial dial_;
  uint64_t uses_ = 0;
  std::vector<Ticket> tickets_;
  std::vector<Ticket*> free_tickets_;
  boost::intrusive::list<Channel> stalled_;
  WorkQueue finished_;
};

}  // namespace sm_ll::openib
