#include "mca/patches/integer_operations.hpp"

#include <utility>

#include "ompi/mca/op/op.h"

extern "C" int ompi_op_ddt_map[];

namespace sm_ll::mca {
namespace {

// ompi_op_t, whose header needs one that is not installed.
struct PredefinedOperation {
  opal_object_t super;
  char name[MPI_MAX_OBJECT_NAME];
  int kind;
  uint32_t flags;
  int fortran_index;
  ompi_op_base_op_fns_t in_place;
  ompi_op_base_op_3buff_fns_t apart;
};

Combine (*our_loop_for)(const ompi_op_t*, const ompi_datatype_t*) = nullptr;

template <ompi_predefined_op_t* kOperation>
struct MendedOperation {
  static void install() {
    auto& operation = *reinterpret_cast<PredefinedOperation*>(kOperation);
    for (size_t index = 0; index < OMPI_OP_BASE_TYPE_MAX; ++index) {
      replace(operation.in_place.fns[index], stock_in_place[index], in_place);
      replace(operation.apart.fns[index], stock_apart[index], apart);
    }
  }

 private:
  // An earlier session's may still be there.
  template <class Function>
  static void replace(Function& entry, Function& stock, Function ours) {
    if (entry != nullptr && entry != ours) stock = std::exchange(entry, ours);
  }

  // Returns -1 if it is done, else the index of Open MPI's function.
  static int try_ours(void* result, const void* left, const void* right, int count, ompi_datatype_t* type) {
    if (ompi_datatype_is_predefined(type) == 0)
      type = ompi_datatype_get_single_predefined_type_from_args(type);
    const Combine loop = our_loop_for(reinterpret_cast<ompi_op_t*>(kOperation), type);
    if (loop == nullptr) return ompi_op_ddt_map[type->id];
    loop(static_cast<std::byte*>(result), static_cast<const std::byte*>(left),
         static_cast<const std::byte*>(right), static_cast<size_t>(count) * type->super.size);
    return -1;
  }

  static void in_place(const void* in, void* in_out, int* count, ompi_datatype_t** type,
                       ompi_op_base_module_t* module) {
    const int index = try_ours(in_out, in, in_out, *count, *type);
    if (index >= 0) stock_in_place[index](in, in_out, count, type, module);
  }

  static void apart(const void* left, const void* right, void* result, int* count, ompi_datatype_t** type,
                    ompi_op_base_module_t* module) {
    const int index = try_ours(result, left, right, *count, *type);
    if (index >= 0) stock_apart[index](left, right, result, count, type, module);
  }

  static inline ompi_op_base_handler_fn_t stock_in_place[OMPI_OP_BASE_TYPE_MAX];
  static inline ompi_op_base_3buff_handler_fn_t stock_apart[OMPI_OP_BASE_TYPE_MAX];
};

}  // namespace

void mend_integer_operations(Combine (*loop_for)(const ompi_op_t*, const ompi_datatype_t*)) {
  our_loop_for = loop_for;
  MendedOperation<&ompi_mpi_op_sum>::install();
  MendedOperation<&ompi_mpi_op_min>::install();
  MendedOperation<&ompi_mpi_op_max>::install();
}

}  // namespace sm_ll::mca
