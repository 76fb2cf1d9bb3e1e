// Cases that measure memory, CPU and stalls. Libraries keep what they allocate: give each a job of its own.
#include <algorithm>
#include <ctime>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "bench/mpi/asleep.hpp"
#include "bench/mpi/catalog.hpp"
#include "bench/mpi/collective.hpp"
#include "bench/mpi/stencil.hpp"

namespace sm_ll::bench {
namespace {

constexpr int kMainTag = 1;
constexpr int kOtherTag = 2;
constexpr int kRegularMessages = 20;  // past the 16 after which vader gives a pair a fast box

double kib_in(const std::string& file, const std::string& field) {
  std::ifstream lines("/proc/self/" + file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(field + ":")) return std::stod(line.substr(field.size() + 1));
  }
  throw std::runtime_error("/proc/self/" + file + " has no " + field);
}

void talk_to_everyone(const Trial& trial, int bytes, int rounds) {
  const Buffer out(bytes, Origin{trial.rank});
  Buffer in(bytes * trial.ranks);
  std::vector<MPI_Request> requests;
  for (int round = 0; round < rounds; ++round) {
    requests.clear();
    for (int shift = 1; shift < trial.ranks; ++shift) {
      const int from = (trial.rank + trial.ranks - shift) % trial.ranks;
      const int to = (trial.rank + shift) % trial.ranks;
      MPI_Irecv(in.at(from * bytes), bytes, MPI_BYTE, from, kMainTag, trial.comm, &requests.emplace_back());
      MPI_Isend(out.at(), bytes, MPI_BYTE, to, kMainTag, trial.comm, &requests.emplace_back());
    }
    wait_asleep(requests);
  }
  for (int from = 0; from < trial.ranks; ++from) {
    require_intact(from == trial.rank || in.take(from * bytes, bytes, {from}));
  }
}

void record_memory(Trial& trial) {
  mean_asleep(0, trial.comm);  // A barrier: a page's share depends on who else has touched it.
  const double shared = kib_in("smaps_rollup", "Pss_Shmem");
  const double tables = kib_in("status", "VmPTE");
  trial.record("shared KiB", mean_asleep(shared, trial.comm));
  trial.record("page tables KiB", mean_asleep(tables, trial.comm));
}

void footprint(Trial& trial) {
  talk_to_everyone(trial, 64, kRegularMessages);
  talk_to_everyone(trial, 2 * kKiB, 1);
  const Buffer out(kMiB, Origin{trial.rank});
  Buffer in(kMiB);
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(in.at(), kMiB, MPI_BYTE, trial.previous, kMainTag, trial.comm, &requests[0]);
  MPI_Isend(out.at(), kMiB, MPI_BYTE, trial.next, kMainTag, trial.comm, &requests[1]);
  wait_asleep(requests);
  require_intact(in.take({trial.previous}));
  record_memory(trial);
}

void memory_after_stencil(Trial& trial) {
  for (const int face_bytes : kStencilFaces) {
    Stencil stencil(trial, face_bytes);
    for (int step = 0; step < kRegularMessages; ++step) {
      wait_asleep(stencil.post());
      require_intact(stencil.read());
    }
  }
  record_memory(trial);
}

// The last rank polls for something else for a second, while the others are free to run ahead.
template <typename Call>
void flood(Trial& trial, Call call) {
  for (int warm_up = 0; warm_up < 100; ++warm_up) {
    call();
    MPI_Barrier(trial.comm);
  }
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
  const double before = kib_in("status", "VmRSS");
  const double shared_before = kib_in("status", "RssShmem");
  MPI_Barrier(trial.comm);
  for (const double start = now(); trial.rank == trial.ranks - 1 && now() - start < 1;) {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, kOtherTag, trial.comm, &found, MPI_STATUS_IGNORE);
  }
  for (long i = 0; i < trial.effort.flood_calls; ++i) call();
  MPI_Barrier(trial.comm);
  const auto record = [&](const char* metric, double kib) {
    trial.record(metric, reduce_all(std::max(kib, 0.0), MPI_MAX, trial.comm) / kKiB);
  };
  record("growth MiB", kib_in("status", "VmHWM") - before);
  record("of which shared MiB", kib_in("status", "RssShmem") - shared_before);
}

void flood_sends(Trial& trial) {
  Buffer buffer(trial.bytes, Origin{trial.rank});
  flood(trial, [&] {
    if (trial.rank == 0) MPI_Send(buffer.at(), trial.bytes, MPI_BYTE, 1, kMainTag, trial.comm);
    if (trial.rank == 1)
      MPI_Recv(buffer.at(), trial.bytes, MPI_BYTE, 0, kMainTag, trial.comm, MPI_STATUS_IGNORE);
  });
  require_intact(buffer.take({0}));
}

void flood_collective(Trial& trial, const Collective& collective) {
  const bool to_root = collective.flow == Flow::kGather || collective.flow == Flow::kReduce;
  const int root = to_root ? trial.ranks - 1 : 0;
  Operands operands(trial, collective.flow);
  flood(trial, [&] { collective.call(operands, root); });
  require_intact(collective.take(operands, root));
}

void last_wanted_first(Trial& trial) {
  constexpr int kSends = 140'000;
  const int bytes = trial.bytes;
  if (bytes > 8 * kKiB) throw std::runtime_error("this case takes sizes up to 8 KiB");
  Buffer buffer(kSends * bytes, Origin{trial.rank});
  std::vector<MPI_Request> requests;
  requests.reserve(kSends);
  const auto tag = [](int i) { return i == kSends - 1 ? kOtherTag : kMainTag; };
  MPI_Barrier(trial.comm);
  const double start = now();
  for (int i = 0; i < kSends; ++i) {
    if (trial.rank == 0) {
      MPI_Isend(buffer.at(i * bytes), bytes, MPI_BYTE, 1, tag(i), trial.comm, &requests.emplace_back());
    } else {
      const int wanted = (i + kSends - 1) % kSends;
      MPI_Recv(buffer.at(wanted * bytes), bytes, MPI_BYTE, 0, tag(wanted), trial.comm, MPI_STATUS_IGNORE);
    }
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  trial.record("s", reduce_all(now() - start, MPI_MAX, trial.comm));
  require_intact(buffer.take({0}));
}

// Rank 0 comes three seconds late.
template <typename Meet>
void idle(Trial& trial, Meet meet) {
  MPI_Barrier(trial.comm);
  const double start = now();
  const std::clock_t cpu_start = std::clock();
  if (trial.rank == 0) std::this_thread::sleep_for(std::chrono::seconds(3));
  meet();
  const double share = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC / (now() - start);
  trial.record("% CPU", reduce_all(100 * share, MPI_MAX, trial.comm));
}

void idle_in_receive(Trial& trial) {
  idle(trial, [&] {
    if (trial.rank == 0) MPI_Send(nullptr, 0, MPI_BYTE, 1, kMainTag, trial.comm);
    if (trial.rank == 1) MPI_Recv(nullptr, 0, MPI_BYTE, 0, kMainTag, trial.comm, MPI_STATUS_IGNORE);
  });
}

void idle_in_barrier(Trial& trial) {
  idle(trial, [&] { MPI_Barrier(trial.comm); });
}

}  // namespace

void add_resources(Catalog& catalog) {
  catalog.push_back({"memory/footprint", Ranks::kAll, {0}, footprint});
  catalog.push_back({"memory/after_stencil", Ranks::kAll, {0}, memory_after_stencil});
  catalog.push_back({"growth/send", Ranks::kFirstTwo, {kKiB}, flood_sends});
  for (const auto collectives : {main_collectives(), other_collectives()}) {
    for (const Collective& collective : collectives) {
      if (!collective.rooted() && collective.flow != Flow::kScan && collective.flow != Flow::kExscan)
        continue;
      catalog.push_back(
          {std::string("growth/") + collective.name, Ranks::kAll, {kKiB}, [&collective](Trial& trial) {
             flood_collective(trial, collective);
           }});
    }
  }
  catalog.push_back({"backlog/last_wanted_first", Ranks::kFirstTwo, {8}, last_wanted_first});
  catalog.push_back({"idle/recv", Ranks::kFirstTwo, {0}, idle_in_receive});
  catalog.push_back({"idle/barrier", Ranks::kAll, {0}, idle_in_barrier});
}

}  // namespace sm_ll::bench
