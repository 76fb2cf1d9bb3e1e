// One rank's end of the fabric: its peers, their connections, and the progress of their work.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "btl_openib/connector.hpp"
#include "btl_openib/queues.hpp"
#include "btl_openib/registrar.hpp"

namespace sm_ll::openib {

// Thread-safe. No lock that sending needs is held during a call into Open MPI.
class Transport final : private LinkOwner {
 public:
  Transport(mca_btl_base_module_t& module, Port port, const ConnectorSettings& settings, size_t buffer_bytes);

  const Port& port() const { return port_; }
  const Address& address() const { return connector_->address(); }

  // As Registrar's acquire and release.
  Handle* pin(void* start, size_t bytes, uint32_t access);
  void unpin(const Handle& handle) { registrar_.release(handle); }

  // Connects nothing. Null if that port is on another fabric.
  Endpoint* add_peer(RankName name, std::string_view host, const Address& address);

  // Sends at once, or returns false and keeps nothing.
  bool try_send(Endpoint& peer, uint8_t tag, Bytes header, Bytes payload);

  // A message whose first piece has that size. Null if `refusable` and there is no room.
  Work* new_message(Endpoint& peer, size_t bytes, bool refusable);
  void discard(Work& message);

  // True if it went out at once: the caller keeps it. Otherwise progress() calls back and frees it.
  bool send(Work& message);

  // Whether puts and gets should wait for progress before they add to what waits for that peer.
  bool windows_are_backed_up(Endpoint& peer);
  void start(Endpoint& peer, Purpose purpose, ibv_wr_opcode opcode, const Transfer& transfer);

  // Costs one load until the first connection is made. Acquire: pairs with the release in queues().
  int progress() { return in_use_.load(std::memory_order_acquire) ? poll() : 0; }

  // Delivers what is under way and says goodbye on each connection, so that no peer takes our end for a
  // crash.
  void close();

  // Ends the job because the device could not pin that many more bytes.
  [[noreturn]] void fail_to_pin(size_t bytes, int error) const;

 private:
  Link& link_from(RankName peer, std::string_view host, Purpose purpose) override;
  void attach(Link& link, rdma_cm_id& id) override;
  void detach(Link& link, const ibv_qp& queue_pair) override;
  void established(Link& link, ibv_qp& queue_pair, uint32_t inline_bytes) override;
  void hung_up(Link& link) override;
  void failed(Link& link, const std::string& reason) override;

  // These need mutex_.
  Queues& queues();
  Endpoint& endpoint(RankName name, std::string_view host);
  Link& dialled_link(Endpoint& peer, Purpose purpose);
  bool submit(Work& work);
  void note_attention();
  void lose(Link& link, const std::string& reason);

  // These need poll_mutex_.
  int poll();
  void attend();
  void on_receive(const ibv_wc& completion);
  void on_error(const ibv_wc& completion);
  int call_back_finished();
  void settle_hang_ups();

  mca_btl_base_module_t& module_;
  const Port port_;
  const RankName self_;
  const size_t buffer_bytes_;

  ProtectionDomain domain_;
  Registrar registrar_;

  std::mutex mutex_;
  std::optional<Queues> queues_;  // made on first use, so that a job on one node pins nothing
  std::map<RankName, Endpoint> peers_;
  std::unordered_map<uint32_t, Link*> links_by_queue_pair_;
  std::vector<Link*> hung_up_;
  mca::SendGate gate_;
  bool closing_ = false;  // set with both locks held

  std::atomic<bool> in_use_ = false;
  std::atomic<bool> needs_attention_ = false;  // Relaxed: what it announces is read under mutex_.

  // Callbacks may call progress again, which then goes on with the same batch, so order is kept.
  std::recursive_mutex poll_mutex_;
  std::array<ibv_wc, 32> batch_{};
  size_t batch_size_ = 0;
  size_t batch_position_ = 0;
  std::vector<Link*> leaving_;  // hung up; their last completions may still be queued
  std::pair<uint32_t, Link*> last_sender_{};

  std::optional<Connector> connector_;  // last: its thread uses all of the above
};

}  // namespace sm_ll::openib
