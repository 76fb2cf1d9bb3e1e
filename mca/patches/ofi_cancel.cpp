#include "mca/patches/ofi_cancel.hpp"

#include "mca/compat/mtl.hpp"

namespace sm_ll::mca {
namespace {

mca_mtl_base_module_cancel_fn_t stock_cancel = nullptr;

// How cm's requests begin. Its header is not installed.
struct CmRequest {
  enum class Kind : int { heavy_send, thin_send, heavy_receive, thin_receive };

  ompi_request_t base;
  int32_t is_done_with;
  int32_t is_freed;
  Kind kind;
};

int cancel(mca_mtl_base_module_t* mtl, mca_mtl_request_t* request, int flag) {
  const CmRequest::Kind kind = reinterpret_cast<const CmRequest*>(request->ompi_req)->kind;
  const bool is_send = kind == CmRequest::Kind::heavy_send || kind == CmRequest::Kind::thin_send;
  return is_send ? OMPI_SUCCESS : stock_cancel(mtl, request, flag);
}

}  // namespace

void mend_ofi_cancel() {
  if (OMPI_MAJOR_VERSION < 5) replace_in_ofi(&mca_mtl_base_module_t::mtl_cancel, cancel, stock_cancel);
}

}  // namespace sm_ll::mca
