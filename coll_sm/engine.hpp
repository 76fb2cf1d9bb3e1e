// Runs a process's collectives: a blocking one in its caller, the others from progress.
#pragma once

#include "coll_sm/persistent_tags.hpp"
#include "coll_sm/request.hpp"
#include "coll_sm/roster.hpp"

namespace sm_ll::coll {

// A communicator's non-blocking calls. Whoever claims it runs them, without any lock.
struct Queue {
  template <class... Arguments>
  explicit Queue(Arguments&&... arguments) : team(std::forward<Arguments>(arguments)...) {}

  Team team;
  PersistentTags persistent_tags;
  std::vector<Request*> running;
  // Under the node's lock:
  std::vector<Request*> unstarted;  // They came while it was claimed.
  bool is_claimed = false;
  bool is_listed = false;
};

// Callers do not hold the node's lock.
class Engine {
 public:
  // It lasts as long as the runtime.
  static void ensure_started();
  static Engine& get() { return *instance_; }

  explicit Engine(mca::Runtime& runtime);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Returns MPI's error code.
  int run(Team& team, const Work& work);
  ompi_request_t* begin(Queue& queue, const Work& work);
  // Null if no tag is left.
  ompi_request_t* make_persistent(Queue& queue, const Work& work);

  void start(Request& request);
  void recycle(Request& request);

  Directory directory;
  CollectiveBuffer buffer;
  Pacer pacer;

 private:
  static int progress();
  Request& take_request();
  void give_back(Request& request);
  void review_scratch();
  int advance_queues();
  void release_claim(Queue& queue, Request* finished);

  static Engine* instance_;
  Lock& lock_;
  Waiter& waiter_;
  std::vector<Queue*> listed_;                   // Those with running calls.
  std::vector<std::unique_ptr<Request>> spare_;  // As many as the busiest moment needed.
  size_t calls_ended_ = 0;
};

}  // namespace sm_ll::coll
