// Processes of other jobs on this node: spawned, or met through connect and accept.
//
// Everyone on a list must have mapped every fragment on it, so guests cannot use the job's own segment. A
// rank that sends to another job opens a segment with one pool, its own, and a list per receiver. Nobody has
// to agree on anything. Open MPI tells a transport nothing of a disconnect, so the sender closes the segment
// once all its fragments have been home for a moment, and opens another if it is needed again.
#pragma once

#include <list>
#include <map>

#include "channel/bootstrap/handoff.hpp"
#include "channel/transport/endpoint.hpp"

namespace sm_ll {

class OtherJobs {
 public:
  OtherJobs(const ModexRecord& own_record, Handoff& handoff, size_t pool_bytes, Counters& counters)
      : own_record_(own_record), handoff_(handoff), pool_bytes_(pool_bytes), counters_(counters) {}
  OtherJobs(const OtherJobs&) = delete;
  OtherJobs& operator=(const OtherJobs&) = delete;
  ~OtherJobs();

  Endpoint& peer(const ModexRecord& record);

  // Sets peer.link, unless it must be tried again later.
  void open_link(Endpoint& peer);

  template <class Deliver>
  int poll(Deliver&& deliver) {
    look_after_segments();
    int delivered = 0;
    for (auto channel = incoming_.begin(); channel != incoming_.end();) {
      const bool was_closed =
          closed_flag(*channel).load(std::memory_order_acquire) != 0;  // Pairs with close.
      const int count = channel->poll(deliver);
      delivered += count;
      channel = was_closed && count == 0 ? incoming_.erase(channel) : std::next(channel);
    }
    return delivered;
  }

 private:
  struct Outgoing {
    Outgoing(const Shape& its_shape, uint32_t its_job, Counters& counters);

    Shape shape;
    Channel channel;
    uint32_t job;
    uint32_t next_member = 1;
  };

  static std::atomic<uint32_t>& closed_flag(const Channel& channel) {
    return *reinterpret_cast<std::atomic<uint32_t>*>(channel.at(0));
  }
  static void close(Outgoing& outgoing);
  void look_after_segments();

  const ModexRecord& own_record_;
  Handoff& handoff_;
  size_t pool_bytes_;
  Counters& counters_;
  std::map<Token, Endpoint> peers_;
  std::list<Outgoing> outgoing_;
  std::list<Channel> incoming_;
  Clock::time_point next_look_;
  Clock::time_point next_sweep_;
};

}  // namespace sm_ll
