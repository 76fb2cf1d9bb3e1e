// What the lane tells a user who asks why a rank waits.
#pragma once

#include "pml_sm/lane.hpp"

namespace sm_ll::lane {

inline WaitSubject subject_of(WaitSubject::Kind kind, ompi_communicator_t* communicator, int peer, int tag) {
  return {kind, context_of(communicator).awaited(peer), communicator, peer, tag};
}

// Of any request, ours or not.
WaitSubject subject_of(const ompi_request_t& request);
// Of a wait for any of them. One at least is active.
WaitSubject subject_of_any(std::span<ompi_request_t*> requests, Awaited awaited);

// See Informant::describe_unmatched.
std::string describe_unmatched();

}  // namespace sm_ll::lane
