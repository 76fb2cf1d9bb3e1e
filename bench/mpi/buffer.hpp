// Page-aligned message buffers, and the pattern by which a receiver knows whose bytes it holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

namespace sm_ll::bench {

// A piece of the pattern of one rank.
struct Origin {
  int rank = 0;
  int offset = 0;
};

class Buffer {
 public:
  // Zeroed, so that its pages exist before any timing.
  explicit Buffer(int bytes, int misalignment = 0);
  Buffer(int bytes, Origin pattern, int misalignment = 0);

  std::byte* at(int offset = 0) const { return start_ + offset; }
  template <typename T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(start_), static_cast<std::size_t>(bytes_) / sizeof(T)};
  }

  // Whether these bytes are that pattern. Wipes them, so that the next check needs a new delivery.
  bool take(int offset, int bytes, Origin pattern);
  bool take(Origin pattern) { return take(0, bytes_, pattern); }

  // Fill and test every whole word, as fast as an application's own loops, so as not to drown the transfer.
  void write_all(std::uint64_t stamp) const;
  bool read_all(std::uint64_t stamp) const;

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  int bytes_;
  std::unique_ptr<void, Free> memory_;
  std::byte* start_;
};

}  // namespace sm_ll::bench
