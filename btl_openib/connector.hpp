// Makes, accepts and ends connections through rdma_cm, within a limit on queue pairs. It knows neither
// threads nor clocks: connector_thread.hpp gives it both.
//
//   queued -> resolving -> [awaiting_path] -> routing -> calling -> connected
//   parked -> accepting -> connected
//
// A queued call of ours and a parked one of a peer wait for room. Any setback leads through backing_off to
// queued, if the link is still needed.
#pragma once

#include <boost/intrusive/list.hpp>
#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include "btl_openib/handshake.hpp"
#include "btl_openib/limits.hpp"
#include "btl_openib/port_choice.hpp"
#include "btl_openib/route.hpp"
#include "btl_openib/verbs.hpp"
#include "paths/client.hpp"
#include "paths/posix.hpp"

namespace sm_ll::openib {

struct ConnectorSettings {
  RankName self;
  std::string host;
  std::string paths_directory;
  uint8_t ack_timeout = 0;  // 4.096 us x 2^this
  size_t max_queue_pairs = kMinQueuePairs;
  paths::Duration patience{};  // with a peer that gives no sign of life
  RouteWishes route;
  bool verbose = false;
};

// Whoever uses the connections.
class LinkOwner {
 public:
  struct Closings {
    std::vector<LinkEnd*> finished;  // Nothing more will cross them.
    size_t under_way = 0;
    size_t stuck = 0;  // of those: their peers have stopped receiving
  };

  virtual LinkEnd& link_from(RankName caller, std::string_view host, Lane lane) = 0;
  virtual bool is_needed(LinkEnd& link) = 0;
  virtual int attach(LinkEnd& link, rdma_cm_id& id) = 0;  // Creates the queue pair, or returns an errno.
  virtual void established(LinkEnd& link, ibv_qp& queue_pair, std::string_view route_origin) = 0;
  virtual void hang_up(LinkEnd& link) = 0;  // Errors on its queue pair are expected from now on.
  virtual void detach(LinkEnd& link, rdma_cm_id& id) = 0;  // Destroys the queue pair.
  virtual void failed(LinkEnd& link, const std::string& reason) = 0;

  // Moves the closing links on, and sees to it that at least that many are closing.
  virtual Closings review_closings(size_t wanted) = 0;

 protected:
  ~LinkOwner() = default;
};

class Connector {
 public:
  Connector(const Port& port, ConnectorSettings settings, LinkOwner& owner);

  // The rest needs this to have succeeded.
  [[nodiscard]] Obstacle listen();
  const Listener& listener() const { return listener_; }

  void dial(LinkEnd& link);

  // Does all that is due. True if something is left that waits for time to pass.
  bool serve(paths::Time now);

  // Call serve() when one of these is readable. Fetch them anew for each poll.
  int event_descriptor() const { return channel_->fd; }
  int cache_descriptor() const { return outgoing_.empty() ? -1 : paths_.descriptor(); }

 private:
  enum class Stage : uint8_t {
    queued,
    resolving,
    awaiting_path,
    routing,
    calling,
    backing_off,
    parked,
    accepting,
    connected
  };

  using Hook = boost::intrusive::list_base_hook<>;

  // What lasts for one try.
  struct Attempt {
    std::optional<paths::PathRecord> cached_route;
    std::optional<paths::PathRecord> amended_route;
    bool doubts_route = false;
    uint8_t initiator_depth = 0;  // what a caller offers
    uint8_t responder_resources = 0;
  };

  struct Connection : Hook {
    LinkEnd* link = nullptr;
    ConnectionId id;
    Stage stage = Stage::queued;
    uint8_t failures = 0;
    uint8_t listener_misses = 0;
    uint64_t turn = 0;  // in the order of entering a stage
    paths::Time since;  // of this stage
    paths::Time retry_at;
    std::optional<paths::Time> silent_since;
    Attempt attempt;
  };

  using List = boost::intrusive::list<Connection>;

  struct Setback {
    std::string reason;
    enum class Kind : uint8_t { passing, no_path, no_listener } kind = Kind::passing;
  };

  List& list_of(Stage stage);
  Connection& add(LinkEnd& link);
  void enter(Connection& connection, Stage stage);
  void release(Connection& connection);
  void forget(Connection& connection);

  size_t max_outgoing() const;
  void admit();
  size_t shortfall() const;
  bool create_queue_pair(Connection& connection);
  void disconnect(Connection& connection, bool awaits_reply);

  void resolve(Connection& connection);
  void find_route(Connection& connection);
  void set_route(Connection& connection, const paths::PathRecord& record);
  paths::Lookup look_up(const Connection& connection);
  void on_route(Connection& connection);
  void review(Connection& connection);
  void review_route(Connection& connection);
  void accept(Connection& connection);
  rdma_conn_param parameters(const void* private_data, size_t bytes) const;

  void serve_events();
  void on_request(ConnectionId id, const rdma_conn_param& offer, const Hello& hello);
  void on_event(Connection& connection, rdma_cm_event_type type, int status, const Reply& reply);
  void on_rejection(Connection& connection, int reason, bool answered);
  void on_established(Connection& connection);
  void on_setback(Connection& connection, const Setback& setback);
  void give_up(Connection& connection, const std::string& reason);

  const Port& port_;
  const ConnectorSettings settings_;
  LinkOwner& owner_;
  const uint8_t reads_in_flight_;
  EventChannel channel_;
  ConnectionId listening_id_;
  Listener listener_{};
  paths::Client paths_;
  std::minstd_rand jitter_;

  paths::Time now_;
  uint64_t turns_ = 0;
  size_t limit_;
  size_t stuck_ = 0;
  paths::Time last_shortage_;
  std::optional<paths::Time> starved_since_;                     // No queue pair could be made since.
  std::map<paths::PathKey, paths::Time> misses_;                 // The cache tells of each only once.
  std::unordered_map<rdma_cm_id*, ConnectionId> disconnecting_;  // The kernel repeats their last message.

  std::unordered_map<LinkEnd*, Connection> connections_;
  List queued_;
  List parked_;
  List backing_off_;
  List outgoing_;  // These two count against the limit.
  List open_;
};

}  // namespace sm_ll::openib
