#include "mca/patches/ob1_cancel.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <shared_mutex>
#include <utility>

#include "mca/compat/instance.hpp"
#include "mca/compat/ob1.hpp"
#include "mca/compat/request.hpp"
#include "ompi/mca/bml/base/base.h"

namespace sm_ll::mca {
namespace {

std::shared_mutex matching;  // Shared by matches, and exclusive to a cancel.
enum class Hold : uint8_t { none, shared, exclusive };
thread_local Hold own_hold = Hold::none;

mca_bml_base_module_register_fn_t stock_register = nullptr;
std::array<mca_btl_base_module_recv_cb_fn_t, kOb1TagsThatMatch.size()> ob1_matches{};
mca_pml_base_module_irecv_fn_t ob1_irecv = nullptr;
mca_pml_base_module_irecv_init_fn_t ob1_irecv_init = nullptr;
std::atomic<ompi_request_cancel_fn_t> ob1_cancel = nullptr;

void change_hold(Hold wanted) {
  if (own_hold == Hold::shared) matching.unlock_shared();
  if (own_hold == Hold::exclusive) matching.unlock();
  if (wanted == Hold::shared) matching.lock_shared();
  if (wanted == Hold::exclusive) matching.lock();
  own_hold = wanted;
}

// A completion's callback may cancel or make progress. Its own match is marked by then.
template <class Call>
void with_matching(Hold hold, Call&& call) {
  if (!opal_using_threads() || own_hold >= hold) return call();
  const Hold before = own_hold;
  change_hold(hold);
  call();
  change_hold(before);
}

template <size_t kIndex, class... Arguments>
void match_between_cancels(Arguments... arguments) {
  with_matching(Hold::shared, [&] { ob1_matches[kIndex](arguments...); });
}

int register_callback(mca_btl_base_tag_t tag, mca_btl_base_module_recv_cb_fn_t callback, void* data) {
  static constexpr decltype(ob1_matches) kGuarded{match_between_cancels<0>, match_between_cancels<1>,
                                                  match_between_cancels<2>, match_between_cancels<3>};
  const auto index =
      static_cast<size_t>(std::ranges::find(kOb1TagsThatMatch, tag) - kOb1TagsThatMatch.begin());
  if (index < kGuarded.size()) ob1_matches[index] = std::exchange(callback, kGuarded[index]);
  return stock_register(tag, callback, data);
}

int cancel_between_matches(ompi_request_t* request, int flag) {
  int error = OMPI_SUCCESS;
  with_matching(Hold::exclusive, [&] { error = ob1_cancel.load(std::memory_order_relaxed)(request, flag); });
  return error;
}

template <auto& kStock>
int make_receive(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                 ompi_communicator_t* communicator, ompi_request_t** handle) {
  const int error = kStock(buffer, count, type, rank, tag, communicator, handle);
  if (error == OMPI_SUCCESS) wrap_cancel(**handle, cancel_between_matches, ob1_cancel);
  return error;
}

}  // namespace

void mend_ob1_cancel() {
  if (selected_pml() != "ob1" || !(kSessionsMayBringThreads || has_threads())) return;
  if (mca_bml.bml_register != register_callback)
    stock_register = std::exchange(mca_bml.bml_register, register_callback);
  ob1_irecv = std::exchange(mca_pml.pml_irecv, make_receive<ob1_irecv>);
  ob1_irecv_init = std::exchange(mca_pml.pml_irecv_init, make_receive<ob1_irecv_init>);
}

}  // namespace sm_ll::mca
