#include "coll_sm/by_messages.hpp"

#include <climits>

namespace sm_ll::coll {
namespace {

using mca::TypedBuffer;

// From here on a block is worth a message of its own.
constexpr size_t kMinDirectBlock = 4096;
constexpr int kPeersAtOnce = 16;
// Open MPI's algorithms add and multiply counts in an int, and we give them counts of bytes.
constexpr size_t kMaxBytesCounted = INT_MAX / 2;

// For each other rank, receives `incoming(rank)` and sends `outgoing(rank)`; either may be nullptr.
// `meanwhile` runs once the first messages are under way.
template <class Incoming, class Outgoing, class Meanwhile>
void exchange_with_all(Team& team, Incoming&& incoming, Outgoing&& outgoing, Meanwhile&& meanwhile) {
  const int size = static_cast<int>(team.size());
  Messages& messages = team.messages();
  for (int first = 1; first < size; first += kPeersAtOnce) {
    for (int distance = first; distance < std::min(first + kPeersAtOnce, size); ++distance) {
      const int source = (team.rank() + size - distance) % size;
      const int target = (team.rank() + distance) % size;
      if constexpr (std::is_invocable_v<Incoming, int>) messages.start_receive(incoming(source), source);
      if constexpr (std::is_invocable_v<Outgoing, int>) messages.start_send(outgoing(target), target);
    }
    if (first == 1) meanwhile();
    messages.finish();
  }
}

void copy_unless(bool is_in_place, const TypedBuffer& to, const TypedBuffer& from) {
  if (!is_in_place) mca::copy(to, from);
}

}  // namespace

void bcast_by_messages(Module& module, const TypedBuffer& buffer, int root) {
  Team& team = module.team();
  const Table& table = module.paced();
  const bool is_root = root == team.rank();
  if (team.size() == 2 || buffer.bytes() > kMaxBytesCounted) {
    const Tree::Route route = team.by_cache().route_from(root);
    if (!is_root) team.messages().receive(buffer, route.source);
    for (const int reader : route.readers) team.messages().start_send(buffer, reader);
    return team.messages().finish();
  }
  AsBytes bytes(buffer, is_root);
  check(table.coll_bcast(bytes.data(), static_cast<int>(buffer.bytes()), MPI_BYTE, root,
                         module.communicator(), table.coll_bcast_module));
  if (!is_root) bytes.write_back();
}

void gather_by_messages(Module& module, const Collection& call) {
  Team& team = module.team();
  const Table& table = module.paced();
  const bool is_root = call.root == team.rank();
  if (call.own.bytes() >= kMinDirectBlock) {
    if (!is_root) return team.messages().send(call.own, call.root);
    return exchange_with_all(
        team, [&](int rank) { return call.all.of(rank); }, nullptr,
        [&] { copy_unless(call.is_in_place, call.all.of(call.root), call.own); });
  }
  const int block = static_cast<int>(call.own.bytes());
  AsBytes own(call.own, true);
  AsBytes all(is_root ? call.all.all(team.size()) : typed(nullptr, 0, MPI_BYTE), call.is_in_place);
  check(table.coll_gather(call.is_in_place ? MPI_IN_PLACE : own.data(), block, MPI_BYTE, all.data(), block,
                          MPI_BYTE, call.root, module.communicator(), table.coll_gather_module));
  all.write_back();
}

void scatter_by_messages(Module& module, const Collection& call) {
  Team& team = module.team();
  const Table& table = module.paced();
  const bool is_root = call.root == team.rank();
  if (call.own.bytes() >= kMinDirectBlock) {
    if (!is_root) return team.messages().receive(call.own, call.root);
    return exchange_with_all(
        team, nullptr, [&](int rank) { return call.all.of(rank); },
        [&] { copy_unless(call.is_in_place, call.own, call.all.of(call.root)); });
  }
  const int block = static_cast<int>(call.own.bytes());
  AsBytes own(call.own, false);
  AsBytes all(is_root ? call.all.all(team.size()) : typed(nullptr, 0, MPI_BYTE), true);
  check(table.coll_scatter(all.data(), block, MPI_BYTE, call.is_in_place ? MPI_IN_PLACE : own.data(), block,
                           MPI_BYTE, call.root, module.communicator(), table.coll_scatter_module));
  if (!call.is_in_place) own.write_back();
}

void allgather_by_messages(Module& module, const Collection& call) {
  Team& team = module.team();
  const Table& table = module.unpaced();
  const auto copy_own = [&] { copy_unless(call.is_in_place, call.all.of(team.rank()), call.own); };
  if ((call.own.bytes() >= kMinDirectBlock && team.is_on_one_node()) ||
      call.own.bytes() * team.size() > kMaxBytesCounted) {
    return exchange_with_all(
        team, [&](int rank) { return call.all.of(rank); }, [&](int) { return call.own; }, copy_own);
  }
  copy_own();
  AsBytes all(call.all.all(team.size()), true);
  const int block = static_cast<int>(call.own.bytes());  // Even in place, the send count picks the algorithm.
  check(table.coll_allgather(MPI_IN_PLACE, block, MPI_BYTE, all.data(), block, MPI_BYTE,
                             module.communicator(), table.coll_allgather_module));
  all.write_back();
}

void alltoall_by_messages(Module& module, const Transposition& call) {
  Team& team = module.team();
  const Table& table = module.unpaced();
  const TypedBuffer& first = call.incoming.first;
  if (call.is_in_place) {
    return check(table.coll_alltoall(MPI_IN_PLACE, 0, MPI_BYTE, const_cast<void*>(first.base),
                                     static_cast<int>(first.count), first.type, module.communicator(),
                                     table.coll_alltoall_module));
  }
  if (first.bytes() >= kMinDirectBlock) {
    return exchange_with_all(
        team, [&](int rank) { return call.incoming.of(rank); },
        [&](int rank) { return call.outgoing.of(rank); },
        [&] { mca::copy(call.incoming.of(team.rank()), call.outgoing.of(team.rank())); });
  }
  const int block = static_cast<int>(first.bytes());
  AsBytes outgoing(call.outgoing.all(team.size()), true);
  AsBytes incoming(call.incoming.all(team.size()), false);
  check(table.coll_alltoall(outgoing.data(), block, MPI_BYTE, incoming.data(), block, MPI_BYTE,
                            module.communicator(), table.coll_alltoall_module));
  incoming.write_back();
}

}  // namespace sm_ll::coll
