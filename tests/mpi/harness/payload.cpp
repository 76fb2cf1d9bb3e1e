#include "tests/mpi/harness/payload.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/mpi/harness/job.hpp"
#include "tests/mpi/harness/process.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kWord = sizeof(uint64_t);

// No two words of a message are equal, so a piece that lands in the wrong place shows.
uint64_t word_at(size_t offset, uint64_t key) { return key + offset / kWord * 0x2545f4914f6cdd1d; }

std::byte byte_at(size_t offset, uint64_t key) {
  const uint64_t word = word_at(offset, key);
  return reinterpret_cast<const std::byte*>(&word)[offset % kWord];
}

}  // namespace

int Random::size_up_to(int most) {
  const int bits = below(static_cast<int>(std::bit_width(static_cast<unsigned>(most))) + 1);
  return below(std::min(most, 1 << bits) + 1);
}

void fill(std::span<std::byte> bytes, uint64_t key) {
  key = scramble(key);
  size_t offset = 0;
  for (; offset + kWord <= bytes.size(); offset += kWord) {
    const uint64_t word = word_at(offset, key);
    std::memcpy(&bytes[offset], &word, kWord);
  }
  for (; offset < bytes.size(); ++offset) bytes[offset] = byte_at(offset, key);
}

void require_filled(std::span<const std::byte> bytes, uint64_t key) {
  key = scramble(key);
  size_t offset = 0;
  for (; offset + kWord <= bytes.size(); offset += kWord) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], kWord);
    if (word != word_at(offset, key)) break;
  }
  for (; offset < bytes.size(); ++offset) {
    require(bytes[offset] == byte_at(offset, key), "byte {} of {} is {:#x}, not {:#x}", offset, bytes.size(),
            std::to_integer<int>(bytes[offset]), std::to_integer<int>(byte_at(offset, key)));
  }
}

Payload::Payload(int size, int misalignment)
    : storage_(static_cast<size_t>(size + misalignment) + 3 * kLine),
      start_(2 * kLine - reinterpret_cast<uintptr_t>(storage_.data()) % kLine +
             static_cast<size_t>(misalignment)),
      size_(size) {
  std::memset(storage_.data(), std::to_integer<int>(kBlank), storage_.size());
}

Payload Payload::filled(int size, uint64_t key, int misalignment) {
  Payload payload(size, misalignment);
  fill(payload.bytes(), key);
  return payload;
}

void Payload::require_holds(uint64_t key, int length) {
  require_filled(bytes().first(static_cast<size_t>(length)), key);
  require_blank_from(length);
}

void Payload::require_blank_from(int offset) {
  const auto require_blank = [&](const std::byte* from, const std::byte* to) {
    const std::byte* written = std::find_if(from, to, [](std::byte value) { return value != kBlank; });
    require(written == to, "byte {} was written, outside the first {}", written - data(), offset);
  };
  require_blank(storage_.data(), data());
  require_blank(data() + offset, storage_.data() + storage_.size());
}

void send_checked(int size, uint64_t key, int peer, int tag, MPI_Comm comm) {
  MPI_Send(Payload::filled(size, key).data(), size, MPI_BYTE, peer, tag, comm);
}

void receive_checked(int size, uint64_t key, int peer, int tag, MPI_Comm comm) {
  Payload payload = Payload::blank(size);
  MPI_Status status;
  MPI_Recv(payload.data(), size, MPI_BYTE, peer, tag, comm, &status);
  require(byte_count(status) == size, "received {} bytes, not {}, from rank {} with tag {}",
          byte_count(status), size, status.MPI_SOURCE, status.MPI_TAG);
  require(peer == MPI_ANY_SOURCE || status.MPI_SOURCE == peer, "source {}, not {}", status.MPI_SOURCE, peer);
  require(tag == MPI_ANY_TAG || status.MPI_TAG == tag, "tag {}, not {}", status.MPI_TAG, tag);
  payload.require_holds(key);
}

MPI_Request& Transfers::send(int size, uint64_t key, int peer, int tag, decltype(MPI_Isend)* start) {
  entries_.push_back({Payload::filled(size, key), key});
  start(entries_.back().payload.data(), size, MPI_BYTE, peer, tag, comm_, &requests_.emplace_back());
  return requests_.back();
}

MPI_Request& Transfers::receive(int size, uint64_t key, int peer, int tag) {
  entries_.push_back({Payload::blank(size), key});
  MPI_Irecv(entries_.back().payload.data(), size, MPI_BYTE, peer, tag, comm_, &requests_.emplace_back());
  return requests_.back();
}

void Transfers::finish() {
  wait_all(requests_);
  for (Entry& entry : entries_) entry.payload.require_holds(entry.key);
  entries_.clear();
}

std::vector<int> boundary_sizes() {
  const int stride = std::max(1, static_cast<int>(0.25 / options().scale));
  std::vector<int> sizes = {0};
  const auto add_range = [&](int first, int last) {
    for (int size = first; size <= last; size += stride) sizes.push_back(size);
  };
  add_range(40, 56);
  add_range(232, 264);
  for (const int kib : {1, 4, 8, 12, 16, 32, 64}) add_range(kib * kKiB - 64, kib * kKiB + 64);
  for (int size = 1; size <= 4 * kMiB; size *= 2) sizes.push_back(size);
  return sizes;
}

}  // namespace sm_ll::mpi_test
