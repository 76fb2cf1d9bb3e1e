// Moves large buffers between ranks. The receiver pulls, and picks the way for each transfer:
//  - a pipeline of messages, which needs the sender to be in MPI, or
//  - the kernel's single copy, of which the sender is offered half.
// The caller holds the node's lock.
#pragma once

#include <vector>

#include "channel/copy/cursor.hpp"
#include "channel/node.hpp"

namespace sm_ll {

// A buffer that a peer has been told of and will pull, wholly or in part.
class RendezvousSend : public Outbound {
 public:
  Cursor cursor;

  // The peer needs the buffer no more.
  virtual void on_send_complete() = 0;

 protected:
  ~RendezvousSend() = default;

  // The size of the pieces in which a pipeline moves so many bytes.
  size_t piece_size(size_t bytes, const Link& link) const;
  Step send_next(Link& link) override;
  void on_sent() override { on_send_complete(); }

 private:
  friend class Rendezvous;
  uint64_t pull_id_ = 0;
  size_t left_ = 0;
  size_t bytes_ = 0;
};

// How likely the owner of a buffer is to answer soon.
enum class Owner : uint8_t {
  waiting,     // It is in a call that lasts until the buffer is taken.
  maybe_away,  // It may be computing, but will be back.
  passive,     // It may not call MPI again until we are done.
};

// A buffer in a peer. It has an address, or an RendezvousSend, or both.
struct RemoteBuffer {
  uint64_t address = 0;
  uint64_t send_id = 0;
  Owner owner = Owner::maybe_away;
};

class RendezvousReceive {
 public:
  Cursor cursor;

  // May be called before Rendezvous::pull returns.
  virtual void on_received() = 0;

 protected:
  ~RendezvousReceive() = default;

 private:
  friend class Rendezvous;
  Endpoint* peer_ = nullptr;
  RemoteBuffer source_;
  size_t bytes_ = 0;
  size_t left_ = 0;
  uint64_t offer_ = 0;
  ProtocolSelector* tuner_ = nullptr;  // If it chose the method.
  Clock::time_point asked_;            // When it became the oldest revocable one.
};

class Rendezvous final : private Receiver, private ProgressCallback {
 public:
  explicit Rendezvous(Node& node) : node_(node) { node.listen(Kind::rendezvous, *this); }

  void pull(Endpoint& peer, const RemoteBuffer& source, size_t bytes, RendezvousReceive& pull);

  // Tells the peer that its RendezvousSend is no longer needed, without pulling from it.
  void release(Endpoint& peer, uint64_t send_id);

  // Copies at once, without the peer's help if need be. False if the kernel refuses.
  bool copy_now(Endpoint& peer, Direction direction, CopyRange range, ProtocolSelector* tuner = nullptr);

 private:
  void receive(Endpoint& from, const Message& message) override;
  int run() override;  // Takes back pipelines that the sender has not begun.

  Protocol choose_method(RendezvousReceive& pull);
  bool try_cma(RendezvousReceive& pull);
  void ask_for_pipeline(RendezvousReceive& pull, bool is_revocable);
  void on_fetch(Endpoint& from, const Message& message);
  void on_data(const Message& message);
  void on_help(Endpoint& from, const Message& message);

  void close_offer(RendezvousReceive& pull);

  Node& node_;
  std::vector<RendezvousReceive*> revocable_;
};

}  // namespace sm_ll
