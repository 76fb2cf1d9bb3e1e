// A message is a small typed head, which travels in the flag's cache line, and a body of bytes.
#pragma once

#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "allocator/fragment.hpp"
#include "channel/copy/cursor.hpp"
#include "channel/plan/tuning.hpp"

namespace sm_ll {

// Who handles a message.
enum class Kind : uint8_t { transport, rendezvous, btl, remote_access, lane };
inline constexpr size_t kKinds = 5;

// Where a body lies: beside its head, or in its sender's pool.
enum class Storage : uint8_t { with_head, lines, block };

class Label {
 public:
  // The tag is the handler's own to interpret.
  template <class Tag>
  constexpr Label(Kind kind, Tag tag)
      : bits_(static_cast<uint16_t>(std::to_underlying(kind) << 8 | static_cast<uint8_t>(tag))) {}
  explicit constexpr Label(uint16_t bits) : bits_(bits) {}

  uint8_t tag() const { return static_cast<uint8_t>(bits_); }
  Kind kind() const { return static_cast<Kind>(bits_ >> 8 & 0xf); }
  Storage storage() const { return static_cast<Storage>(bits_ >> 12 & 3); }
  Stores stores() const { return static_cast<Stores>(bits_ >> 14); }
  Label with(Storage storage, Stores stores) const {
    return Label(
        static_cast<uint16_t>(bits_ | std::to_underlying(storage) << 12 | std::to_underlying(stores) << 14));
  }
  bool is(Label other) const { return (bits_ & 0xfff) == other.bits_; }
  uint16_t bits() const { return bits_; }

 private:
  uint16_t bits_;
};

template <class T>
concept MessageHead = std::is_trivially_copyable_v<T> && sizeof(T) <= Fragment::kDataBytes;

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
  mutable bool awaits_hand_back = false;  // Its sender will write these lines again.
  const std::byte* next_body = nullptr;   // Worth prefetching while this one is copied.

  // Copies the body's first bytes. The body may not be read after that.
  [[gnu::always_inline]] void move_body(std::byte* to, size_t bytes) const {
    if (bytes < tuning::kMinLongCopy) return copy_bytes(to, body.data(), bytes);
    (std::exchange(awaits_hand_back, false) ? copy_and_hand_back : copy_long)(to, body.data(), bytes,
                                                                              next_body);
  }
  [[gnu::always_inline]] void move_body(Cursor& to, size_t bytes) const {
    to.has_gaps() ? to.write(body.data(), bytes) : move_body(to.skip(bytes), bytes);
  }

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
