// paths_sa_packets [NODES [RANKS_PER_NODE [MILLISECONDS_PER_TABLE]]]
// The load on the one SA of a fabric whose nodes all run the cache, and its packets under two other policies.
#include <cstdio>

#include "bench/paths/simulated_fabric.hpp"

using namespace sm_ll::paths;

namespace {

using Pattern = SimulatedFabric::Pattern;

constexpr std::size_t kIdleHours = 24;
constexpr std::size_t kReloadsPerHour = 4;

double seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

void print(const char* phase, const SimulatedFabric::Cost& cost) {
  std::printf("| %s | %.1f | %zu | %zu | %zu | %.1f | %.1f | %zu | %zu |\n", phase, seconds(cost.time),
              cost.sa.tables, cost.sa.other_queries, cost.packets, seconds(cost.sa.busy),
              seconds(cost.sa.max_wait), cost.sa.dropped, cost.fallbacks);
  std::fflush(stdout);
}

void simulate(std::size_t nodes, std::size_t ranks, Duration table_time) {
  std::puts(
      "| Phase | Takes, s | Tables | Other queries | Packets | SA busy, s | Longest wait, s | Dropped |"
      " Pairs left to rdma_cm |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|");
  SimulatedFabric fabric(nodes, table_time);
  print("The daemons start", fabric.start_daemons());
  print("A ring job", fabric.run_job(Pattern::kRing, ranks));
  print("An all-to-all job", fabric.run_job(Pattern::kAllToAll, ranks));
  print("That job again", fabric.run_job(Pattern::kAllToAll, ranks));
  print("An idle day", fabric.idle_for(std::chrono::hours(kIdleHours)));
  print("A new SM changes every LID", fabric.restart_sm());
  // A node's ranks all miss the same pairs, and with no table each further rank takes seconds to simulate.
  print("All-to-all in a partition, 1 rank a node",
        fabric.run_job(Pattern::kAllToAll, 1, SimulatedFabric::kPartition));
  std::printf("\nTrue records of %zu: %zu in the default partition, %zu in the other.\n", nodes * (nodes - 1),
              fabric.true_records(), fabric.true_records(SimulatedFabric::kPartition));
}

void extrapolate(std::size_t nodes, std::size_t ranks) {
  const std::size_t connections = nodes * (nodes - 1) * ranks * ranks / 2;  // only the caller asks
  std::printf(
      "\nA Get is two packets, and a table's RMPP packets are worked out from its length. By arithmetic:\n"
      "no cache costs %zu packets for each ring job and %zu for each all-to-all job;\n"
      "a table for each node every 15 minutes costs %zu packets a day.\n",
      2 * nodes, 2 * connections, kIdleHours * kReloadsPerHour * nodes * table_packets(nodes));
}

}  // namespace

int main(int argc, char** argv) {
  const auto argument = [&](int index, std::size_t preset) {
    return argc > index ? std::strtoul(argv[index], nullptr, 10) : preset;
  };
  const std::size_t nodes = argument(1, 1000);
  const std::size_t ranks = argument(2, 32);
  const std::size_t table_ms = argument(3, 10);
  // Memory grows with the square of the nodes.
  if (nodes < 3 || nodes > 4000 || ranks < 1 || ranks > 512 || table_ms < 1 || table_ms > 1000) {
    std::fprintf(
        stderr,
        "usage: %s [NODES, 3 to 4000 [RANKS_PER_NODE, 1 to 512 [MILLISECONDS_PER_TABLE, 1 to 1000]]]\n",
        argv[0]);
    return 2;
  }
  std::printf(
      "%zu nodes of %zu ranks on one SA that needs %zu ms for a table and %ld us for any other query\n\n",
      nodes, ranks, table_ms, SharedSa::kQueryTime.count());
  simulate(nodes, ranks, std::chrono::milliseconds(table_ms));
  extrapolate(nodes, ranks);
}
