// Hundreds of ranks in one thread. They run the shipped algorithms on the shipped collective buffers; only
// the PML is made up. It is strict: a message above the eager limit completes only once it has been received.
#pragma once

#include <functional>
#include <random>
#include <set>

#include "coll_sm/algorithms.hpp"

namespace sm_ll::coll::test {

struct Machine {
  std::vector<int> node_of;  // By rank.
  bool is_oversubscribed = false;
  size_t area_bytes = size_t{96} << 10;

  // Ranks go to the nodes in blocks, or in turn. Within a node they alternate between two sockets of 8
  // caches.
  static Machine of(int ranks, int nodes = 1, bool in_turn = false);
  int ranks() const { return static_cast<int>(node_of.size()); }
};

struct Work {
  size_t rounds = 0;  // In each, the ranks that were ready at its start get a turn.
  size_t slots_read = 0;
  size_t max_readers_of_a_slot = 0;
  size_t slots_read_across_sockets = 0;
  size_t messages = 0;
  size_t message_bytes = 0;
  size_t max_remote_peers = 0;  // Of one rank.
};

class Simulation {
 public:
  explicit Simulation(const Machine& machine);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  // Runs a call on every rank, in a random order, and returns each one's error. Throws if they hang, or leave
  // a message or a slot unread.
  std::vector<int> run(Algorithm algorithm, const std::vector<Call>& calls);
  // The same in lock-step.
  Work count(Algorithm algorithm, const std::vector<Call>& calls);

  int ranks() const { return static_cast<int>(ranks_.size()); }
  const CollectivePlan& plan() const;

  struct Rank;

 private:
  void run_rounds(Algorithm algorithm, const std::vector<Call>& calls, bool in_lock_step);
  void note_acks(Rank& reader);

  std::vector<std::unique_ptr<Rank>> ranks_;
  std::vector<Domains> places_;
  std::mt19937 random_{1};
  Work work_;
};

}  // namespace sm_ll::coll::test
