// Open MPI makes a communicator by non-blocking reductions on its parent. It starts those of MPI_Comm_idup
// from progress, so they fall between the program's calls differently on each rank.
#pragma once

#include "coll_sm/call.hpp"

namespace sm_ll::coll {

inline bool has_arguments_of_internal_call(const Call& call) {
  return (call.operation == MPI_MAX || call.operation == MPI_MIN) && call.send.first.type == MPI_INT &&
         call.send.first.count == 1 && !call.is_in_place;
}

// For an iallreduce with such arguments. `caller` is where it returns to, or null if that is a wrapper.
bool is_internal_call(const void* caller);

}  // namespace sm_ll::coll
