// Between two groups, Open MPI's algorithms do the work, with ours inside each group. We bound how far a rank
// runs ahead.
#include <tuple>

#include "coll_sm/module.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::coll {
namespace {

// Counts one message on each edge from `root` on, where the blocks are not known to be empty.
Task count_edges(Operation& op, const Call& call) {
  if (call.delegate != nullptr) op.adopt(call.delegate);
  const auto has_data = [](const Blocks& blocks, int index) {
    return blocks.counts == nullptr || blocks.of(index).bytes() != 0;
  };
  for (int index = 0; index < call.send.blocks; ++index) {
    if (has_data(call.send, index)) op.count_sent(call.root + index);
  }
  for (int index = 0; index < call.receive.blocks; ++index) {
    if (has_data(call.receive, index)) op.count_received(call.root + index);
  }
  co_return;
}

template <class Tuple>
constexpr bool kIsNonblocking =
    std::is_same_v<std::tuple_element_t<std::tuple_size_v<Tuple> - 2, Tuple>, ompi_request_t**>;

// The data of a rooted call flows from the root or to it. The counts that matter at the root and in the other
// group are at these positions, each before its datatype; 0 for a v form.
template <bool kFromRoot, size_t kRootsCount = 0, size_t kOthersCount = 0>
struct Rooted {
  template <class Tuple>
  static Call edges(const Module& module, const Tuple& all) {
    const int root = std::get<std::tuple_size_v<Tuple> - (kIsNonblocking<Tuple> ? 4 : 3)>(all);
    // A blocking call passes the data through the other group's rank 0.
    const bool is_root = root == MPI_ROOT;
    if (!is_root && (root == MPI_PROC_NULL || (!kIsNonblocking<Tuple> && module.rank() != 0))) return {};
    if constexpr (kRootsCount != 0) {
      // One side may skip an empty call before it reaches us.
      const int count = is_root ? std::get<kRootsCount>(all) : std::get<kOthersCount>(all);
      const ompi_datatype_t* type =
          is_root ? std::get<kRootsCount + 1>(all) : std::get<kOthersCount + 1>(all);
      if (count == 0 || type->super.size == 0) return {};
    }
    Call call{.root = is_root ? 0 : root};
    (is_root == kFromRoot ? call.send : call.receive).blocks =
        is_root && kIsNonblocking<Tuple> ? module.size() : 1;
    return call;
  }
};

struct AllToAll {
  static Blocks blocks(int size, const int* counts, const int* places, ompi_datatype_t* type) {
    return {{nullptr, 0, type}, size, counts, places};
  }
  static Blocks blocks(int size, const int* counts, const int* places, ompi_datatype_t* const* types) {
    return {plain(nullptr, 0), size, counts, places, nullptr, types};
  }
  template <class Tuple>
  static Call edges(const Module& module, const Tuple& all) {
    return {.send = blocks(module.size(), std::get<1>(all), std::get<2>(all), std::get<3>(all)),
            .receive = blocks(module.size(), std::get<5>(all), std::get<6>(all), std::get<7>(all))};
  }
};

template <auto kFunction, auto kItsModule, class Flow, class... Arguments>
int pass_on(Arguments... arguments) {
  return mca::guarded([&]() -> int {
    std::tuple all(arguments...);
    Engine& engine = Engine::get();
    Module& module = Module::of(std::get<mca_coll_base_module_t*>(all));
    std::get<mca_coll_base_module_t*>(all) = module.previous().*kItsModule;
    count_unlocked(mca::counters.message_collectives);

    Work pacing{count_edges, Flow::edges(module, all), false};
    const bool is_paced = pacing.call.send.blocks + pacing.call.receive.blocks != 0;
    if constexpr (kIsNonblocking<decltype(all)>) {
      const int error = std::apply(module.previous().*kFunction, all);
      if (error != MPI_SUCCESS || !is_paced) return error;
      ompi_request_t*& request = *std::get<ompi_request_t**>(all);
      pacing.call.delegate = request;
      request = engine.begin(module.queue(), pacing);
      return MPI_SUCCESS;
    } else {
      const int error = is_paced ? engine.run(module.blocking_team(), pacing) : MPI_SUCCESS;
      return error != MPI_SUCCESS ? error : std::apply(module.previous().*kFunction, all);
    }
  });
}

}  // namespace

#define SM_LL_PASS_ON(name, ...) \
  table.coll_##name = pass_on<&Table::coll_##name, &Table::coll_##name##_module, __VA_ARGS__>
#define SM_LL_PASS_ON_BOTH(name, ...) \
  SM_LL_PASS_ON(name, __VA_ARGS__);   \
  SM_LL_PASS_ON(i##name, __VA_ARGS__)

void install_for_intercommunicator(mca_coll_base_module_t& table) {
  SM_LL_PASS_ON_BOTH(bcast, Rooted<true, 1, 1>);
  SM_LL_PASS_ON_BOTH(scatter, Rooted<true, 1, 4>);
  SM_LL_PASS_ON_BOTH(scatterv, Rooted<true>);
  SM_LL_PASS_ON_BOTH(gather, Rooted<false, 4, 1>);
  SM_LL_PASS_ON_BOTH(gatherv, Rooted<false>);
  SM_LL_PASS_ON_BOTH(reduce, Rooted<false, 2, 2>);
  SM_LL_PASS_ON_BOTH(alltoallv, AllToAll);
  SM_LL_PASS_ON_BOTH(alltoallw, AllToAll);
}

}  // namespace sm_ll::coll
