#include "bench/mpi/buffer.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

namespace sm_ll::bench {
namespace {

constexpr std::size_t kPage = 4096;
constexpr int kWord = sizeof(std::uint64_t);
constexpr int kPiece = 4096;

using TwoWords = std::uint64_t __attribute__((vector_size(2 * kWord)));

// Calls visit(done, expected, length) for one piece of the pattern after another.
template <typename Visit>
void walk(Origin pattern, int bytes, Visit visit) {
  std::array<std::uint64_t, kPiece / kWord + 1> words{};
  for (int done = 0; done < bytes; done += kPiece) {
    const int offset = pattern.offset + done;
    const int length = std::min(kPiece, bytes - done);
    auto index = static_cast<std::uint64_t>(offset / kWord) + 1;
    const auto salt = (static_cast<std::uint64_t>(pattern.rank) + 1) * 0xd1b54a32d192ed03;
    for (auto& word : words) word = index++ * 0x9e3779b97f4a7c15 + salt;
    visit(done, reinterpret_cast<const std::byte*>(words.data()) + offset % kWord,
          static_cast<std::size_t>(length));
  }
}

}  // namespace

Buffer::Buffer(int bytes, int misalignment)
    : bytes_(bytes),
      memory_(
          std::aligned_alloc(kPage, (static_cast<std::size_t>(bytes + misalignment) / kPage + 1) * kPage)) {
  if (!memory_) throw std::bad_alloc();
  start_ = static_cast<std::byte*>(memory_.get()) + misalignment;
  std::memset(start_, 0, static_cast<std::size_t>(bytes));
}

Buffer::Buffer(int bytes, Origin pattern, int misalignment) : Buffer(bytes, misalignment) {
  walk(pattern, bytes, [&](int done, const std::byte* expected, std::size_t length) {
    std::memcpy(at(done), expected, length);
  });
}

bool Buffer::take(int offset, int bytes, Origin pattern) {
  bool same = true;
  walk(pattern, bytes, [&](int done, const std::byte* expected, std::size_t length) {
    same &= std::memcmp(at(offset + done), expected, length) == 0;
    std::memset(at(offset + done), 0, length);
  });
  return same;
}

void Buffer::write_all(std::uint64_t stamp) const {
  for (TwoWords& words : as<TwoWords>()) words = TwoWords{stamp, stamp};
  if (bytes_ >= kWord) as<std::uint64_t>().back() = stamp;
}

bool Buffer::read_all(std::uint64_t stamp) const {
  TwoWords wrong{};
  for (const TwoWords& words : as<TwoWords>()) wrong |= words ^ stamp;
  return (wrong[0] | wrong[1]) == 0 && (bytes_ < kWord || as<std::uint64_t>().back() == stamp);
}

}  // namespace sm_ll::bench
