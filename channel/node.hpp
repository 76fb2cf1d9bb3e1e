// One rank's end of its node: its peers, what waits to be sent to them, and the progress of both.
// Unless a function says otherwise, the caller holds the lock.
#pragma once

#include <functional>
#include <mutex>

#include "channel/bootstrap/other_jobs.hpp"
#include "channel/copy/copy.hpp"
#include "channel/progress/lock.hpp"
#include "channel/rendezvous/offers.hpp"

namespace sm_ll {

// Takes the messages of one Kind. It is called with the lock held.
class Receiver {
 public:
  virtual void receive(Endpoint& from, const Message& message) = 0;

 protected:
  ~Receiver() = default;
};

// Work that a later poll does once, with the lock held.
class ProgressCallback : public Fifo<ProgressCallback>::Hook {
 public:
  // Returns how much it moved.
  virtual int run() = 0;

 protected:
  ~ProgressCallback() = default;

 private:
  friend class Node;
  bool is_scheduled_ = false;
};

// A call into code that may call back. A later poll makes it once, without the lock.
class DeferredCallback : public Fifo<DeferredCallback>::Hook {
 public:
  virtual void call() = 0;

 protected:
  ~DeferredCallback() = default;
};

struct NodeSettings {
  size_t bytes_per_rank = 0;  // 0: the default budget.
  uint32_t boxes = 8;
  std::string folder;  // See Handoff.
  // Called for this rank's share before it has pages, to put them on the right NUMA node.
  std::function<void(std::span<std::byte>)> place;
};

class Node final : private ProgressCallback {
 public:
  // Completes the record with the token, the pid and the CPUs.
  Node(const ModexRecord& record, NodeSettings settings, Counters& counters);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const ModexRecord& record() const { return record_; }
  // Before the record is handed out.
  void set_wishes(bool lane, bool collectives) {
    record_.wants_lane = lane;
    record_.wants_collectives = collectives;
  }

  // All of the job's ranks on the node call this once, with the same records. The first one makes the
  // segment.
  void join(std::span<const ModexRecord> members);
  bool has_joined() const { return home_.has_value(); }

  // These need no lock: they do not change after join.
  Channel& home() { return *home_; }
  std::span<Endpoint> endpoints() { return members_; }
  Endpoint& self() { return members_[home_->self()]; }
  uint32_t local_rank() const { return home_->self(); }
  // The part of a rank's share that coll_sm lays out. It starts zeroed, and may be empty.
  std::span<std::byte> collective_area(uint32_t local_rank) const {
    return {home_->at(home_->layout().board_at(local_rank)), home_->layout().board_bytes};
  }
  Mailbox& own_mailbox() { return self().link->mailbox(); }
  bool is_oversubscribed() const {
    return is_oversubscribed_;
  }  // The ranks outnumber the CPUs that they may use.
  Lock& lock() { return lock_; }
  Counters& counters() { return counters_; }
  bool has_other_jobs() const { return has_other_jobs_.load(std::memory_order_relaxed); }

  void expect_other_jobs();
  Endpoint& peer_of_other_job(const ModexRecord& record);
  void listen(Kind kind, Receiver& receiver) { receivers_[static_cast<size_t>(kind)] = &receiver; }

  // The link, if a message sent on it now would overtake none in peer.messages.
  Link* clear_link(Endpoint& peer) { return peer.messages.empty() ? link(peer) : nullptr; }

  // Sends what it can now and the rest from later polls, after all that is already in that queue.
  void enqueue(Endpoint& peer, Fifo<Outbound>& queue, Outbound& outbound);

  // Never refused: without room, a copy waits in private memory.
  template <MessageHead Head>
  void post(Endpoint& peer, Label label, const Head& head, std::span<const std::byte> body = {}) {
    Link* clear = clear_link(peer);
    const auto fill = [&](std::byte* to, Stores stores) { copy_bytes(to, body.data(), body.size(), stores); };
    if (clear == nullptr || !clear->try_send(label, head_bytes(head), body.size(), fill)) {
      post_later(peer, label, head_bytes(head), body);
    }
  }

  uint64_t open_offer() { return offers_.open(own_mailbox()); }
  // For work that we can do as well without the peer. A request that was taken back takes up room until the
  // peer has read it, so until then this returns 0.
  uint64_t open_offer_unless_away(Endpoint& peer);
  bool withdraw_offer(Endpoint& peer, uint64_t serial);
  void close_offer(uint64_t serial) { offers_.close(serial); }

  // Whether a message is being delivered, so that polls do nothing for now.
  bool is_polling() const { return is_polling_; }

  void schedule(ProgressCallback& chore) {
    if (!std::exchange(chore.is_scheduled_, true)) chores_.push(chore);
  }
  void defer(DeferredCallback& upcall) { upcalls_.push(upcall); }

  // Moves a few messages each way and returns how many. The caller does not hold the lock.
  [[gnu::always_inline]] int poll() {
    const std::unique_lock guard(lock_, std::try_to_lock);
    return guard && !is_polling_ ? poll_locked() : 0;
  }

  // Channel::look_for, if a poll would have nothing else to do. Only for a rank without threads.
  template <class Take>
  [[gnu::always_inline]] Found look_for(Take&& take) {
    if (is_polling_ || !chores_.empty() || !upcalls_.empty()) return Found::other;
    is_polling_ = true;
    const Found found = home_->look_for(take);
    is_polling_ = false;
    return found;
  }

  // Returns once all that had arrived before the call is dealt with, by this thread or another. Not for use
  // in a receiver or an upcall.
  void poll_until_quiet();

 private:
  struct Deliverer {
    Node& node;
    void operator()(Link& link, const Message& message) const {
      node.receivers_[static_cast<size_t>(message.label.kind())]->receive(*link.peer, message);
    }
  };
  Deliverer deliverer() { return {*this}; }

  [[gnu::always_inline]] int poll_locked() {
    is_polling_ = true;
    int moved = home_->poll(deliverer());
    if (!chores_.empty()) [[unlikely]]
      moved += run_chores();
    is_polling_ = false;
    if (!upcalls_.empty()) [[unlikely]]
      moved += make_upcalls();
    // What we moved may be what another of our threads naps for.
    if (moved != 0 && lock_.is_enabled()) own_mailbox().ring();
    return moved;
  }

  Link* link(Endpoint& peer) {
    if (peer.link == nullptr) [[unlikely]]
      other_jobs_->open_link(peer);
    return peer.link;
  }

  void open_home(std::span<const ModexRecord> members, uint32_t self);
  void post_later(Endpoint& peer, Label label, std::span<const std::byte> head,
                  std::span<const std::byte> body);
  int send_queued(Endpoint& peer, Fifo<Outbound>& queue);
  int run() override;  // The node's own chore: the backlog and the guests.
  int run_chores();
  int make_upcalls();

  Lock lock_;
  bool is_polling_ = false;  // Stays set while a receiver gives up the lock: there is only one consumer.
  bool is_oversubscribed_ = false;
  std::atomic<bool> has_other_jobs_ = false;
  int upcalls_under_way_ = 0;
  Fifo<ProgressCallback> chores_;
  Fifo<DeferredCallback> upcalls_;
  std::array<Receiver*, kKinds> receivers_{};
  std::optional<Channel> home_;
  std::vector<Endpoint> members_;
  std::vector<Endpoint*> backlogged_;
  Offers offers_;
  Counters& counters_;
  NodeSettings settings_;
  ModexRecord record_;
  Handoff handoff_;
  std::optional<OtherJobs> other_jobs_;
};

}  // namespace sm_ll
