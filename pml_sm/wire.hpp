// The lane's messages. A pair's messages arrive in order, so they need no sequence numbers.
#pragma once

#include "channel/rendezvous/rendezvous.hpp"
#include "pml_sm/match_queue.hpp"

namespace sm_ll::lane {

enum class Tag : uint8_t {
  eager,        // Envelope, and all the data.
  first_piece,  // FirstPiece, and some data; the rest follows at once.
  next_piece,   // No head.
  rts,
};

struct [[gnu::packed, gnu::aligned(4)]] Envelope {
  uint64_t source_and_tag;
  uint32_t context;

  Pattern pattern() const { return Pattern(source_and_tag); }
};

struct FirstPiece {
  Envelope envelope;
  uint32_t bytes;
};

// The request-to-send of a message whose sender waits for an answer.
struct Rts {
  Envelope envelope;
  bool is_eager;  // But for a lack of room, or the limit on unexpected data. It must not wait for its match.
  bool wants_cma;
  bool has_data;  // Small and synchronous: the data came along, and only the match is awaited.
  uint8_t unused;
  uint64_t bytes;
  uint64_t address;
  uint64_t send_id;

  RemoteBuffer buffer() const { return {address, send_id, wants_cma}; }
};

}  // namespace sm_ll::lane
