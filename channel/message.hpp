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

struct Label {
  Kind kind;
  uint8_t tag;  // The receiver's own to interpret.
};

template <class Tag>
constexpr Label make_label(Kind kind, Tag tag) {
  return {kind, static_cast<uint8_t>(tag)};
}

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
