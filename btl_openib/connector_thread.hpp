// Runs the connector on a thread of its own, so that a rank that computes outside MPI can still be reached,
// and still lets its peers close their connections.
#pragma once

#include <pthread.h>

#include <mutex>
#include <optional>
#include <vector>

#include "btl_openib/connector.hpp"
#include "posix/file_descriptor.hpp"

namespace sm_ll::openib {

class ConnectorThread {
 public:
  // It also wakes for each event on `completions`.
  ConnectorThread(const Port& port, const ConnectorSettings& settings, LinkOwner& owner,
                  ibv_comp_channel& completions);
  ~ConnectorThread();

  [[nodiscard]] Obstacle start();
  const Listener& listener() const { return connector_.listener(); }

  // Both return at once, and any thread may call them.
  void dial(LinkEnd& link);
  void wake();

 private:
  void run();
  bool take_orders();
  void serve_device_events();
  void serve_completion_events();

  const Port& port_;
  ibv_comp_channel& completions_;
  Connector connector_;
  FileDescriptor doorbell_;

  std::mutex orders_mutex_;
  std::vector<LinkEnd*> dialled_;
  bool stopping_ = false;

  std::optional<pthread_t> thread_;  // std::thread would throw if it could not start.
};

}  // namespace sm_ll::openib
