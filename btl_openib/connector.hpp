// Makes and accepts connections through rdma_cm, on a thread of its own, so that a rank that computes
// outside MPI can still be reached.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "btl_openib/handshake.hpp"
#include "btl_openib/link.hpp"
#include "btl_openib/port_choice.hpp"
#include "paths/client.hpp"
#include "paths/posix.hpp"

namespace sm_ll::openib {

struct ConnectorSettings {
  RankName self;
  std::string host;
  std::string paths_directory;
  uint8_t ack_timeout = 0;  // 4.096 us x 2^this
  bool verbose = false;
};

// The connector's thread calls these, holding no lock.
class LinkOwner {
 public:
  virtual Link& link_from(RankName peer, std::string_view host, Purpose purpose) = 0;
  virtual void attach(Link& link, rdma_cm_id& id) = 0;  // creates the queue pair
  virtual void detach(Link& link, const ibv_qp& queue_pair) = 0;
  virtual void established(Link& link, ibv_qp& queue_pair, uint32_t inline_bytes) = 0;
  virtual void hung_up(Link& link) = 0;
  virtual void failed(Link& link, const std::string& reason) = 0;

 protected:
  ~LinkOwner() = default;
};

class Connector {
 public:
  Connector(const Port& port, ConnectorSettings settings, LinkOwner& owner);
  ~Connector();

  const Address& address() const { return address_; }

  // Both return at once, and any thread may call them.
  void dial(Link& link);
  void drop(Link& link);

 private:
  enum class Stage : uint8_t {
    idle,
    resolving,
    awaiting_path,
    routing,
    calling,
    backing_off,
    accepting,
    connected
  };

  struct Connection {
    Link* link = nullptr;
    ConnectionId id;
    Stage stage = Stage::idle;
    bool mirror = false;  // the accepting end of a link to ourselves
    bool wanted = false;
    bool cached_route = false;
    bool distrusts_cache = false;  // A cached route has failed once.
    uint8_t attempt = 0;           // ours when calling, the peer's when accepting
    paths::Time first_dialled;
    paths::Time deadline;
  };

  void order(std::function<void()> command);
  void run();
  void run_orders();
  void serve_connection_events();
  void serve_device_events();
  void review_waiting();

  Connection& connection_of(Link& link, bool mirror = false);
  void enter(Connection& connection, Stage stage, paths::Duration limit = {});
  void abandon(Connection& connection);
  template <class Step>
  void attempt(Connection& connection, Step step);

  void resolve(Connection& connection);
  paths::PathKey path_key(const Connection& connection) const;
  void find_route(Connection& connection);
  void route_without_cache(Connection& connection);
  void call(Connection& connection);
  void on_request(ConnectionId id, const rdma_conn_param& offer, const Hello& hello);
  void on_event(Connection& connection, rdma_cm_event_type type, int status, const Reply& reply);
  void on_established(Connection& connection);
  void on_setback(Connection& connection, const std::string& reason, bool may_pass);
  void prepare_queue_pair(Connection& connection);
  rdma_conn_param parameters(const void* private_data, size_t bytes) const;

  const Port& port_;
  const ConnectorSettings settings_;
  LinkOwner& owner_;
  Address address_;
  uint8_t reads_in_flight_;
  EventChannel channel_;
  ConnectionId listener_;
  FileDescriptor doorbell_;

  std::mutex orders_mutex_;
  std::vector<std::function<void()>> orders_;

  // The thread's own.
  bool stopping_ = false;
  paths::Client paths_;
  std::minstd_rand jitter_;
  std::map<std::pair<Link*, bool>, Connection> connections_;
  std::set<Connection*> waiting_;  // those with a deadline, or waiting for the path cache
  std::thread thread_;

 public:
  // With the maps' nodes, which hold four pointers each.
  static constexpr size_t kBytesPerConnection = sizeof(Connection) + 128;
};

}  // namespace sm_ll::openib
