// The time of a hit through the client that ranks use, and the table's bytes per record.
#include <benchmark/benchmark.h>

#include "bench/paths/simulated_node.hpp"
#include "paths/client.hpp"
#include "paths/listener.hpp"

using namespace sm_ll::paths;

namespace {

void hit(benchmark::State& state) {
  const ScratchDirectory directory;
  TableWriter writer(directory.path());
  const Listener listener(directory.path());
  std::vector<PathKey> keys;
  for (std::size_t host = 0; std::cmp_less(host, state.range(0)); ++host) {
    keys.push_back({host_gid(0), host_gid(host)});
    writer.publish(keys.back(), std::array{make_record(keys.back(), host + 1)}, {});
  }
  std::ranges::shuffle(keys, std::mt19937(1));

  Client client(directory.path());
  std::size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    Lookup result = client.lookup(keys[next]);
    benchmark::DoNotOptimize(result);
    if (result.outcome != Outcome::kHit) return state.SkipWithError("a lookup missed");
    if (++next == keys.size()) next = 0;
  }
  state.counters["bytes_per_record"] =
      static_cast<double>(writer.table().bytes()) / static_cast<double>(keys.size());
}

}  // namespace

BENCHMARK(hit)->Arg(648)->Arg(11664)->Arg(49151);
BENCHMARK_MAIN();
