#include "mca/patches/ofi_matched_receive.hpp"

#include <algorithm>
#include <memory>

#include "mca/compat/messages.hpp"
#include "mca/compat/mtl.hpp"

namespace sm_ll::mca {
namespace {

mca_mtl_base_module_imrecv_fn_t stock_imrecv = nullptr;

// Stands in for cm's request. For a matched receive, ofi keeps its own state with the message.
struct PackedReceive : mca_mtl_request_t {
  PackedReceive(mca_mtl_request_t& its_request, opal_convertor_t& its_unpacker, size_t bytes)
      : mca_mtl_request_t{its_request.ompi_req, on_received},
        request(its_request),
        unpacker(its_unpacker),
        room(bytes),
        data(std::make_unique_for_overwrite<std::byte[]>(bytes)) {
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &MPI_BYTE->super, bytes, data.get(), 0,
                                             &convertor);
  }
  PackedReceive(const PackedReceive&) = delete;
  PackedReceive& operator=(const PackedReceive&) = delete;
  ~PackedReceive() { OBJ_DESTRUCT(&convertor); }

  static void on_received(mca_mtl_request_t* base) {
    const std::unique_ptr<PackedReceive> self(static_cast<PackedReceive*>(base));
    const ompi_status_public_t& status = self->ompi_req->req_status;
    size_t bytes = std::min(status._ucount, self->room);
    iovec piece{self->data.get(), bytes};
    uint32_t pieces = 1;
    if (status.MPI_ERROR == MPI_SUCCESS && bytes != 0)
      opal_convertor_unpack(&self->unpacker, &piece, &pieces, &bytes);
    self->request.completion_callback(&self->request);
  }

  mca_mtl_request_t& request;
  opal_convertor_t& unpacker;
  size_t room;
  std::unique_ptr<std::byte[]> data;
  opal_convertor_t convertor{};
};

int imrecv(mca_mtl_base_module_t* mtl, opal_convertor_t* convertor, ompi_message_t** message,
           mca_mtl_request_t* request) {
  size_t room = 0;
  opal_convertor_get_packed_size(convertor, &room);
  if (room == 0 || opal_convertor_need_buffers(convertor) == 0)
    return stock_imrecv(mtl, convertor, message, request);
  auto* packed = guarded([&] { return new PackedReceive(*request, *convertor, room); });
  const int error = stock_imrecv(mtl, &packed->convertor, message, packed);
  if (error != OMPI_SUCCESS) delete packed;
  return error;
}

}  // namespace

void mend_ofi_matched_receives() { replace_in_ofi(&mca_mtl_base_module_t::mtl_imrecv, imrecv, stock_imrecv); }

}  // namespace sm_ll::mca
