// The process's one end of the node, which the BTL, the lane and the collectives share. It runs under any
// PML.
#pragma once

#include <unordered_map>

#include "channel/progress/waiter.hpp"
#include "channel/rendezvous/rendezvous.hpp"
#include "mca/runtime/informant.hpp"
#include "mca/runtime/settings.hpp"

namespace sm_ll::mca {

// Outlives the runtime, since tools read it before MPI_Init and after MPI_Finalize.
extern Counters counters;

enum class Part { lane, collectives };

// The other two components say here, when they are opened, whether they want to run. In a job without the
// runtime nobody asks, and so nobody reads their parameters.
void make_wish(Part part, bool (*is_wanted)());

class Runtime final : private Outside {
 public:
  // Publishes this rank's record. Open MPI exchanges the records after it has opened all components.
  static void start(bool has_btl);
  static void end();

  // Null unless our BTL was opened, or the user named our PML.
  static Runtime* get() { return instance_; }

  void wish(Part part, bool is_wanted);

  // Call once a PML has been selected.
  void join_at_first_add_procs();
  // From the PML's first add_procs, which names all of the job's ranks on the node.
  void join(std::span<opal_proc_t*> processes);

  // Null if the BTL does not reach it. The caller does not hold the lock.
  Endpoint* reach(const opal_proc_t& process);
  // Null unless it shares this job's segment.
  Endpoint* local_endpoint(opal_process_name_t name);
  std::optional<ModexRecord> record_of(opal_process_name_t name);
  // The job's ranks on this node, with or without sm_ll.
  std::span<const opal_process_name_t> names_on_node() const { return names_on_node_; }

  // Our part of opal_progress.
  int progress_node();

  bool has_other_transports() const override { return has_other_transports_.load(std::memory_order_relaxed); }
  void note_other_transports() { has_other_transports_.store(true, std::memory_order_relaxed); }

  const Settings settings;
  Node node;
  Rendezvous rendezvous{node};
  Waiter waiter{node, *this};
  std::optional<Informant> informant;  // Once it has joined.
  std::shared_ptr<void> collectives;   // What coll_sm keeps for all communicators. It ends with the runtime.
  std::optional<bool> world_has_collectives;
  std::atomic<bool> has_declined_collectives = false;
  bool has_lane = false;
  // The lane's.
  void (*on_join)() = nullptr;
  int (*progress_lane)() = nullptr;

 private:
  explicit Runtime(bool has_btl);
  ~Runtime();

  ModexRecord published_record() const;
  void send_backlog();
  void progress() override;
  bool progress_and_report() override;

  static Runtime* instance_;
  bool joins_under_any_pml_ = false;
  std::vector<opal_process_name_t> names_on_node_;
  std::unordered_map<opal_vpid_t, Endpoint*> members_;
  std::atomic<bool> has_other_transports_ = false;
  // Whether the wait loop, which yields by itself, called opal_progress. Among threads it is only a hint.
  std::atomic<bool> is_for_waiter_ = false;
};

}  // namespace sm_ll::mca
