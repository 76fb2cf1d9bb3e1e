// One rank's end of the fabric, as the application uses it: new work, and the progress of what is under way.
#pragma once

#include <mutex>

#include "btl_openib/link_table.hpp"

namespace sm_ll::openib {

// Thread-safe. No lock that sending needs is held during a call into Open MPI.
class Transport {
 public:
  Transport(mca_btl_base_module_t& module, Port port, size_t buffer_bytes);

  // The rest needs this to have succeeded.
  [[nodiscard]] Obstacle open(const ConnectorSettings& settings);

  const Port& port() const { return port_; }
  Address address() const { return {port_.address, links_.listener()}; }

  // As Registrar's acquire and release.
  Handle* pin(void* start, size_t bytes, uint32_t access);
  void unpin(const Handle& handle) { registrar_.release(handle); }

  // Connects nothing.
  Endpoint& add_peer(RankName name, std::string_view host, const Contact& contact);

  // Sends at once, or returns false and keeps nothing.
  bool try_send(Endpoint& peer, uint8_t tag, Bytes header, Bytes payload);

  // A message whose first piece has that size. Null if `refusable` and there is no room.
  Work* new_message(Endpoint& peer, size_t bytes, bool refusable);
  void discard(Work& message);

  // True if it went out at once: the caller keeps it. Otherwise progress() calls back and frees it.
  bool send(Work& message);

  // Whether puts and gets should wait for progress before they add to what waits for that peer.
  bool windows_are_backed_up(const Endpoint& peer);
  void start(Channel& channel, ibv_wr_opcode opcode, const Transfer& transfer);

  // Costs one load until the first connection is made.
  int progress() { return links_.is_in_use() ? poll() : 0; }

  // Delivers what is under way, and closes each connection.
  void close();

  // Ends the job because the device could not pin that many more bytes.
  [[noreturn]] void fail_to_pin(size_t bytes, int error) const;

 private:
  int poll();
  bool call_back(Work& work);
  template <class Condition>
  void poll_until(Condition condition);

  mca_btl_base_module_t& module_;
  const Port port_;
  const size_t buffer_bytes_;
  ProtectionDomain domain_;
  Registrar registrar_;

  // Keeps arrivals in order among threads. A callback may call progress again, which goes on with the next.
  std::recursive_mutex poll_mutex_;
  bool closed_ = false;  // guarded by that

  WorkPool pool_;  // These two are guarded by the link table's mutex.
  mca::SendGate gate_;
  LinkTable links_;
};

}  // namespace sm_ll::openib
