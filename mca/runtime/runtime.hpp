// The process's one end of the node, which the BTL starts and the lane and the collectives share.
#pragma once

#include <unordered_map>

#include "channel/progress/waiter.hpp"
#include "channel/rendezvous/rendezvous.hpp"
#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Outlives the runtime, since tools read it before MPI_Init and after MPI_Finalize.
extern Counters counters;

enum class Part { lane, collectives };

// Each of the other two components leaves a function that says whether it wants to run, so that nobody
// reads its parameters in a job without the BTL. They may be opened before or after the BTL starts.
void make_wish(Part part, bool (*is_wanted)());

class Runtime final : private Outside {
 public:
  // Publishes this rank's record under the component's name.
  Runtime(const mca_base_component_t& component, NodeSettings settings, bool allows_cma, bool has_threads);
  ~Runtime();

  // Null unless the BTL is in use.
  static Runtime* get() { return instance_; }

  // Call when a wish has been made. Open MPI exchanges the records only after it has opened all components.
  void publish_record();

  // From the first add_procs, which names all of the job's ranks on the node.
  void join(std::span<opal_proc_t*> processes);

  // Null if the channel does not reach it. The caller does not hold the lock.
  Endpoint* reach(const opal_proc_t& process);
  // Null unless it shares this job's segment.
  Endpoint* local_endpoint(opal_process_name_t name);
  std::optional<ModexRecord> record_of(const opal_proc_t& process) const;

  // Call from progress. A session may bring threads into a running process, but must make progress to get
  // its first communicator.
  void notice_threads() {
    if (OMPI_MAJOR_VERSION >= 5 && opal_using_threads() && !node.lock().is_enabled()) admit_threads();
  }

  // Whether the wait loop, which yields by itself, called opal_progress. Among threads it is only a hint.
  bool is_progressing_for_waiter() const { return is_for_waiter_.load(std::memory_order_relaxed); }

  bool all_local_ranks(bool ModexRecord::*property);
  bool has_other_transports() const override { return has_other_transports_.load(std::memory_order_relaxed); }

  Node node;
  Rendezvous rendezvous{node};
  Waiter waiter{node, *this};
  std::shared_ptr<void> collectives;  // What coll_sm keeps for all communicators. It ends with the runtime.
  bool has_lane = false;
  // Sessions may start Open MPI again, with a new runtime: this takes out what still points to the old one.
  void (*on_end)() = nullptr;

 private:
  void send_backlog();
  void admit_threads();
  void progress() override;
  bool progress_and_report() override;

  static Runtime* instance_;
  const mca_base_component_t& component_;
  std::unordered_map<opal_vpid_t, Endpoint*> members_;
  std::atomic<bool> has_other_transports_ = false;
  std::atomic<bool> is_for_waiter_ = false;
};

}  // namespace sm_ll::mca
