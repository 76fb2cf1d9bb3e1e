// The few structures of ob1 that a BTL gets to see. Their headers are not installed, so every use first
// checks the fields whose values it knows.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "mca/compat/open_mpi.hpp"
#include "ompi/mca/bml/bml.h"
#include "ompi/mca/pml/base/pml_base_request.h"

namespace sm_ll::mca {

// Of the messages that ob1 matches: eager, two kinds of rendezvous, and 5.0's with an extended context id.
inline constexpr std::array<mca_btl_base_tag_t, 4> kOb1TagsThatMatch{
    MCA_BTL_TAG_PML + 1, MCA_BTL_TAG_PML + 2, MCA_BTL_TAG_PML + 3, MCA_BTL_TAG_PML + 10};

// The leading fields of a send request.
struct Ob1Send {
  mca_pml_base_request_t base;
  const void* copy;  // In the attached buffer, or else the user's address.
  size_t bytes;
  mca_pml_base_send_mode_t mode;
};

// The leading fields of the record of one get or put into a receive's buffer.
struct Ob1Transfer {
  opal_free_list_item_t item;
  const mca_bml_base_btl_t* route;
  uint64_t header[OPAL_MAJOR_VERSION < 5 ? 7 : 10];
  int state;
  size_t length;
  size_t remaining;
  const mca_pml_base_request_t* request;
  uint32_t retries;
  void (*on_put_done)(Ob1Transfer*, int64_t bytes);
  uint64_t offset;
  void* local_address;

  // ob1 goes by the sender's length, even if the buffer is smaller.
  size_t bytes_that_fit() const {
    const size_t capacity = request->req_count * request->req_datatype->super.size;
    return std::min(length, capacity - std::min<size_t>(offset, capacity));
  }
};

// Open MPI 5 has osc/rdma in the same library as ob1. Whatever either passes is an object with a class.
inline bool is_ob1_transfer(const void* object) {
  return OPAL_MAJOR_VERSION < 5 || static_cast<const opal_object_t*>(object)->obj_class->cls_name ==
                                       std::string_view("mca_pml_ob1_rdma_frag_t");
}

// The message in which a receiver asks the sender to put.
struct Ob1PutRequest {
  static constexpr mca_btl_base_tag_t kTag = MCA_BTL_TAG_PML + 8;

  uint64_t type_and_flags;
  uint64_t send_request;
  Ob1Transfer* transfer;
  const void* receive_request;
  uint64_t offset;
  void* address;
  uint64_t length;
};

}  // namespace sm_ll::mca
