// A user's buffer, read or written once from front to back.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "channel/copy/copy.hpp"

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

  void reset() { packer_.reset(); }

  bool has_gaps() const { return packer_ != nullptr; }
  // Null if the buffer has gaps.
  std::byte* contiguous() const { return at_; }

  [[gnu::always_inline]] void read(std::byte* to, size_t bytes, Stores stores = Stores::cached) {
    if (packer_) [[unlikely]]
      return stores == Stores::cached ? packer_->pack(to, bytes) : pack_streaming(to, bytes);
    copy_bytes(to, at_, bytes, stores);
    at_ += bytes;
  }

  [[gnu::always_inline]] void write(const std::byte* from, size_t bytes, Stores stores = Stores::cached) {
    if (packer_) [[unlikely]]
      return packer_->unpack(from, bytes);
    copy_bytes(at_, from, bytes, stores);
    at_ += bytes;
  }

  // For a contiguous buffer: where the skipped bytes are.
  std::byte* skip(size_t bytes) { return std::exchange(at_, at_ + bytes); }

 private:
  [[gnu::noinline]] void pack_streaming(std::byte* to, size_t bytes) {
    std::array<std::byte, size_t{16} << 10> packed;
    for (size_t at = 0; at < bytes; at += packed.size()) {
      const size_t now = std::min(bytes - at, packed.size());
      packer_->pack(packed.data(), now);
      copy_streaming(to + at, packed.data(), now);
    }
  }

  std::byte* at_ = nullptr;
  std::unique_ptr<Packer> packer_;
};

}  // namespace sm_ll
