#include "mca/patches/truncated_put.hpp"

#include <cstring>
#include <memory>
#include <utility>

#include "mca/compat/messages.hpp"
#include "mca/compat/ob1.hpp"

namespace sm_ll::mca {
namespace {

mca_btl_base_module_send_fn_t stock_send = nullptr;

// Stands in the transfer's address until the put is done.
struct Detour {
  std::unique_ptr<std::byte[]> spare;
  void* address;
  decltype(Ob1Transfer::on_put_done) on_put_done;
};

std::unique_ptr<Detour> end_detour(Ob1Transfer& transfer) {
  std::unique_ptr<Detour> detour(static_cast<Detour*>(transfer.local_address));
  transfer.local_address = detour->address;
  transfer.on_put_done = detour->on_put_done;
  return detour;
}

void copy_what_fits(Ob1Transfer* transfer, int64_t bytes) {
  const std::unique_ptr<Detour> detour = end_detour(*transfer);
  if (const size_t fitting = transfer->bytes_that_fit(); bytes > 0 && fitting > 0)
    std::memcpy(detour->address, detour->spare.get(), fitting);
  transfer->on_put_done(transfer, bytes);
}

void begin_detour(Ob1PutRequest& put) {
  Ob1Transfer& transfer = *put.transfer;
  auto* detour =
      new Detour{std::make_unique_for_overwrite<std::byte[]>(put.length), put.address, transfer.on_put_done};
  put.address = detour->spare.get();
  transfer.local_address = detour;
  transfer.on_put_done = copy_what_fits;
}

bool overruns(const Ob1PutRequest& put) {
  const Ob1Transfer& transfer = *put.transfer;
  return transfer.length == put.length && transfer.local_address == put.address &&
         transfer.request == put.receive_request && transfer.bytes_that_fit() < put.length;
}

int send(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* to, mca_btl_base_descriptor_t* descriptor,
         mca_btl_base_tag_t tag) {
  auto* put = static_cast<Ob1PutRequest*>(descriptor->des_segments->seg_addr.pval);
  if (tag != Ob1PutRequest::kTag || descriptor->des_segments->seg_len != sizeof(*put) || !overruns(*put))
    return stock_send(module, to, descriptor, tag);
  Ob1Transfer& transfer = *put->transfer;
  guarded([&] { begin_detour(*put); });
  const int status = stock_send(module, to, descriptor, tag);
  if (status < 0) end_detour(transfer);
  return status;
}

}  // namespace

void guard_truncated_puts() {
  mca_btl_base_selected_module_t* item = nullptr;
  OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
    if (item->btl_component->btl_version.mca_component_name != std::string_view("tcp")) continue;
    if (item->btl_module->btl_send != send) stock_send = std::exchange(item->btl_module->btl_send, send);
  }
}

}  // namespace sm_ll::mca
