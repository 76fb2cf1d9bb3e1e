// A message or RDMA operation that Open MPI has asked for and that is not finished yet.
#pragma once

#include <array>
#include <boost/intrusive/slist.hpp>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "btl_openib/registrar.hpp"

namespace sm_ll::openib {

struct Channel;

// Its first piece is the header, or all of it; a second piece is the user's own data. They are copied only
// when the message is posted, so a waiting message takes nothing from the pool.
struct Message {
  static constexpr size_t kOwnBytes = 128;  // holds every control message of ob1

  mca_btl_base_descriptor_t descriptor;
  std::array<mca_btl_base_segment_t, 2> segments;
  std::byte* buffer;  // from the pool, if the first piece is too large for own_bytes
  mca_btl_base_tag_t tag;
  alignas(16) std::array<std::byte, kOwnBytes> own_bytes;

  std::span<const std::byte> piece(size_t index) const {
    return {static_cast<const std::byte*>(segments[index].seg_addr.pval), segments[index].seg_len};
  }
  size_t size() const { return segments[0].seg_len + segments[1].seg_len; }
};

// Whom to tell when a transfer is done.
struct Requester {
  mca_btl_base_rdma_completion_fn_t callback;
  Handle* local_handle;
  void* context;
  void* data;
};

// A put, get or atomic. It goes in steps if it is longer than the port allows, or has no registration.
struct Transfer {
  std::byte* local;
  uint64_t remote;
  uint32_t remote_key;
  size_t size;
  Requester requester;
  uint64_t operand = 0;
  uint64_t replacement = 0;
  uint64_t hidden_bits = 0;              // cleared in what an atomic returns
  const Handle* registration = nullptr;  // null: copy through the pool
  size_t done = 0;
};

// Whoever takes one from the pool sets the member of the union that `opcode` calls for.
struct Work {
  union {
    Message message;  // first, so that a descriptor's address is its Work's
    Transfer transfer;
  };
  ibv_wr_opcode opcode = IBV_WR_SEND_WITH_IMM;
  Channel* channel = nullptr;
  boost::intrusive::slist_member_hook<> hook;
  std::vector<std::byte> overflow;  // a first piece that could be neither refused nor given a buffer

  Work() {}  // NOLINT(modernize-use-equals-default): that would be deleted, because of the union
  bool is_message() const { return opcode == IBV_WR_SEND_WITH_IMM; }
  static Work& of(mca_btl_base_descriptor_t* descriptor) { return *reinterpret_cast<Work*>(descriptor); }
};

// Owns what it holds.
class WorkQueue
    : public boost::intrusive::slist<Work,
                                     boost::intrusive::member_hook<Work, decltype(Work::hook), &Work::hook>,
                                     boost::intrusive::cache_last<true>> {
 public:
  ~WorkQueue() { clear_and_dispose(std::default_delete<Work>()); }

  Work& pop() {
    Work& work = front();
    pop_front();
    return work;
  }
};

// Keeps used records, so that a message allocates only while more wait than ever did.
class WorkPool {
 public:
  Work& take(ibv_wr_opcode opcode, Channel& channel) {
    Work& work = spares_.empty() ? *new Work : spares_.pop();
    work.opcode = opcode;
    work.channel = &channel;
    return work;
  }

  void give_back(Work& work) {
    if (spares_.size() < kMaxSpares && work.overflow.empty()) return spares_.push_front(work);
    delete &work;
  }

 private:
  static constexpr size_t kMaxSpares = 1024;

  WorkQueue spares_;
};

}  // namespace sm_ll::openib
