#include "coll_sm/module.hpp"

namespace sm_ll::coll {
namespace {

using Holder = Module::Holder;

void destroy(Holder* holder) { delete holder->module; }

OBJ_CLASS_INSTANCE(Holder, mca_coll_base_module_t, nullptr, destroy);

}  // namespace

mca_coll_base_module_t* Module::create() {
  Engine::ensure_started();
  Holder* holder = OBJ_NEW(Holder);
  if (holder == nullptr) throw std::bad_alloc();
  holder->module = new Module;
  holder->super.coll_module_enable = enable;
  return &holder->super;
}

int Module::enable(mca_coll_base_module_t* base, ompi_communicator_t* communicator) {
  of(base).communicator_ = communicator;
  of(base).previous_ = *communicator->c_coll;
  return OMPI_SUCCESS;
}

}  // namespace sm_ll::coll
