// A rank's peers and the life of their links, as the application and the connector's thread share them.
//
// A link closes in three steps, for which neither rank need be in MPI:
//   1. One end stops posting, waits until all that it has posted is acknowledged, and sends a request to
//   close.
//   2. The other end stops posting, waits likewise, and disconnects.
//   3. Each end empties its completion queue, and only then destroys its queue pair.
// What waits meanwhile stays in its channel's backlog, and dials again. So nothing is lost or reordered, and
// a disconnect without a request means that the peer has died.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <unordered_map>

#include "btl_openib/asymmetric_mutex.hpp"
#include "btl_openib/connector_thread.hpp"
#include "btl_openib/queues.hpp"
#include "btl_openib/registrar.hpp"

namespace sm_ll::openib {

class LinkTable final : private LinkOwner {
 public:
  LinkTable(const Port& port, Registrar& registrar, size_t buffer_bytes);

  [[nodiscard]] Obstacle start(ibv_pd* domain, const ConnectorSettings& settings);
  const Listener& listener() const { return connector_->listener(); }
  AsymmetricMutex& mutex() { return mutex_; }

  // False until the queues are made. Acquire: pairs with the release in make_queues().
  bool is_in_use() const { return in_use_.load(std::memory_order_acquire); }

  // The rest needs the mutex.
  Endpoint& endpoint(RankName name, std::string_view host);
  Queues& queues() { return queues_ ? *queues_ : make_queues(); }

  // Takes some completions: messages go to the queues' arrivals, finished work to the sender's list.
  int poll();

  // From now on a lost peer is no error. Returns the channels that still have work to post.
  std::vector<const Channel*> begin_finalize();

  // Asks all peers to close. True once each knows, so that none takes our end for a crash.
  bool close_all();

 private:
  using HelperLock = AsymmetricMutex::HelperLock;

  LinkEnd& link_from(RankName caller, std::string_view host, Lane lane) override;
  bool is_needed(LinkEnd& end) override;
  int attach(LinkEnd& end, rdma_cm_id& id) override;
  void established(LinkEnd& end, ibv_qp& queue_pair, std::string_view route_origin) override;
  void hang_up(LinkEnd& end) override;
  void detach(LinkEnd& end, rdma_cm_id& id) override;
  void failed(LinkEnd& end, const std::string& reason) override;
  Closings review_closings(size_t wanted) override;

  Queues& make_queues();
  void poll_all();
  void on_receive(const ibv_wc& completion);
  void on_error(const ibv_wc& completion);
  void begin_closing(Link& link);
  bool advance_closing(Link& link);
  void close_least_used(size_t count, paths::Time now);
  void lose(Link& link, const std::string& reason);

  const Port& port_;
  Registrar& registrar_;
  const size_t buffer_bytes_;
  ibv_pd* domain_ = nullptr;  // These four are constant once started.
  RankName self_{};
  bool verbose_ = false;
  CompletionChannel events_;

  AsymmetricMutex mutex_;
  std::map<RankName, Endpoint> peers_;
  std::optional<Endpoint> mirror_;  // has the accepting ends of our connections to ourselves
  std::optional<Queues> queues_;    // made on first use, so that a job on one node pins nothing
  std::atomic<bool> in_use_ = false;
  std::unordered_map<uint32_t, Link*> links_by_queue_pair_;
  std::vector<Link*> closing_;
  bool finalizing_ = false;

  std::optional<ConnectorThread> connector_;  // last: it uses all of the above
};

}  // namespace sm_ll::openib
