// Open MPI's entry points on an intracommunicator. One function describes the work of each collective, and
// its blocking, non-blocking and persistent call follow from that.
#include <numeric>

#include "coll_sm/algorithms.hpp"
#include "coll_sm/internal_calls.hpp"
#include "coll_sm/module.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::coll {
namespace {

using Type = ompi_datatype_t*;

template <class Describe>
int begin(mca_coll_base_module_t* base, ompi_request_t** request, Describe&& describe) {
  *request = mca::guarded([&] {
    Module& module = Module::of(base);
    const Work work = describe(module);
    return work.algorithm == nullptr ? &ompi_request_empty : Engine::get().begin(module.queue(), work);
  });
  return MPI_SUCCESS;
}

template <auto kDescribe, class = decltype(kDescribe)>
struct EntryPoints;

template <auto kDescribe, class... Arguments>
struct EntryPoints<kDescribe, Work (*)(Module&, Arguments...)> {
  [[gnu::flatten]] static Work describe(Module& module, Arguments... arguments) {
    return kDescribe(module, arguments...);
  }

  static int blocking(Arguments... arguments, ompi_communicator_t* /*communicator*/,
                      mca_coll_base_module_t* base) {
    return mca::guarded([&]() -> int {
      Module& module = Module::of(base);
      const Work work = describe(module, arguments...);
      return work.algorithm == nullptr ? MPI_SUCCESS : Engine::get().run(module.blocking_team(), work);
    });
  }

  static int nonblocking(Arguments... arguments, ompi_communicator_t* /*communicator*/,
                         ompi_request_t** request, mca_coll_base_module_t* base) {
    return begin(base, request, [&](Module& module) { return describe(module, arguments...); });
  }

  static int persistent(Arguments... arguments, ompi_communicator_t* /*communicator*/, ompi_info_t* /*info*/,
                        ompi_request_t** request, mca_coll_base_module_t* base) {
    *request = mca::guarded([&] {
      Module& module = Module::of(base);
      return Engine::get().make_persistent(module.queue(), describe(module, arguments...));
    });
    if (*request != nullptr) return MPI_SUCCESS;
    *request = MPI_REQUEST_NULL;
    return OMPI_ERR_OUT_OF_RESOURCE;
  }
};

// The descriptions have no const structures: g++ would build those on the stack, and stall as it copies them.
Blocks equal(const void* base, int count, Type type) { return {{base, static_cast<size_t>(count), type}}; }

Blocks varying(const void* base, int blocks, const int* counts, const int* displacements, Type type) {
  return {{base, 0, type}, blocks, counts, displacements};
}

// Open MPI keeps an empty call from us on some ranks and not on others, so none may count it.
Algorithm unless_empty(Algorithm algorithm, const Blocks& blocks) {
  return blocks.first.bytes() != 0 ? algorithm : nullptr;
}

Work barrier_work(Module& /*module*/) { return {barrier, {}}; }

Work bcast_work(Module& /*module*/, void* base, int count, Type type, int root) {
  Blocks buffer = equal(base, count, type);
  return {unless_empty(bcast, buffer), {.send = buffer, .root = root}};
}

// `own` is this rank's block, and `all` matters only at the root.
Call collection(const Module& module, const Blocks& own, const Blocks& all, int root) {
  const bool has_all = root == module.rank() || root == kEveryRank;
  const bool is_in_place = has_all && own.first.base == MPI_IN_PLACE;
  return {.send = is_in_place ? Blocks{all.of(module.rank())} : own,
          .receive = has_all ? all : Blocks{},
          .root = root,
          .is_in_place = is_in_place};
}

Call with_varying_counts(Call call) {
  call.counts_vary = true;
  return call;
}

Call reversed(Call call) {
  std::swap(call.send, call.receive);
  return call;
}

Work gather_work(Module& module, const void* from, int from_count, Type from_type, void* to, int to_count,
                 Type to_type, int root) {
  Call call = collection(module, equal(from, from_count, from_type), equal(to, to_count, to_type), root);
  return {unless_empty(gather, call.send), call};
}

Work gatherv_work(Module& module, const void* from, int from_count, Type from_type, void* to,
                  const int* counts, const int* places, Type to_type, int root) {
  Blocks all = varying(to, module.size(), counts, places, to_type);
  return {gather, with_varying_counts(collection(module, equal(from, from_count, from_type), all, root))};
}

Work scatter_work(Module& module, const void* from, int from_count, Type from_type, void* to, int to_count,
                  Type to_type, int root) {
  Call call = collection(module, equal(to, to_count, to_type), equal(from, from_count, from_type), root);
  return {unless_empty(scatter, call.send), reversed(call)};
}

Work scatterv_work(Module& module, const void* from, const int* counts, const int* places, Type from_type,
                   void* to, int to_count, Type to_type, int root) {
  Blocks all = varying(from, module.size(), counts, places, from_type);
  return {scatter,
          reversed(with_varying_counts(collection(module, equal(to, to_count, to_type), all, root)))};
}

Work allgather_work(Module& module, const void* from, int from_count, Type from_type, void* to, int to_count,
                    Type to_type) {
  Call call =
      collection(module, equal(from, from_count, from_type), equal(to, to_count, to_type), kEveryRank);
  return {unless_empty(allgather, call.send), call};
}

Work allgatherv_work(Module& module, const void* from, int from_count, Type from_type, void* to,
                     const int* counts, const int* places, Type to_type) {
  Blocks all = varying(to, module.size(), counts, places, to_type);
  const bool is_empty = to_type->super.size == 0 || std::count(counts, counts + all.blocks, 0) == all.blocks;
  return {is_empty ? nullptr : allgather,
          with_varying_counts(collection(module, equal(from, from_count, from_type), all, kEveryRank))};
}

Call transposition(Blocks from, Blocks to) {
  const bool is_in_place = from.first.base == MPI_IN_PLACE;
  Call call{.send = from, .receive = to, .is_in_place = is_in_place, .counts_vary = to.counts != nullptr};
  if (is_in_place) call.send = to;
  return call;
}

Work alltoall_work(Module& /*module*/, const void* from, int from_count, Type from_type, void* to,
                   int to_count, Type to_type) {
  Call call = transposition(equal(from, from_count, from_type), equal(to, to_count, to_type));
  return {unless_empty(alltoall, call.receive), call};
}

Work alltoallv_work(Module& module, const void* from, const int* from_counts, const int* from_places,
                    Type from_type, void* to, const int* to_counts, const int* to_places, Type to_type) {
  return {alltoall, transposition(varying(from, module.size(), from_counts, from_places, from_type),
                                  varying(to, module.size(), to_counts, to_places, to_type))};
}

Work alltoallw_work(Module& module, const void* from, const int* from_counts, const int* from_places,
                    const Type* from_types, void* to, const int* to_counts, const int* to_places,
                    const Type* to_types) {
  return {alltoall,
          transposition({plain(from, 0), module.size(), from_counts, from_places, nullptr, from_types},
                        {plain(to, 0), module.size(), to_counts, to_places, nullptr, to_types})};
}

Work reduction(Algorithm algorithm, const void* from, size_t count, const Blocks& to, ompi_op_t* operation) {
  const bool is_in_place = from == MPI_IN_PLACE;
  Blocks own{{is_in_place ? to.first.base : from, count, to.first.type}};
  return {
      unless_empty(algorithm, own),
      {.send = own, .receive = to, .root = kEveryRank, .is_in_place = is_in_place, .operation = operation}};
}

template <Algorithm kAlgorithm>
Work unrooted_work(Module& /*module*/, const void* from, void* to, int count, Type type,
                   ompi_op_t* operation) {
  return reduction(kAlgorithm, from, static_cast<size_t>(count), equal(to, count, type), operation);
}

Work reduce_work(Module& module, const void* from, void* to, int count, Type type, ompi_op_t* operation,
                 int root) {
  Work work = reduction(reduce, from, static_cast<size_t>(count),
                        equal(to, root == module.rank() ? count : 0, type), operation);
  work.call.root = root;
  return work;
}

Work reduce_scatter_block_work(Module& module, const void* from, void* to, int count, Type type,
                               ompi_op_t* operation) {
  const size_t total = static_cast<size_t>(count) * static_cast<size_t>(module.size());
  return reduction(reduce_scatter, from, total, equal(to, count, type), operation);
}

Work reduce_scatter_work(Module& module, const void* from, void* to, const int* counts, Type type,
                         ompi_op_t* operation) {
  const auto total = static_cast<size_t>(std::accumulate(counts, counts + module.size(), int64_t{0}));
  Work work = reduction(reduce_scatter, from, total, equal(to, counts[module.rank()], type), operation);
  work.call.send.blocks = module.size();
  work.call.send.counts = counts;
  work.call.counts_vary = true;
  return work;
}

// With arrays, it fills in their lengths.
Work neighborhood(Module& module, Algorithm algorithm, Blocks from, Blocks to, bool counts_vary) {
  const Neighbors& neighbors = module.neighbors();
  from.blocks = static_cast<int>(neighbors.destinations.size());
  to.blocks = static_cast<int>(neighbors.sources.size());
  return {
      algorithm, {.send = from, .receive = to, .counts_vary = counts_vary, .neighbors = &neighbors}, false};
}

template <Algorithm kAlgorithm>
Work neighbor_work(Module& module, const void* from, int from_count, Type from_type, void* to, int to_count,
                   Type to_type) {
  return neighborhood(module, kAlgorithm, equal(from, from_count, from_type), equal(to, to_count, to_type),
                      false);
}

Work neighbor_allgatherv_work(Module& module, const void* from, int from_count, Type from_type, void* to,
                              const int* counts, const int* places, Type to_type) {
  return neighborhood(module, neighbor_allgather, equal(from, from_count, from_type),
                      varying(to, 0, counts, places, to_type), true);
}

Work neighbor_alltoallv_work(Module& module, const void* from, const int* from_counts, const int* from_places,
                             Type from_type, void* to, const int* to_counts, const int* to_places,
                             Type to_type) {
  return neighborhood(module, neighbor_alltoall, varying(from, 0, from_counts, from_places, from_type),
                      varying(to, 0, to_counts, to_places, to_type), true);
}

Work neighbor_alltoallw_work(Module& module, const void* from, const int* from_counts,
                             const MPI_Aint* from_places, const Type* from_types, void* to,
                             const int* to_counts, const MPI_Aint* to_places, const Type* to_types) {
  return neighborhood(module, neighbor_alltoall,
                      {plain(from, 0), 0, from_counts, nullptr, from_places, from_types},
                      {plain(to, 0), 0, to_counts, nullptr, to_places, to_types}, true);
}

int iallreduce(const void* from, void* to, int count, Type type, ompi_op_t* operation,
               ompi_communicator_t* communicator, ompi_request_t** request, mca_coll_base_module_t* base) {
  const void* caller = __builtin_return_address(0);
  return begin(base, request, [&](Module& module) {
    Work work = EntryPoints<unrooted_work<reduce>>::describe(module, from, to, count, type, operation);
    work.is_internal =
        has_arguments_of_internal_call(work.call) &&
        is_internal_call(communicator->c_coll->coll_iallreduce == iallreduce ? caller : nullptr);
    return work;
  });
}

}  // namespace

#define SM_LL_INSTALL(name, describe)                      \
  table.coll_##name = EntryPoints<describe>::blocking;     \
  table.coll_i##name = EntryPoints<describe>::nonblocking; \
  table.coll_##name##_init = EntryPoints<describe>::persistent

void install_for_group(mca_coll_base_module_t& table) {
  SM_LL_INSTALL(barrier, barrier_work);
  SM_LL_INSTALL(bcast, bcast_work);
  SM_LL_INSTALL(gather, gather_work);
  SM_LL_INSTALL(gatherv, gatherv_work);
  SM_LL_INSTALL(scatter, scatter_work);
  SM_LL_INSTALL(scatterv, scatterv_work);
  SM_LL_INSTALL(allgather, allgather_work);
  SM_LL_INSTALL(allgatherv, allgatherv_work);
  SM_LL_INSTALL(alltoall, alltoall_work);
  SM_LL_INSTALL(alltoallv, alltoallv_work);
  SM_LL_INSTALL(alltoallw, alltoallw_work);
  SM_LL_INSTALL(reduce, reduce_work);
  SM_LL_INSTALL(allreduce, unrooted_work<reduce>);
  table.coll_iallreduce = iallreduce;
  SM_LL_INSTALL(reduce_scatter, reduce_scatter_work);
  SM_LL_INSTALL(reduce_scatter_block, reduce_scatter_block_work);
  SM_LL_INSTALL(scan, unrooted_work<scan>);
  SM_LL_INSTALL(exscan, unrooted_work<exscan>);
  SM_LL_INSTALL(neighbor_allgather, neighbor_work<neighbor_allgather>);
  SM_LL_INSTALL(neighbor_allgatherv, neighbor_allgatherv_work);
  SM_LL_INSTALL(neighbor_alltoall, neighbor_work<neighbor_alltoall>);
  SM_LL_INSTALL(neighbor_alltoallv, neighbor_alltoallv_work);
  SM_LL_INSTALL(neighbor_alltoallw, neighbor_alltoallw_work);
}

// Open MPI's alltoallw on one rank multiplies the displacements by the extent.
void install_for_lone_rank(mca_coll_base_module_t& table) { SM_LL_INSTALL(alltoallw, alltoallw_work); }

}  // namespace sm_ll::coll
