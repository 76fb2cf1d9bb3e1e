#include "channel/copy.hpp"

#include <algorithm>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace sm_ll {

#ifdef __x86_64__
namespace {

void stream_lines(std::byte* to, const std::byte* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
}

[[gnu::target("avx2")]] void stream_lines_avx2(std::byte* to, const std::byte* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at)));
  }
}

[[gnu::target("avx2"), gnu::always_inline]] inline void copy_line(std::byte* to, const std::byte* from) {
  const auto* source = reinterpret_cast<const __m256i*>(from);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_loadu_si256(source));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to) + 1, _mm256_loadu_si256(source + 1));
}

// The first and last lines overlap the others, which are aligned for the stores.
template <bool kHandsBack>
[[gnu::target("avx2")]] void copy_lines(std::byte* to, const std::byte* from, size_t bytes) {
  copy_line(to, from);
  size_t at = kCacheLine - reinterpret_cast<uintptr_t>(to) % kCacheLine;
  auto* lines = const_cast<volatile std::byte*>(from);
  if (kHandsBack) lines[0] = std::byte{};
  for (; at + 2 * kCacheLine <= bytes; at += kCacheLine) {
    copy_line(to + at, from + at);
    if (kHandsBack) lines[at] = std::byte{};
  }
  copy_line(to + at, from + at);
  copy_line(to + bytes - kCacheLine, from + bytes - kCacheLine);
  if (kHandsBack) lines[at] = std::byte{};
  if (kHandsBack) lines[bytes - 1] = std::byte{};
}

// The C library's string instruction is slower there between caches, and ten times slower if the two
// addresses differ by a few bytes within their pages, as those of malloc and of our rings often do.
bool has_own_loop() { return has_small_cache_domains() && __builtin_cpu_supports("avx2"); }

}  // namespace

void copy_long(std::byte* to, const std::byte* from, size_t bytes) {
  if (has_own_loop()) return copy_lines<false>(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void copy_and_hand_back(std::byte* to, const std::byte* from, size_t bytes) {
  if (has_own_loop()) return copy_lines<true>(to, from, bytes);
  std::memcpy(to, from, bytes);
  hand_back(from, bytes);
}

void copy_streaming(std::byte* to, const std::byte* from, size_t bytes) {
  const size_t lead = std::min(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  const size_t lines = round_down(bytes - lead, kCacheLine);
  std::memcpy(to, from, lead);
  (__builtin_cpu_supports("avx2") ? stream_lines_avx2 : stream_lines)(to + lead, from + lead, lines);
  std::memcpy(to + lead + lines, from + lead + lines, bytes - lead - lines);
  _mm_sfence();  // A release store does not order streaming stores.
}
#else
void copy_long(std::byte* to, const std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); }
void copy_and_hand_back(std::byte* to, const std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); }
void copy_streaming(std::byte* to, const std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); }
#endif

}  // namespace sm_ll
