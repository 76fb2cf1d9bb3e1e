// A message or RDMA operation that Open MPI has asked for and that is not finished yet.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "btl_openib/registrar.hpp"

namespace sm_ll::openib {

struct Link;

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

// Trivial to construct: whoever makes one sets the member of the union that `opcode` calls for.
struct Work {
  union {
    Message message;  // first, so that a descriptor's address is its Work's
    Transfer transfer;
  };
  ibv_wr_opcode opcode;
  Link* link;
  Work* next = nullptr;
  std::vector<std::byte> overflow;  // a first piece that could be neither refused nor given a buffer

  Work(ibv_wr_opcode what, Link& where) : opcode(what), link(&where) {}
  bool is_message() const { return opcode == IBV_WR_SEND_WITH_IMM; }
  static Work& of(mca_btl_base_descriptor_t* descriptor) { return *reinterpret_cast<Work*>(descriptor); }
};

// Owns what it holds.
class WorkQueue {
 public:
  WorkQueue() = default;
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  ~WorkQueue() {
    while (!empty()) delete pop();
  }

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  Work& front() const { return *head_; }

  void push_back(Work* work) {
    (empty() ? head_ : tail_->next) = work;
    tail_ = work;
    ++size_;
  }
  void push_front(Work* work) {
    if (empty()) tail_ = work;
    work->next = std::exchange(head_, work);
    ++size_;
  }
  Work* pop() {
    --size_;
    return std::exchange(head_, head_->next);
  }

 private:
  Work* head_ = nullptr;
  Work* tail_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sm_ll::openib
