#include "channel/copy/copy.hpp"

#include <algorithm>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace sm_ll {

std::atomic<bool> has_small_cache_domains_ = false;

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
template <bool kHandsBack, bool kPrefetches>
[[gnu::target("avx2")]] void copy_lines(std::byte* to, const std::byte* from, size_t bytes,
                                        const std::byte* next) {
  const auto hand_back_at = [from](size_t at) {
    if (kHandsBack) const_cast<volatile std::byte*>(from)[at] = std::byte{};
  };
  copy_line(to, from);
  hand_back_at(0);
  size_t at = kCacheLine - reinterpret_cast<uintptr_t>(to) % kCacheLine;
#pragma GCC unroll 4
  for (const size_t end = bytes - 2 * kCacheLine; at <= end; at += kCacheLine) {
    if (kPrefetches) _mm_prefetch(next + at, _MM_HINT_T1);
    copy_line(to + at, from + at);
    hand_back_at(at);
  }
  copy_line(to + at, from + at);
  copy_line(to + bytes - kCacheLine, from + bytes - kCacheLine);
  hand_back_at(at);
  hand_back_at(bytes - 1);
}

// On AMD the C library's string instruction is slower between caches, and ten times slower if the two
// addresses differ by a few bytes within their pages, as those of malloc and of our rings often do.
template <bool kHandsBack>
void copy_by_best_loop(std::byte* to, const std::byte* from, size_t bytes, const std::byte* next) {
  if (has_small_cache_domains() && __builtin_cpu_supports("avx2"))
    return (next != nullptr ? copy_lines<kHandsBack, true> : copy_lines<kHandsBack, false>)(to, from, bytes,
                                                                                            next);
  std::memcpy(to, from, bytes);
  if (kHandsBack) hand_back(from, bytes);
}

}  // namespace

void copy_long(std::byte* to, const std::byte* from, size_t bytes, const std::byte* next) {
  copy_by_best_loop<false>(to, from, bytes, next);
}
void copy_and_hand_back(std::byte* to, const std::byte* from, size_t bytes, const std::byte* next) {
  copy_by_best_loop<true>(to, from, bytes, next);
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
void copy_long(std::byte* to, const std::byte* from, size_t bytes, const std::byte* /*next*/) {
  std::memcpy(to, from, bytes);
}
void copy_and_hand_back(std::byte* to, const std::byte* from, size_t bytes, const std::byte* /*next*/) {
  std::memcpy(to, from, bytes);
}
void copy_streaming(std::byte* to, const std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); }
#endif

}  // namespace sm_ll
