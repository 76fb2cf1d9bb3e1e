// Message contents that a receiver can check from a key alone, and the sizes worth trying.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sm_ll::mpi_test {

constexpr uint64_t scramble(uint64_t value) {
  value = (value + 1) * 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 29)) * 0xbf58476d1ce4e5b9;
  return value ^ (value >> 32);
}

template <typename... Parts>
constexpr uint64_t key_of(Parts... parts) {
  uint64_t key = 0;
  ((key = scramble(key + static_cast<uint64_t>(parts))), ...);
  return key;
}

// The same numbers from the same key on every rank and with every standard library.
class Random {
 public:
  explicit Random(uint64_t key) : state_(scramble(key)) {}
  uint64_t next() { return scramble(state_++); }
  int below(int bound) { return static_cast<int>(next() % static_cast<uint64_t>(bound)); }
  bool one_in(int cases) { return below(cases) == 0; }
  // Up to `most`, with every power of two about as likely.
  int size_up_to(int most);

 private:
  uint64_t state_;
};

void fill(std::span<std::byte> bytes, uint64_t key);
void require_filled(std::span<const std::byte> bytes, uint64_t key);

// A message buffer between guard bytes, `misalignment` bytes past the start of a cache line.
class Payload {
 public:
  static constexpr std::byte kBlank{0xa5};

  static Payload blank(int size, int misalignment = 0) { return {size, misalignment}; }
  static Payload filled(int size, uint64_t key, int misalignment = 0);

  [[nodiscard]] int size() const { return size_; }
  std::byte* data() { return storage_.data() + start_; }
  std::span<std::byte> bytes() { return {data(), static_cast<size_t>(size_)}; }

  // The first `length` bytes are those of `key`, and no other byte was written.
  void require_holds(uint64_t key, int length);
  void require_holds(uint64_t key) { require_holds(key, size_); }
  void require_blank_from(int offset);

 private:
  Payload(int size, int misalignment);

  std::vector<std::byte> storage_;
  size_t start_;
  int size_;
};

// A blocking send of the bytes of `key`, and a receive that checks them and the status.
void send_checked(int size, uint64_t key, int peer, int tag = 0, MPI_Comm comm = MPI_COMM_WORLD);
void receive_checked(int size, uint64_t key, int peer, int tag = 0, MPI_Comm comm = MPI_COMM_WORLD);

// Nonblocking messages with their buffers. finish() waits for all and checks what was received.
class Transfers {
 public:
  explicit Transfers(MPI_Comm comm = MPI_COMM_WORLD) : comm_(comm) {}
  MPI_Request& send(int size, uint64_t key, int peer, int tag = 0, decltype(MPI_Isend)* start = MPI_Isend);
  MPI_Request& receive(int size, uint64_t key, int peer, int tag = 0);
  std::vector<MPI_Request>& requests() { return requests_; }
  void finish();

 private:
  struct Entry {
    Payload payload;
    uint64_t key;
  };
  MPI_Comm comm_;
  std::vector<Entry> entries_;
  std::vector<MPI_Request> requests_;
};

// Powers of two up to 4 MiB, and every size near a protocol limit. A small --scale thins them out.
std::vector<int> boundary_sizes();

// One size for each way that a message can travel.
inline constexpr int kTypicalSizes[] = {0, 1, 40, 200, 1000, 4000, 10'000, 70'000, 600'000};

}  // namespace sm_ll::mpi_test
