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
        MPI_Barrier(comm_);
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
    }
  }

 private:
  static constexpr int kEveryone = -1;
  enum class Side { kSend, kReceive };

  [[nodiscard]] bool is(Collective kind) const { return call_.kind == kind; }
  [[nodiscard]] bool is_root() const { return rank_ == call_.root; }

  [[nodiscard]] bool counts_vary() const {
    using enum Collective;
    return is(kGatherv) || is(kScatterv) || is(kAllgatherv) || is(kAlltoallv) || is(kAlltoallw) ||
           is(kReduceScatter);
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
    if (is(Collective::kAllgatherv) && !claims("shared_collectives")) side = Side::kSend;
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
    MPI_Bcast(buffer.data(), buffer.count(), buffer.layout.type, call_.root, comm_);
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
      MPI_Gather(source, out.count(), source_type, target, in.count(), target_type, call_.root, comm_);
    } else if (is(Collective::kGatherv)) {
      MPI_Gatherv(source, out.count(), source_type, target, counts, places, target_type, call_.root, comm_);
    } else if (is(Collective::kAllgather)) {
      MPI_Allgather(source, out.count(), source_type, target, in.count(), target_type, comm_);
    } else {
      MPI_Allgatherv(source, out.count(), source_type, target, counts, places, target_type, comm_);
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
      MPI_Scatterv(source, out.counts.data(), out.displacements.data(), source_type, target, in.count(),
                   target_type, call_.root, comm_);
    } else {
      MPI_Scatter(source, out.count(), source_type, target, in.count(), target_type, call_.root, comm_);
    }
    compare(in, model);
  }

  void alltoall() {
    // On one rank, Open MPI's alltoallw multiplies the displacements by the extent.
    const bool scattered = counts_vary() && size_ > 1;
    Blocks out = per_peer(
        own_layout(Side::kSend), [&](int peer) { return count_between(rank_, peer); }, scattered);
    Blocks in = per_peer(
        own_layout(Side::kReceive), [&](int peer) { return count_between(peer, rank_); }, scattered);
    Blocks model = in;
    for (int peer = 0; peer < size_; ++peer) {
      (call_.in_place ? in : out).set(peer, block(rank_, peer));
      model.set(peer, block(peer, rank_));
    }
    const void* source = call_.in_place ? MPI_IN_PLACE : out.data();
    if (is(Collective::kAlltoall)) {
      MPI_Alltoall(source, out.count(), out.layout.type, in.data(), in.count(), in.layout.type, comm_);
    } else if (is(Collective::kAlltoallv)) {
      MPI_Alltoallv(source, out.counts.data(), out.displacements.data(), out.layout.type, in.data(),
                    in.counts.data(), in.displacements.data(), in.layout.type, comm_);
    } else {
      for (Blocks* side : {&out, &in}) {
        for (int& place : side->displacements) place *= side->layout.extent * int{sizeof(Element)};
      }
      const std::vector out_types(out.counts.size(), out.layout.type);
      const std::vector in_types(in.counts.size(), in.layout.type);
      MPI_Alltoallw(source, out.counts.data(), out.displacements.data(), out_types.data(), in.data(),
                    in.counts.data(), in.displacements.data(), in_types.data(), comm_);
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
      MPI_Reduce(source, receives ? in.data() : nullptr, in.count(), in.layout.type,
                 handle_of(call_.operation), call_.root, comm_);
    } else {
      auto* function = MPI_Allreduce;
      if (!is(Collective::kAllreduce)) {
        function = is(Collective::kScan) ? MPI_Scan : MPI_Exscan;
        ranks = is(Collective::kScan) ? rank_ + 1 : rank_;
      }
      function(source, in.data(), in.count(), in.layout.type, handle_of(call_.operation), comm_);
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
      MPI_Reduce_scatter(source, target, out.counts.data(), in.layout.type, handle_of(call_.operation),
                         comm_);
    } else {
      MPI_Reduce_scatter_block(source, target, in.count(), in.layout.type, handle_of(call_.operation), comm_);
    }
    if (call_.in_place) std::copy_n(out.data(), in.count() * in.layout.extent, in.data());
    compare(in, model);
  }

  const CollectiveCall& call_;
  MPI_Comm comm_;
  int rank_;
  int size_;
};

constexpr const char* kNames[kCollectives] = {
    "barrier",        "bcast",    "gather",    "gatherv",   "scatter", "scatterv",  "allgather",
    "allgatherv",     "alltoall", "alltoallv", "alltoallw", "reduce",  "allreduce", "reduce_scatter_block",
    "reduce_scatter", "scan",     "exscan"};

}  // namespace

CollectiveCall random_call(Random& random, int ranks) {
  const int most = random.one_in(8) ? 400'000 / ranks : 4000 / ranks;
  return {.kind = static_cast<Collective>(random.below(kCollectives)),
          .count = random.size_up_to(most),
          .root = random.below(ranks),
          .in_place = random.one_in(3),
          .derived_types = random.one_in(2),
          .operation = static_cast<Operation>(random.below(kOperations)),
          .key = random.next()};
}

void run_checked(const CollectiveCall& call, MPI_Comm comm) {
  begin_step(fmt::format("{} on {} ranks, count {}, root {}, operation {}{}{}",
                         kNames[static_cast<int>(call.kind)], size_of(comm), call.count, call.root,
                         static_cast<int>(call.operation), call.in_place ? ", in place" : "",
                         call.derived_types ? ", derived types" : ""));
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
