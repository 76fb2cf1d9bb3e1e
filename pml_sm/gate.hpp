// One communicator's state for remote_receives.hpp. The node's lock guards it.
#pragma once

#include <boost/intrusive/list.hpp>

#include "pml_sm/receive.hpp"

namespace sm_ll::lane {

using SelfUnlinking =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Entry>
using SelfUnlinkingList = boost::intrusive::list<Entry, boost::intrusive::base_hook<SelfUnlinking>,
                                                 boost::intrusive::constant_time_size<false>>;

// A receive that a remote rank may match.
class HeldReceive : public Receive, public SelfUnlinking {
 public:
  uint64_t serial = 0;

 protected:
  ~HeldReceive() = default;
};

struct Gate : SelfUnlinking {
  // Whether a receive may go to the network's PML without a look at those that are held.
  bool is_open() const { return held.empty() && !is_shut; }

  SelfUnlinkingList<HeldReceive> held;  // Oldest first. Each is also a posted receive of the lane.
  uint64_t next_serial = 0;
  uint64_t times_shut = 0;
  int passing = 0;       // Threads that were let through, and are still in the network's PML.
  bool is_shut = false;  // A message that a probe found is being taken.
  size_t turn = 0;       // The held receive to probe for next.

  // Keeps local senders from starving remote ones, and a wildcard receive to the side that a probe reported.
  bool is_networks_turn = false;
  uint8_t local_turns = 0;
};

}  // namespace sm_ll::lane
