// The coll module of one communicator.
#pragma once

#include "coll_sm/engine.hpp"
#include "coll_sm/neighbors.hpp"

namespace sm_ll::coll {

using Table = mca_coll_base_comm_coll_t;

// Its parts form in the first call that needs them, so creating a communicator costs little.
class Module {
 public:
  // Open MPI frees it, through its reference count.
  static mca_coll_base_module_t* create();
  static Module& of(mca_coll_base_module_t* base) { return *reinterpret_cast<Holder*>(base)->module; }

  int rank() const { return ompi_comm_rank(communicator_); }
  // Of an intercommunicator, the remote group's.
  int size() const { return ompi_group_size(communicator_->c_remote_group); }

  Team& blocking_team() {
    if (!blocking_) [[unlikely]]
      form(blocking_, CallMode::blocking);
    return *blocking_;
  }
  Queue& queue() {
    if (!queue_) [[unlikely]]
      form(queue_, CallMode::nonblocking);
    return *queue_;
  }
  const Neighbors& neighbors() { return neighbors_ ? *neighbors_ : neighbors_.emplace(communicator_); }

  // The functions that we replaced. Open MPI keeps their modules as long as ours.
  const Table& previous() const { return previous_; }

  // An Open MPI object with a C++ one attached.
  struct Holder {
    mca_coll_base_module_t super;
    Module* module;
  };

 private:
  static int enable(mca_coll_base_module_t* base, ompi_communicator_t* communicator);

  template <class Part>
  [[gnu::noinline]] void form(std::unique_ptr<Part>& part, CallMode mode) {
    Engine& engine = Engine::get();
    part = std::make_unique<Part>(communicator_, mode, engine.directory.roster_of(*communicator_),
                                  engine.buffer, engine.pacer);
  }

  ompi_communicator_t* communicator_ = nullptr;
  std::unique_ptr<Team> blocking_;
  std::unique_ptr<Queue> queue_;
  std::optional<Neighbors> neighbors_;
  Table previous_{};
};

// Each fills in a module's table.
void install_for_group(mca_coll_base_module_t& table);
void install_for_lone_rank(mca_coll_base_module_t& table);
void install_for_intercommunicator(mca_coll_base_module_t& table);

}  // namespace sm_ll::coll
