// The coll module of one communicator.
#pragma once

#include "coll_sm/team.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::coll {

using Table = mca_coll_base_comm_coll_t;

class Module {
 public:
  // Open MPI frees it, through its reference count.
  static mca_coll_base_module_t* create();
  static Module& of(mca_coll_base_module_t* base);

  ompi_communicator_t* communicator() const { return communicator_; }

  // The team forms in the first collective that needs one, so creating a communicator costs nothing.
  Team& team() {
    if (!team_) [[unlikely]]
      team_.emplace(*communicator_, *base_);
    return *team_;
  }

  // The functions that we replaced. Open MPI keeps their modules as long as ours.
  const Table& previous() const { return previous_; }

  // The same, to run a call in which every rank waits for all others.
  const Table& unpaced() const {
    count_unlocked(mca::counters.message_collectives);
    return previous_;
  }

  // The same, for a call in which a rank may finish before the others begin. Every so often it first holds
  // the ranks together.
  const Table& paced();

  // For a rooted call on an intercommunicator, in which the root's neighbours take no part.
  void pace_root(int root);

  explicit Module(mca_coll_base_module_t& base) : base_(&base) {}

 private:
  static int enable(mca_coll_base_module_t* base, ompi_communicator_t* communicator);

  mca_coll_base_module_t* base_;
  ompi_communicator_t* communicator_ = nullptr;
  std::optional<Team> team_;
  uint64_t paced_calls_ = 0;
  std::unordered_map<int, uint64_t> calls_by_root_;
  Table previous_{};
};

// Runs the body of a collective, and turns what it throws into its result.
template <class Body>
[[gnu::always_inline]] inline int run(mca_coll_base_module_t* base, Body&& body) {
  return mca::guarded([&]() -> int {
    try {
      return body(Module::of(base));
    } catch (const MpiError& error) {
      return error.code;
    }
  });
}

// Each fills in its part of the module's table.
void install_reductions(mca_coll_base_module_t& table);
void install_movements(mca_coll_base_module_t& table);
void install_paced(mca_coll_base_module_t& table, bool is_intercommunicator);

}  // namespace sm_ll::coll
