// The collectives that we leave to Open MPI's algorithms, with a bound on how far a rank runs ahead.
#include "coll_sm/blocks.hpp"
#include "coll_sm/module.hpp"

namespace sm_ll::coll {
namespace {

// Every coll function ends in the communicator and the module.
template <auto kFunction, auto kItsModule, class... Arguments>
int pass_on(const Table& table, Arguments... arguments) {
  std::tuple all(arguments...);
  std::get<mca_coll_base_module_t*>(all) = table.*kItsModule;
  return std::apply(table.*kFunction, all);
}

template <auto kFunction, auto kItsModule, class... Arguments>
int paced(Arguments... arguments) {
  const std::tuple all(arguments...);
  return run(std::get<mca_coll_base_module_t*>(all),
             [&](Module& module) { return pass_on<kFunction, kItsModule>(module.paced(), arguments...); });
}

// The positions of the count that matters at the root and in the other group. Its datatype follows it.
struct CountAt {
  size_t root;
  size_t others;
};

// One side may skip an empty call before it reaches us, so empty calls do not count.
template <auto kFunction, auto kItsModule, CountAt kCountAt, class... Arguments>
int paced_by_root(Arguments... arguments) {
  const std::tuple all(arguments...);
  const int root = std::get<sizeof...(Arguments) - 3>(all);
  const auto has_data = [&]<size_t kAt>() {
    return std::get<kAt>(all) != 0 && std::get<kAt + 1>(all)->super.size != 0;
  };
  return run(std::get<mca_coll_base_module_t*>(all), [&](Module& module) {
    if (root != MPI_PROC_NULL && (root == MPI_ROOT ? has_data.template operator()<kCountAt.root>()
                                                   : has_data.template operator()<kCountAt.others>())) {
      module.pace_root(root);
    }
    return pass_on<kFunction, kItsModule>(module.previous(), arguments...);
  });
}

// Open MPI picks its algorithm by the size of the send type, on which ranks may differ, unless it is in
// place.
int allgatherv_in_place(const void* source, int source_count, ompi_datatype_t* source_type, void* target,
                        const int* counts, const int* offsets, ompi_datatype_t* type,
                        ompi_communicator_t* communicator, mca_coll_base_module_t* base) {
  return run(base, [&](Module& module) -> int {
    if (source != MPI_IN_PLACE) {
      const int rank = ompi_comm_rank(communicator);
      const mca::TypedBuffer own = typed(source, source_count, source_type);
      const mca::TypedBuffer place =
          typed(typed(target, 1, type).block(offsets[rank]).base, counts[rank], type);
      if (own.bytes() > place.bytes()) return MPI_ERR_TRUNCATE;
      mca::copy(place, own);
    }
    const Table& table = module.paced();
    return table.coll_allgatherv(MPI_IN_PLACE, 0, type, target, counts, offsets, type, communicator,
                                 table.coll_allgatherv_module);
  });
}

}  // namespace

void install_paced(mca_coll_base_module_t& table, bool is_intercommunicator) {
  table.coll_gatherv = paced<&Table::coll_gatherv, &Table::coll_gatherv_module>;
  table.coll_scatterv = paced<&Table::coll_scatterv, &Table::coll_scatterv_module>;
  table.coll_alltoallv = paced<&Table::coll_alltoallv, &Table::coll_alltoallv_module>;
  table.coll_alltoallw = paced<&Table::coll_alltoallw, &Table::coll_alltoallw_module>;
  table.coll_reduce_scatter = paced<&Table::coll_reduce_scatter, &Table::coll_reduce_scatter_module>;
  if (is_intercommunicator) {
    table.coll_allgatherv = paced<&Table::coll_allgatherv, &Table::coll_allgatherv_module>;
    table.coll_bcast = paced_by_root<&Table::coll_bcast, &Table::coll_bcast_module, CountAt{1, 1}>;
    table.coll_reduce = paced_by_root<&Table::coll_reduce, &Table::coll_reduce_module, CountAt{2, 2}>;
    table.coll_gather = paced_by_root<&Table::coll_gather, &Table::coll_gather_module, CountAt{4, 1}>;
    table.coll_scatter = paced_by_root<&Table::coll_scatter, &Table::coll_scatter_module, CountAt{1, 4}>;
  } else {
    table.coll_allgatherv = allgatherv_in_place;
    table.coll_scan = paced<&Table::coll_scan, &Table::coll_scan_module>;
    table.coll_exscan = paced<&Table::coll_exscan, &Table::coll_exscan_module>;
  }
}

}  // namespace sm_ll::coll
