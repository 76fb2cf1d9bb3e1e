// Moves large buffers between ranks. The receiver pulls, and picks the way for each transfer:
//  - a pipeline of messages, which needs the sender to be in MPI, or
//  - the kernel's single copy, of which the sender is offered half.
// The caller holds the node's lock.
#pragma once

#include <vector>

#include "channel/cursor.hpp"
#include "channel/node.hpp"

namespace sm_ll {

// A buffer that a peer has been told of and will pull, wholly or in part.
class Export : public Outbound {
 public:
  Cursor cursor;

  // The peer needs the buffer no more.
  virtual void on_taken() = 0;

 protected:
  ~Export() = default;

  // The size of the pieces in which a pipeline moves so many bytes.
  size_t piece_size(size_t bytes, const Link& link) const;
  Step send_next(Link& link) override;
  void on_sent() override { on_taken(); }

 private:
  friend class Bulk;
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

// A buffer in a peer. It has an address, or an Export, or both.
struct RemoteBuffer {
  uint64_t address = 0;
  uint64_t export_id = 0;
  Owner owner = Owner::maybe_away;
};

class Pull {
 public:
  Cursor cursor;

  // May be called before Bulk::pull returns.
  virtual void on_pulled() = 0;

 protected:
  ~Pull() = default;

 private:
  friend class Bulk;
  Peer* peer_ = nullptr;
  RemoteBuffer source_;
  size_t bytes_ = 0;
  size_t left_ = 0;
  uint64_t offer_ = 0;
  Tuner* tuner_ = nullptr;   // If it chose the method.
  Clock::time_point asked_;  // When it became the oldest revocable one.
};

class Bulk final : private Receiver, private Chore {
 public:
  explicit Bulk(Node& node) : node_(node) { node.listen(Kind::bulk, *this); }

  void pull(Peer& peer, const RemoteBuffer& source, size_t bytes, Pull& pull);

  // Tells the peer that its Export is no longer needed, without pulling from it.
  void release(Peer& peer, uint64_t export_id);

  // Copies at once, without the peer's help if need be. False if the kernel refuses.
  bool copy_now(Peer& peer, Direction direction, CopyRange range, Tuner* tuner = nullptr);

 private:
  void receive(Peer& from, const Message& message) override;
  int run() override;  // Takes back pipelines that the sender has not begun.

  Method choose_method(Pull& pull);
  bool try_single_copy(Pull& pull);
  void ask_for_pipeline(Pull& pull, bool is_revocable);
  void on_fetch(Peer& from, const Message& message);
  void on_data(const Message& message);
  void on_help(Peer& from, const Message& message);

  void close_offer(Pull& pull);

  Node& node_;
  std::vector<Pull*> revocable_;
};

}  // namespace sm_ll
