#include "bench/mpi/pair.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "bench/mpi/asleep.hpp"
#include "bench/mpi/trial.hpp"

namespace sm_ll::bench {

MPI_Comm communicator_of(Pair pair) {
  if (size_of(MPI_COMM_WORLD) == 2) return MPI_COMM_WORLD;
  static std::map<Pair, MPI_Comm> made;
  const auto [entry, is_new] = made.try_emplace(pair);
  if (is_new) {
    MPI_Group world{};
    MPI_Group two{};
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, pair.data(), &two);
    MPI_Comm_create_group(MPI_COMM_WORLD, two, 0, &entry->second);
    MPI_Group_free(&two);
    MPI_Group_free(&world);
  }
  return entry->second;
}

void meet_senders(Pair pair, std::span<const int> senders) {
  constexpr int kMessages = 100;
  constexpr int kTag = 3;
  const int rank = rank_in(MPI_COMM_WORLD);
  const std::span<const int> partners = rank == pair[0] || rank == pair[1] ? senders : pair;
  std::vector<MPI_Request> requests(2 * partners.size());
  for (int message = 0; message < kMessages; ++message) {
    std::vector<int> heard(partners.size(), -1);
    for (std::size_t i = 0; i < partners.size(); ++i) {
      MPI_Irecv(&heard[i], 1, MPI_INT, partners[i], kTag, MPI_COMM_WORLD, &requests[2 * i]);
      MPI_Isend(&rank, 1, MPI_INT, partners[i], kTag, MPI_COMM_WORLD, &requests[2 * i + 1]);
    }
    wait_asleep(requests);
    require_intact(std::ranges::equal(heard, partners));
  }
}

}  // namespace sm_ll::bench
