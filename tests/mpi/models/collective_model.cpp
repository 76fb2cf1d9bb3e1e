#include "tests/mpi/models/collective_model.hpp"

#include <algorithm>
#include <vector>

#include "tests/mpi/harness/counters.hpp"
#include "tests/mpi/harness/job.hpp"

namespace sm_ll::mpi_test {
namespace {

using Element = uint32_t;
constexpr Element kUnwritten = 0xa5a5a5a5;

// A datatype of `group` elements, `stride` elements apart, that repeats every `extent` elements.
struct Layout {
  int group;
  int stride;
  int extent;
  MPI_Datatype type;

  [[nodiscard]] int position(int index) const { return index / group * extent + index % group * stride; }
};

Layout make_layout(int group, int stride, int extent) {
  MPI_Datatype vector = MPI_DATATYPE_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(group, 1, stride, MPI_UINT32_T, &vector);
  MPI_Type_create_resized(vector, 0, extent * MPI_Aint{sizeof(Element)}, &type);
  MPI_Type_free(&vector);
  MPI_Type_commit(&type);
  return {group, stride, extent, type};
}

// Those of one element come first; the others need even counts.
const std::vector<Layout>& layouts() {
  static const std::vector<Layout> all = {
      {1, 1, 1, MPI_UINT32_T}, make_layout(1, 1, 2), make_layout(2, 1, 2), make_layout(2, 2, 3)};
  return all;
}

Element combine(Operation operation, Element left, Element right) {
  if (operation == Operation::kMax) return std::max(left, right);
  if (operation == Operation::kXor) return left ^ right;
  if (operation != Operation::kUserNonCommutative) return left + right;
  // Composes maps x -> ax + b modulo 2^16, with a (made odd, to lose nothing) in the high half.
  const Element left_factor = left >> 16 | 1;
  const Element right_factor = right >> 16 | 1;
  return (left_factor * right_factor) << 16 | ((left_factor * right + left) & 0xffff);
}

template <Operation kOperation>
void user_function(void* in, void* in_out, int* count, MPI_Datatype* type) {
  const auto layout = std::ranges::find(layouts(), *type, &Layout::type);
  require(layout != layouts().end(), "a user's operation was given a datatype that is not the caller's");
  for (int index = 0; index < *count * layout->group; ++index) {
    Element& right = static_cast<Element*>(in_out)[layout->position(index)];
    right = combine(kOperation, static_cast<Element*>(in)[layout->position(index)], right);
  }
}

MPI_Op make_operation(MPI_User_function* function, bool commutes) {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(function, commutes ? 1 : 0, &op);
  return op;
}

MPI_Op handle_of(Operation operation) {
  static const MPI_Op handles[] = {MPI_SUM, MPI_MAX, MPI_BXOR,
                                   make_operation(user_function<Operation::kUserSum>, true),
                                   make_operation(user_function<Operation::kUserNonCommutative>, false)};
  return handles[static_cast<int>(operation)];
}

using Values = std::vector<Element>;

// A send or receive buffer of one block per peer, with the counts and displacements that describe it.
struct Blocks {
  Blocks(const Layout& layout_of_blocks, const std::vector<int>& elements, bool scattered)
      : layout(layout_of_blocks), counts(elements.size()), displacements(elements.size()) {
    int end = 0;
    for (size_t step = 0; step < elements.size(); ++step) {
      const size_t block = scattered ? elements.size() - 1 - step : step;
      counts[block] = elements[block] / layout.group;
      displacements[block] = end + (scattered ? 1 : 0);
      end = displacements[block] + counts[block];
    }
    storage.assign(static_cast<size_t>(end * layout.extent) + 16, kUnwritten);
  }

  void set(int block, const Values& values) {
    Element* start = data() + displacements[static_cast<size_t>(block)] * layout.extent;
    int index = 0;
    for (const Element value : values) start[layout.position(index++)] = value;
  }
  Element* data() { return storage.data(); }
  [[nodiscard]] int count() const { return counts[0]; }

  Layout layout;
  std::vector<int> counts;
  std::vector<int> displacements;
  Values storage;
};

class Run {
 public:
  Run(const CollectiveCall& call, MPI_Comm comm)
      : call_(call), comm_(comm), rank_(rank_in(comm)), size_(size_of(comm)) {}

  void run() {
    using enum Collective;
    switch (call_.kind) {
      case kBarrier:
        invoke(SM_LL_FORMS(Barrier, Ibarrier), comm_);
        break;
      case kBcast:
        bcast();
        break;
      case kGather:
      case kGatherv:
      case kAllgather:
      case kAllgatherv:
        gather();
        break;
      case kScatter:
      case kScatterv:
        scatter();
        break;
      case kAlltoall:
      case kAlltoallv:
      case kAlltoallw:
        alltoall();
        break;
      case kReduce:
      case kAllreduce:
      case kScan:
      case kExscan:
        reduce();
        break;
      case kReduceScatterBlock:
      case kReduceScatter:
        reduce_scatter();
        break;
      default:
        if (has_our_collectives() && size_ > 1) neighbors();
    }
  }

 private:
  static constexpr int kEveryone = -1;
  enum class Side { kSend, kReceive };

  // On one rank, too, Open MPI's own do the work.
  template <class... Arguments>
  void invoke(Arguments... arguments) const {
    call_in(has_our_collectives() && size_ > 1 ? call_.mode : Mode::kBlocking, call_.in_place ? 1 : 2,
            arguments...);
  }

  [[nodiscard]] bool is(Collective kind) const { return call_.kind == kind; }
  [[nodiscard]] bool is_root() const { return rank_ == call_.root; }

  [[nodiscard]] bool counts_vary() const {
    using enum Collective;
    return is(kGatherv) || is(kScatterv) || is(kAllgatherv) || is(kAlltoallv) || is(kAlltoallw) ||
           is(kReduceScatter) || is(kNeighborAllgatherv) || is(kNeighborAlltoallv) || is(kNeighborAlltoallw);
  }

  // Even if the call's count is even, and symmetric, as an all-to-all in place needs. A third are zero.
  [[nodiscard]] int count_between(int from, int to) const {
    if (!counts_vary()) return call_.count;
    if (call_.in_place && from > to) std::swap(from, to);
    Random random(key_of(call_.key, from, to));
    return random.one_in(3) ? 0 : call_.count - 2 * random.below(call_.count / 2 + 1);
  }

  [[nodiscard]] Values values(int from, int to, int count) const {
    Values result(static_cast<size_t>(count));
    fill(std::as_writable_bytes(std::span(result)), key_of(call_.key, from, to));
    return result;
  }
  [[nodiscard]] Values block(int from, int to) const { return values(from, to, count_between(from, to)); }

  // The operation over the first `ranks` ranks, in rank order.
  [[nodiscard]] Values reduced(int ranks, int to, int count) const {
    Values result = values(0, to, count);
    for (int from = 1; from < ranks; ++from) {
      std::ranges::transform(
          result, values(from, to, count), result.begin(),
          [&](Element left, Element right) { return combine(call_.operation, left, right); });
    }
    return result;
  }

  [[nodiscard]] const Layout& pick_layout(uint64_t key) const {
    if (!call_.derived_types) return layouts()[0];
    return layouts()[key % (call_.count % 2 == 0 ? layouts().size() : 2)];
  }
  // Data movement allows another type on each rank and side. A reduction needs one type, and a user's
  // operation if that is derived.
  [[nodiscard]] const Layout& own_layout(Side side) const {
    // Open MPI's own allgatherv picks its algorithm by the send type's size times the receive counts, and
    // hangs.
    if (is(Collective::kAllgatherv) && !has_our_collectives()) side = Side::kSend;
    return pick_layout(key_of(call_.key, rank_, side));
  }
  [[nodiscard]] const Layout& reduction_layout() const {
    return call_.operation < Operation::kUserSum ? layouts()[0] : pick_layout(key_of(call_.key));
  }

  template <typename Count>
  [[nodiscard]] Blocks per_peer(const Layout& layout, Count count_of, bool scattered) const {
    std::vector<int> elements(static_cast<size_t>(size_));
    for (int peer = 0; peer < size_; ++peer) elements[static_cast<size_t>(peer)] = count_of(peer);
    return {layout, elements, scattered};
  }

  void compare(const Blocks& actual, const Blocks& model) const {
    const auto [got, wanted] = std::ranges::mismatch(actual.storage, model.storage);
    if (got == actual.storage.end()) return;
    fail(fmt::format("element {} on rank {} of {} is {:#x}, not {:#x}", got - actual.storage.begin(), rank_,
                     size_, *got, *wanted));
  }

  void bcast() {
    Blocks buffer(own_layout(Side::kSend), {call_.count}, false);
    Blocks model = buffer;
    model.set(0, block(call_.root, kEveryone));
    if (is_root()) buffer = model;
    invoke(SM_LL_FORMS(Bcast, Ibcast), buffer.data(), buffer.count(), buffer.layout.type, call_.root, comm_);
    compare(buffer, model);
  }

  void gather() {
    const bool receives = is_root() || is(Collective::kAllgather) || is(Collective::kAllgatherv);
    const bool in_place = call_.in_place && receives;
    Blocks out(own_layout(Side::kSend), {count_between(rank_, kEveryone)}, false);
    out.set(0, block(rank_, kEveryone));
    Blocks in = per_peer(
        own_layout(Side::kReceive), [&](int peer) { return count_between(peer, kEveryone); }, counts_vary());
    Blocks model = in;
    for (int peer = 0; receives && peer < size_; ++peer) model.set(peer, block(peer, kEveryone));
    if (in_place) in.set(rank_, block(rank_, kEveryone));

    // Arguments that the standard says are ignored get values that cannot be used.
    const void* source = in_place ? MPI_IN_PLACE : out.data();
    MPI_Datatype source_type = in_place ? MPI_DATATYPE_NULL : out.layout.type;
    void* target = receives ? in.data() : nullptr;
    MPI_Datatype target_type = receives ? in.layout.type : MPI_DATATYPE_NULL;
    const int* counts = receives ? in.counts.data() : nullptr;
    const int* places = receives ? in.displacements.data() : nullptr;
    if (is(Collective::kGather)) {
      invoke(SM_LL_FORMS(Gather, Igather), source, out.count(), source_type, target, in.count(), target_type,
             call_.root, comm_);
    } else if (is(Collective::kGatherv)) {
      invoke(SM_LL_FORMS(Gatherv, Igatherv), source, out.count(), source_type, target, counts, places,
             target_type, call_.root, comm_);
    } else if (is(Collective::kAllgather)) {
      invoke(SM_LL_FORMS(Allgather, Iallgather), source, out.count(), source_type, target, in.count(),
             target_type, comm_);
    } else {
      invoke(SM_LL_FORMS(Allgatherv, Iallgatherv), source, out.count(), source_type, target, counts, places,
             target_type, comm_);
    }
    compare(in, model);
  }

  void scatter() {
    const bool in_place = call_.in_place && is_root();
    Blocks out = per_peer(
        own_layout(Side::kSend), [&](int peer) { return count_between(call_.root, peer); }, counts_vary());
    for (int peer = 0; is_root() && peer < size_; ++peer) out.set(peer, block(rank_, peer));
    Blocks in(own_layout(Side::kReceive), {count_between(call_.root, rank_)}, false);
    Blocks model = in;
    if (!in_place) model.set(0, block(call_.root, rank_));

    const void* source = is_root() ? out.data() : nullptr;
    MPI_Datatype source_type = is_root() ? out.layout.type : MPI_DATATYPE_NULL;
    void* target = in_place ? MPI_IN_PLACE : in.data();
    MPI_Datatype target_type = in_place ? MPI_DATATYPE_NULL : in.layout.type;
    if (counts_vary()) {
      invoke(SM_LL_FORMS(Scatterv, Iscatterv), source, out.counts.data(), out.displacements.data(),
             source_type, target, in.count(), target_type, call_.root, comm_);
    } else {
      invoke(SM_LL_FORMS(Scatter, Iscatter), source, out.count(), source_type, target, in.count(),
             target_type, call_.root, comm_);
    }
    compare(in, model);
  }

  void alltoall() {
    // On one rank, Open MPI's alltoallw multiplies the displacements by the extent.
    const bool scattered = counts_vary() && (size_ > 1 || has_our_collectives());
    Blocks out =
        per_peer(own_layout(Side::kSend), [&](int peer) { return count_between(rank_, peer); }, scattered);
    Blocks in =
        per_peer(own_layout(Side::kReceive), [&](int peer) { return count_between(peer, rank_); }, scattered);
    Blocks model = in;
    for (int peer = 0; peer < size_; ++peer) {
      (call_.in_place ? in : out).set(peer, block(rank_, peer));
      model.set(peer, block(peer, rank_));
    }
    const void* source = call_.in_place ? MPI_IN_PLACE : out.data();
    if (is(Collective::kAlltoall)) {
      invoke(SM_LL_FORMS(Alltoall, Ialltoall), source, out.count(), out.layout.type, in.data(), in.count(),
             in.layout.type, comm_);
    } else if (is(Collective::kAlltoallv)) {
      invoke(SM_LL_FORMS(Alltoallv, Ialltoallv), source, out.counts.data(), out.displacements.data(),
             out.layout.type, in.data(), in.counts.data(), in.displacements.data(), in.layout.type, comm_);
    } else {
      for (Blocks* side : {&out, &in}) {
        for (int& place : side->displacements) place *= side->layout.extent * int{sizeof(Element)};
      }
      const std::vector out_types(out.counts.size(), out.layout.type);
      const std::vector in_types(in.counts.size(), in.layout.type);
      invoke(SM_LL_FORMS(Alltoallw, Ialltoallw), source, out.counts.data(), out.displacements.data(),
             out_types.data(), in.data(), in.counts.data(), in.displacements.data(), in_types.data(), comm_);
    }
    compare(in, model);
  }

  void reduce() {
    const bool receives = is_root() || !is(Collective::kReduce);
    const bool in_place = call_.in_place && receives;
    Blocks out(reduction_layout(), {call_.count}, false);
    Blocks in = out;
    Blocks model = out;
    (in_place ? in : out).set(0, block(rank_, kEveryone));
    const Blocks out_before = out;

    const void* source = in_place ? MPI_IN_PLACE : out.data();
    int ranks = size_;
    if (is(Collective::kReduce)) {
      invoke(SM_LL_FORMS(Reduce, Ireduce), source, receives ? in.data() : nullptr, in.count(), in.layout.type,
             handle_of(call_.operation), call_.root, comm_);
    } else {
      const auto scan = [&](auto... forms) {
        invoke(forms..., source, in.data(), in.count(), in.layout.type, handle_of(call_.operation), comm_);
      };
      if (is(Collective::kAllreduce)) scan(SM_LL_FORMS(Allreduce, Iallreduce));
      if (is(Collective::kScan)) scan(SM_LL_FORMS(Scan, Iscan));
      if (is(Collective::kExscan)) scan(SM_LL_FORMS(Exscan, Iexscan));
      if (!is(Collective::kAllreduce)) ranks = is(Collective::kScan) ? rank_ + 1 : rank_;
    }
    compare(out, out_before);
    if (!receives || ranks == 0) return;
    model.set(0, reduced(ranks, kEveryone, call_.count));
    compare(in, model);
  }

  void reduce_scatter() {
    const auto count_for = [&](int peer) { return count_between(kEveryone, peer); };
    Blocks out = per_peer(reduction_layout(), count_for, false);
    for (int peer = 0; peer < size_; ++peer) out.set(peer, values(rank_, peer, count_for(peer)));
    Blocks in(out.layout, {count_for(rank_)}, false);
    Blocks model = in;
    model.set(0, reduced(size_, rank_, count_for(rank_)));

    const void* source = call_.in_place ? MPI_IN_PLACE : out.data();
    void* target = call_.in_place ? out.data() : in.data();
    if (counts_vary()) {
      invoke(SM_LL_FORMS(Reduce_scatter, Ireduce_scatter), source, target, out.counts.data(), in.layout.type,
             handle_of(call_.operation), comm_);
    } else {
      invoke(SM_LL_FORMS(Reduce_scatter_block, Ireduce_scatter_block), source, target, in.count(),
             in.layout.type, handle_of(call_.operation), comm_);
    }
    if (call_.in_place) std::copy_n(out.data(), in.count() * in.layout.extent, in.data());
    compare(in, model);
  }

  // A ring as a Cartesian topology, as a graph, or with three edges a rank that may repeat or lead to itself.
  // Edge i of a rank leads `offsets[i]` ranks ahead.
  [[nodiscard]] Communicator make_topology(std::vector<int>& offsets,
                                           std::vector<int>& incoming_edges) const {
    MPI_Comm comm = MPI_COMM_NULL;
    const int yes = 1;
    const auto at = [&](int rank, int offset) { return (rank + size_ + offset) % size_; };
    // Open MPI lets one thread of a rank choose a context id at a time. It can deadlock if that one waits for
    // a rank which is still making another communicator.
    if (options().thread_level == MPI_THREAD_MULTIPLE) MPI_Barrier(comm_);
    offsets = {-1, 1};
    incoming_edges = {1, 0};
    if (call_.key % 3 == 0) {
      MPI_Cart_create(comm_, 1, &size_, &yes, 0, &comm);
    } else if (call_.key % 3 == 1 && size_ > 2) {
      std::vector<int> ends;
      std::vector<int> edges;
      for (int rank = 0; rank < size_; ++rank) {
        edges.insert(edges.end(), {at(rank, -1), at(rank, 1)});
        ends.push_back(2 * rank + 2);
      }
      MPI_Graph_create(comm_, size_, ends.data(), edges.data(), 0, &comm);
    } else {
      Random random(call_.key);
      offsets = {random.below(size_), random.below(size_), random.below(size_)};
      incoming_edges = {0, 1, 2};
      const int sources[] = {at(rank_, -offsets[0]), at(rank_, -offsets[1]), at(rank_, -offsets[2])};
      const int targets[] = {at(rank_, offsets[0]), at(rank_, offsets[1]), at(rank_, offsets[2])};
      const int weights[] = {1, 1, 1};
      MPI_Dist_graph_create_adjacent(comm_, 3, sources, weights, 3, targets, weights, MPI_INFO_NULL, 0,
                                     &comm);
    }
    return Communicator(comm);
  }

  void neighbors() {
    using enum Collective;
    std::vector<int> offsets;
    std::vector<int> incoming_edges;
    const Communicator topology = make_topology(offsets, incoming_edges);
    MPI_Comm comm = topology;
    const bool gathers = is(kNeighborAllgather) || is(kNeighborAllgatherv);
    std::vector<Values> outgoing;
    std::vector<Values> incoming;
    for (const int edge : incoming_edges) {
      const int source = (rank_ + size_ - offsets[static_cast<size_t>(edge)]) % size_;
      outgoing.push_back(block(rank_, gathers ? kEveryone : static_cast<int>(outgoing.size())));
      incoming.push_back(block(source, gathers ? kEveryone : edge));
    }
    const auto blocks_for = [&](const std::vector<Values>& all, Side side, bool scattered, bool filled) {
      std::vector<int> sizes;
      sizes.reserve(all.size());
      for (const Values& its : all) sizes.push_back(static_cast<int>(its.size()));
      Blocks blocks(own_layout(side), sizes, scattered);
      for (int index = 0; filled && index < std::ssize(all); ++index)
        blocks.set(index, all[static_cast<size_t>(index)]);
      return blocks;
    };
    Blocks out = blocks_for(outgoing, Side::kSend, counts_vary() && !gathers, true);
    Blocks in = blocks_for(incoming, Side::kReceive, counts_vary(), false);

    const auto with_equal_counts = [&](auto... forms) {
      invoke(forms..., out.data(), out.count(), out.layout.type, in.data(), in.count(), in.layout.type, comm);
    };
    if (is(kNeighborAllgather)) with_equal_counts(SM_LL_FORMS(Neighbor_allgather, Ineighbor_allgather));
    if (is(kNeighborAlltoall)) with_equal_counts(SM_LL_FORMS(Neighbor_alltoall, Ineighbor_alltoall));
    if (is(kNeighborAllgatherv)) {
      invoke(SM_LL_FORMS(Neighbor_allgatherv, Ineighbor_allgatherv), out.data(), out.count(), out.layout.type,
             in.data(), in.counts.data(), in.displacements.data(), in.layout.type, comm);
    } else if (is(kNeighborAlltoallv)) {
      invoke(SM_LL_FORMS(Neighbor_alltoallv, Ineighbor_alltoallv), out.data(), out.counts.data(),
             out.displacements.data(), out.layout.type, in.data(), in.counts.data(), in.displacements.data(),
             in.layout.type, comm);
    } else if (is(kNeighborAlltoallw)) {
      const auto in_bytes = [](const Blocks& side) {
        std::vector<MPI_Aint> places(side.displacements.begin(), side.displacements.end());
        for (MPI_Aint& place : places) place *= side.layout.extent * MPI_Aint{sizeof(Element)};
        return places;
      };
      invoke(SM_LL_FORMS(Neighbor_alltoallw, Ineighbor_alltoallw), out.data(), out.counts.data(),
             in_bytes(out).data(), std::vector(3, out.layout.type).data(), in.data(), in.counts.data(),
             in_bytes(in).data(), std::vector(3, in.layout.type).data(), comm);
    }
    compare(in, blocks_for(incoming, Side::kReceive, counts_vary(), true));
  }

  const CollectiveCall& call_;
  MPI_Comm comm_;
  int rank_;
  int size_;
};

constexpr const char* kNames[kCollectives] = {"barrier",
                                              "bcast",
                                              "gather",
                                              "gatherv",
                                              "scatter",
                                              "scatterv",
                                              "allgather",
                                              "allgatherv",
                                              "alltoall",
                                              "alltoallv",
                                              "alltoallw",
                                              "reduce",
                                              "allreduce",
                                              "reduce_scatter_block",
                                              "reduce_scatter",
                                              "scan",
                                              "exscan",
                                              "neighbor_allgather",
                                              "neighbor_allgatherv",
                                              "neighbor_alltoall",
                                              "neighbor_alltoallv",
                                              "neighbor_alltoallw"};

}  // namespace

bool has_our_collectives() {
  return (claims_sm_ll() || claims("shared_collectives")) &&
         !std::ranges::contains(options().zero_counters, "shared_collectives");
}

CollectiveCall random_call(Random& random, int ranks) {
  const int most = random.one_in(8) ? 400'000 / ranks : 4000 / ranks;
  return {.kind = static_cast<Collective>(random.below(kCollectives)),
          .count = random.size_up_to(most),
          .root = random.below(ranks),
          .in_place = random.one_in(3),
          .derived_types = random.one_in(2),
          .operation = static_cast<Operation>(random.below(kOperations)),
          .key = random.next(),
          .mode = kModes[random.below(3)]};
}

void run_checked(const CollectiveCall& call, MPI_Comm comm) {
  begin_step(fmt::format("{} on {} ranks, count {}, root {}, operation {}, mode {}{}{}",
                         kNames[static_cast<int>(call.kind)], size_of(comm), call.count, call.root,
                         static_cast<int>(call.operation), static_cast<int>(call.mode),
                         call.in_place ? ", in place" : "", call.derived_types ? ", derived types" : ""));
  Run(call, comm).run();
}

void run_random_collectives(uint64_t key, int calls, MPI_Comm parent) {
  Random random(key);
  std::vector<Communicator> comms;
  comms.push_back(Communicator::duplicate(parent));
  for (int done = 0; done < calls;) {
    if (random.one_in(10)) {
      const int colors = 1 + random.below(3);
      Random own(key_of(random.next(), rank_in(parent)));
      const int color = own.below(colors);
      if (comms.size() == 4) comms.erase(comms.begin() + 1 + random.below(3));
      comms.push_back(Communicator::split(color, own.below(4), parent));
    }
    // Bursts of one call let fast ranks run ahead. Groups differ in size, so each draws from its own copy.
    MPI_Comm comm = comms[random.next() % comms.size()];
    Random of_group(random.next());
    CollectiveCall call = random_call(of_group, size_of(comm));
    for (int burst = random.one_in(10) ? 10 : 1; burst > 0; --burst, ++done) {
      call.key = of_group.next();
      run_checked(call, comm);
    }
  }
}

}  // namespace sm_ll::mpi_test
