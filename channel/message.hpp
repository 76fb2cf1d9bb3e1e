// A message is a small typed head, which travels in the flag's cache line, and a body of bytes.
#pragma once

#include <cstring>
#include <span>
#include <type_traits>

#include "allocator/fragment.hpp"

namespace sm_ll {

// Who receives a message.
enum class Kind : uint8_t { bulk, btl, remote_access, lane };
inline constexpr size_t kKinds = 4;

class Label {
 public:
  // The tag is the receiver's own to interpret.
  template <class Tag>
  constexpr Label(Kind kind, Tag tag)
      : bits_(static_cast<uint16_t>(static_cast<unsigned>(kind) << 8 | static_cast<uint8_t>(tag))) {}
  explicit constexpr Label(uint16_t bits) : bits_(bits) {}

  Kind kind() const { return static_cast<Kind>((bits_ & ~kStreamed) >> 8); }
  uint8_t tag() const { return static_cast<uint8_t>(bits_); }
  bool is_streamed() const { return (bits_ & kStreamed) != 0; }  // The body was written past the cache.
  Label streamed_if(bool is_streamed) const {
    return Label(static_cast<uint16_t>(bits_ | (is_streamed ? kStreamed : 0)));
  }
  uint16_t bits() const { return bits_; }

 private:
  static constexpr unsigned kStreamed = 0x8000;
  uint16_t bits_;
};

template <class T>
concept MessageHead = std::is_trivially_copyable_v<T> && sizeof(T) <= Fragment::kInlineBytes;

struct NoHead {};

template <MessageHead Head>
std::span<const std::byte> head_bytes(const Head& head) {
  return {reinterpret_cast<const std::byte*>(&head), std::is_empty_v<Head> ? 0 : sizeof(Head)};
}

// Points into shared memory, and is valid only while it is being delivered.
struct Message {
  Label label;
  const std::byte* head;
  std::span<const std::byte> body;

  template <MessageHead Head>
  Head head_as() const {
    Head copy;
    std::memcpy(&copy, head, sizeof(Head));
    return copy;
  }
};

// Objects are named to peers by their address, and only ever dereferenced back home.
template <class T>
uint64_t to_id(T* object) {
  return reinterpret_cast<uintptr_t>(object);
}

template <class T>
T* from_id(uint64_t id) {
  return reinterpret_cast<T*>(id);
}

}  // namespace sm_ll
