// A user's buffer, read or written once from front to back.
#pragma once

#include <memory>

#include "channel/copy.hpp"

namespace sm_ll {

// Walks a buffer with gaps. Each call takes or gives exactly the bytes asked for; what was unpacked is in
// place at the latest when the packer is destroyed.
class Packer {
 public:
  virtual ~Packer() = default;
  virtual void pack(std::byte* to, size_t bytes) = 0;
  virtual void unpack(const std::byte* from, size_t bytes) = 0;
};

class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(const void* contiguous) : at_(static_cast<std::byte*>(const_cast<void*>(contiguous))) {}
  explicit Cursor(std::unique_ptr<Packer> packer) : packer_(std::move(packer)) {}

  // Null if the buffer has gaps.
  std::byte* contiguous() const { return at_; }

  void read(std::byte* to, size_t bytes, Stores stores = Stores::cached) {
    if (packer_) [[unlikely]]
      return packer_->pack(to, bytes);
    if (stores == Stores::streaming) {
      copy_streaming(to, at_, bytes);
    } else {
      copy_bytes(to, at_, bytes);
    }
    at_ += bytes;
  }

  void write(const std::byte* from, size_t bytes) {
    if (packer_) [[unlikely]]
      return packer_->unpack(from, bytes);
    copy_bytes(at_, from, bytes);
    at_ += bytes;
  }

 private:
  std::byte* at_ = nullptr;
  std::unique_ptr<Packer> packer_;
};

}  // namespace sm_ll
