#include "coll_sm/module.hpp"

namespace sm_ll::coll {
namespace {

constexpr uint64_t kCallsPerMeeting = 32;

// An Open MPI object with a C++ one attached.
struct Holder {
  mca_coll_base_module_t super;
  Module* module;
};

void destroy(Holder* holder) { delete holder->module; }

OBJ_CLASS_INSTANCE(Holder, mca_coll_base_module_t, nullptr, destroy);

}  // namespace

mca_coll_base_module_t* Module::create() {
  Holder* holder = OBJ_NEW(Holder);
  if (holder == nullptr) throw std::bad_alloc();
  holder->module = new Module(holder->super);
  holder->super.coll_module_enable = enable;
  return &holder->super;
}

Module& Module::of(mca_coll_base_module_t* base) { return *reinterpret_cast<Holder*>(base)->module; }

int Module::enable(mca_coll_base_module_t* base, ompi_communicator_t* communicator) {
  of(base).communicator_ = communicator;
  of(base).previous_ = *communicator->c_coll;
  return OMPI_SUCCESS;
}

const Table& Module::paced() {
  if (++paced_calls_ % kCallsPerMeeting == 0) {
    check(communicator_->c_coll->coll_barrier(communicator_, communicator_->c_coll->coll_barrier_module));
  }
  return unpaced();
}

// Open MPI passes the data between the root and rank 0 of the other group, and within that group by a
// collective of its own, which is bounded already.
void Module::pace_root(int root) {
  count_unlocked(mca::counters.message_collectives);
  const bool is_relay = root >= 0 && ompi_comm_rank(communicator_) == 0;
  if ((root != MPI_ROOT && !is_relay) || ++calls_by_root_[root] % kCallsPerMeeting != 0) return;
  Messages messages(*communicator_);
  messages.start_send({nullptr, 0, MPI_BYTE}, is_relay ? root : 0);
  messages.start_receive({nullptr, 0, MPI_BYTE}, is_relay ? root : 0);
  messages.finish();
}

}  // namespace sm_ll::coll
