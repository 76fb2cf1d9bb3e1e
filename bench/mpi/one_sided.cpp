// Cases of one-sided communication: rank 0 accesses rank 1's window, one access per epoch.
#include "bench/mpi/buffer.hpp"
#include "bench/mpi/catalog.hpp"

namespace sm_ll::bench {
namespace {

enum class Access { kPut, kGet, kAccumulate };
enum class Epoch { kFence, kLock };
enum class Memory { kUsers, kAllocated };

void one_sided(Trial& trial, Access access, Epoch epoch, Memory memory) {
  const int count = trial.bytes / static_cast<int>(sizeof(double));
  const Buffer origin_buffer(trial.bytes);
  const Buffer target_buffer(trial.bytes);
  const std::span<double> origin = origin_buffer.as<double>();
  double* base = target_buffer.as<double>().data();
  MPI_Win window{};
  if (memory == Memory::kAllocated) {
    MPI_Win_allocate(trial.bytes, 1, MPI_INFO_NULL, trial.comm, static_cast<void*>(&base), &window);
  } else {
    MPI_Win_create(base, trial.bytes, 1, MPI_INFO_NULL, trial.comm, &window);
  }
  const std::span<double> mine = trial.rank == 0 ? origin : std::span(base, origin.size());
  const bool source = trial.rank == (access == Access::kGet ? 1 : 0);

  // Between two barriers, in an epoch of its own, a rank may touch its window in any memory model.
  const auto privately = [&](auto touch) {
    MPI_Barrier(trial.comm);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, trial.rank, 0, window);
    double value = 0;
    for (double& element : mine) touch(element, ++value);
    MPI_Win_unlock(trial.rank, window);
    MPI_Barrier(trial.comm);
  };
  privately([&](double& element, double value) { element = source ? value : 0; });

  const auto transfer = [&] {
    if (access == Access::kPut) MPI_Put(origin.data(), count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE, window);
    if (access == Access::kGet) MPI_Get(origin.data(), count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE, window);
    if (access == Access::kAccumulate) {
      MPI_Accumulate(origin.data(), count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE, MPI_SUM, window);
    }
  };
  long transfers = 0;
  const auto run = [&](long steps) {
    transfers += steps;
    if (epoch == Epoch::kFence) MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    for (long left = steps; left > 0; --left) {
      if (epoch == Epoch::kFence) {
        if (trial.rank == 0) transfer();
        MPI_Win_fence(left == 1 ? MPI_MODE_NOSUCCEED : 0, window);
      } else if (trial.rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        transfer();
        MPI_Win_unlock(1, window);
      }
    }
  };
  const auto check = [&] {
    const double times = access == Access::kAccumulate ? static_cast<double>(transfers) : 1;
    bool intact = true;
    privately([&](double& element, double value) {
      if (source) return;
      intact &= element == times * value;
      element = 0;
    });
    transfers = 0;
    return intact;
  };
  trial.time_runs(1, run, check);
  MPI_Win_free(&window);
}

}  // namespace

void add_one_sided(Catalog& catalog) {
  const auto add = [&](const std::string& name, Access access, Memory memory, const std::vector<int>& sizes) {
    for (const Epoch epoch : {Epoch::kFence, Epoch::kLock}) {
      catalog.push_back({"rma/" + name + (epoch == Epoch::kFence ? "_fence" : "_lock"), Ranks::kFirstTwo,
                         sizes, [=](Trial& trial) { one_sided(trial, access, epoch, memory); }});
    }
  };
  const std::vector sizes{8, 8 * kKiB, kMiB};
  add("put", Access::kPut, Memory::kUsers, sizes);
  add("get", Access::kGet, Memory::kUsers, sizes);
  add("accumulate", Access::kAccumulate, Memory::kUsers, sizes);
  add("allocated_put", Access::kPut, Memory::kAllocated, {8, kMiB});
}

}  // namespace sm_ll::bench
