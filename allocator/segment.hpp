// Shared memory with no name: it needs no /dev/shm, only those who are handed its descriptor can attach,
// and it ends with the last process that has it.
#pragma once

#include <cstddef>
#include <span>

#include "posix/file_descriptor.hpp"

namespace sm_ll {

class Segment {
 public:
  // These and reserve throw an error that names the bytes needed and the remedy.
  static Segment create(size_t bytes);
  Segment(FileDescriptor file, size_t bytes);

  Segment(Segment&& other) noexcept
      : file_(std::move(other.file_)), bytes_(std::exchange(other.bytes_, {})) {}
  Segment& operator=(Segment&&) = delete;
  ~Segment();

  // Backs a part with pages now, so that touching it later cannot raise SIGBUS.
  void reserve(std::span<std::byte> part) const;

  std::span<std::byte> bytes() const { return bytes_; }
  const FileDescriptor& file() const { return file_; }

 private:
  FileDescriptor file_;
  std::span<std::byte> bytes_;
};

}  // namespace sm_ll
