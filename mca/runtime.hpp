// The process's one end of the node, which the BTL starts and the lane and the collectives share.
#pragma once

#include <unordered_map>

#include "channel/board.hpp"
#include "channel/bulk.hpp"
#include "channel/waiter.hpp"
#include "mca/open_mpi.hpp"

namespace sm_ll::mca {

// Outlives the runtime, since tools read it before MPI_Init and after MPI_Finalize.
extern Counters counters;

enum class Part { lane, collectives };

// Each of the other two components leaves a function that says whether it wants to run, so that nobody
// reads its parameters in a job without the BTL. They may be opened before or after the BTL starts.
void make_wish(Part part, bool (*is_wanted)());

class Runtime final : private Outside {
 public:
  // Publishes this rank's card under the component's name.
  Runtime(const mca_base_component_t& component, NodeSettings settings, bool allows_single_copy,
          bool has_threads);
  ~Runtime();

  // Null unless the BTL is in use.
  static Runtime* get() { return instance_; }

  // Call when a wish has been made. Open MPI exchanges the cards only after it has opened all components.
  void publish_card();

  // From the first add_procs, which names all of the job's ranks on the node.
  void join(std::span<opal_proc_t*> processes);

  // Null if the channel does not reach it. The caller does not hold the lock.
  Peer* reach(const opal_proc_t& process);
  // Null unless it shares this job's segment.
  Peer* member(opal_process_name_t name);
  std::optional<Card> card_of(const opal_proc_t& process) const;

  // Call from progress. A session may bring threads into a running process, but must make progress to get
  // its first communicator.
  void notice_threads() {
    if (OMPI_MAJOR_VERSION >= 5 && opal_using_threads() && !node.lock().is_enabled()) admit_threads();
  }

  // Whether the wait loop, which yields by itself, called opal_progress. Among threads it is only a hint.
  bool is_progressing_for_waiter() const { return is_for_waiter_.load(std::memory_order_relaxed); }

  bool all_members(bool Card::*property);
  bool has_other_transports() const override { return has_other_transports_.load(std::memory_order_relaxed); }

  Node node;
  Bulk bulk{node};
  Waiter waiter{node, *this};
  std::optional<Board> board;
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
  std::unordered_map<opal_vpid_t, Peer*> members_;
  std::atomic<bool> has_other_transports_ = false;
  std::atomic<bool> is_for_waiter_ = false;
};

}  // namespace sm_ll::mca
