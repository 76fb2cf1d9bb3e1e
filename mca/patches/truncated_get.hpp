// Open MPI 4.1 and 5.0: ob1 gets the sender's whole message, even into a smaller buffer. Our BTLs ask here
// how much of it they may write.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// The arguments of a BTL's get that say who asked for it.
struct GetCall {
  const mca_btl_base_module_t* module;
  void* local_address;
  size_t size;
  mca_btl_base_rdma_completion_fn_t callback;
  void* callback_data;
};

// Whether a get fetches a message for ob1, whose sender stays around until it is done, or serves a window.
bool is_for_ob1(const GetCall& get);

// If this is less than the get's size, ob1 reports MPI_ERR_TRUNCATE by itself.
size_t writable_bytes(const GetCall& get);

}  // namespace sm_ll::mca
