#include "channel/copy.hpp"

#include <algorithm>

#include "queues/memory.hpp"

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

}  // namespace

void copy_streaming(std::byte* to, const std::byte* from, size_t bytes) {
  const size_t lead = std::min(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  const size_t lines = round_down(bytes - lead, kCacheLine);
  std::memcpy(to, from, lead);
  (__builtin_cpu_supports("avx2") ? stream_lines_avx2 : stream_lines)(to + lead, from + lead, lines);
  std::memcpy(to + lead + lines, from + lead + lines, bytes - lead - lines);
  _mm_sfence();  // A release store does not order streaming stores.
}
#else
void copy_streaming(std::byte* to, const std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); }
#endif

}  // namespace sm_ll
