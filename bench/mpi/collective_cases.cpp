// Cases that time collectives and the making of communicators.
#include <algorithm>

#include "bench/mpi/catalog.hpp"
#include "bench/mpi/collective.hpp"

namespace sm_ll::bench {
namespace {

// Each call has the next of so many roots. A step has two of them, so that a pair's samples weigh both alike.
void time_collective(Trial& trial, const Collective& collective, int roots) {
  Operands operands(trial, collective.flow);
  const int calls = std::min(roots, 2);
  int root = roots - 1;
  const auto call = [&] {
    root = root + 1 == roots ? 0 : root + 1;
    collective.call(operands, root);
  };
  const auto step = [&] {
    for (int i = 0; i < calls; ++i) call();
  };
  const auto check = [&] {
    bool intact = collective.take(operands, root);
    for (int i = 0; i < calls && roots > 1; ++i) {
      call();
      intact &= collective.take(operands, root);
    }
    return intact;
  };
  trial.time(calls, step, check);
}

void barrier(Trial& trial) {
  const auto step = [&] { MPI_Barrier(trial.comm); };
  trial.time(1, step, [] { return true; });
}

void ibarrier(Trial& trial) {
  const auto step = [&] {
    MPI_Request request{};
    MPI_Ibarrier(trial.comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  };
  trial.time(1, step, [] { return true; });
}

// The barrier counts whatever a library puts off until first use.
template <typename Make>
void time_communicator(Trial& trial, int expected_rank, Make make) {
  bool right = true;
  const auto step = [&] {
    MPI_Comm made{};
    make(&made);
    MPI_Barrier(made);
    right &= rank_in(made) == expected_rank;
    MPI_Comm_free(&made);
  };
  trial.time(1, step, [&] { return right; });
}

void comm_dup(Trial& trial) {
  time_communicator(trial, trial.rank, [&](MPI_Comm* made) { MPI_Comm_dup(trial.comm, made); });
}

void comm_split(Trial& trial) {
  const int reversed = trial.ranks - 1 - trial.rank;
  time_communicator(trial, reversed, [&](MPI_Comm* made) { MPI_Comm_split(trial.comm, 0, reversed, made); });
}

}  // namespace

void add_collectives(Catalog& catalog) {
  const auto add = [&](const std::string& group, std::span<const Collective> collectives,
                       const std::vector<int>& sizes) {
    for (const Collective& collective : collectives) {
      catalog.push_back({group + collective.name, Ranks::kAll, sizes, [&collective](Trial& trial) {
                           time_collective(trial, collective, collective.rooted() ? trial.ranks : 1);
                         }});
    }
  };
  catalog.push_back({"coll/barrier", Ranks::kAll, {0}, barrier});
  add("coll/", main_collectives(), {8, 512, 8 * kKiB, 128 * kKiB, kMiB});
  catalog.push_back({"morecoll/bcast_one_root", Ranks::kAll, {8, kKiB}, [](Trial& trial) {
                       time_collective(trial, main_collectives().front(), 1);
                     }});
  catalog.push_back({"morecoll/ibarrier", Ranks::kAll, {0}, ibarrier});
  add("morecoll/", other_collectives(), {8, 8 * kKiB, kMiB});
  catalog.push_back({"comm/dup", Ranks::kAll, {0}, comm_dup});
  catalog.push_back({"comm/split", Ranks::kAll, {0}, comm_split});
}

}  // namespace sm_ll::bench
