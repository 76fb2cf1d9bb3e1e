// The sending side of a rendezvous: writes a pipeline's pieces as room comes back. The caller holds the lock.
#pragma once

#include <boost/intrusive/list.hpp>

#include "channel/rendezvous/shared_copy.hpp"
#include "channel/rendezvous/wire.hpp"

namespace sm_ll {

// A buffer that a peer has been told of, and will take wholly or in part.
class RendezvousSend {
 public:
  Cursor cursor;

  // The peer needs the buffer no more.
  virtual void on_send_complete() = 0;

 protected:
  ~RendezvousSend() = default;

 private:
  friend class OutgoingPipelines;
  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> hook_;
  Cts cts_{};
  size_t sent_ = 0;
  size_t piece_bytes_ = 0;
  bool awaits_fin_ = false;  // If the receiver finishes the transfer.
};

class OutgoingPipelines final : private ProgressCallback {
 public:
  OutgoingPipelines(Node& node, SharedCopy& copier) : node_(node), copier_(copier) {}

  void on_cts(Endpoint& from, const Message& message);
  static void on_fin(const Message& message);

 private:
  using Queue = boost::intrusive::list<
      RendezvousSend,
      boost::intrusive::member_hook<RendezvousSend, decltype(RendezvousSend::hook_), &RendezvousSend::hook_>,
      boost::intrusive::constant_time_size<false>>;

  // A peer's transfers go one after the other, and the peers take turns.
  struct Turn {
    Endpoint* to;
    Queue sends;
    uint32_t refusals = 0;
    Clock::time_point refused_since{};
  };

  int run() override;
  bool advance(Turn& turn);
  bool send_piece(Endpoint& to, RendezvousSend& send, size_t bytes);
  bool has_stalled(Turn& turn) const;
  bool finish_by_cma(Endpoint& to, RendezvousSend& send);
  static void end(RendezvousSend& send, bool is_complete);

  Node& node_;
  SharedCopy& copier_;
  std::vector<Turn> turns_;
  size_t next_turn_ = 0;
};

}  // namespace sm_ll
