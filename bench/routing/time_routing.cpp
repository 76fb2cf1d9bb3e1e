// Times the library on an ibnetdiscover file, from the parsed fabric to finished tables. Prints JSON.
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "routing/audit.hpp"
#include "routing/router.hpp"
#include "routing/text.hpp"
#include "routing/topology_file.hpp"

int main(int argc, char** argv) try {
  using namespace sm_ll::routing;
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t kRuns = 5;
  if (argc != 2) throw Error("usage: time_routing TOPOLOGY");
  const Fabric fabric = read_file(argv[1], read_topology);

  std::array<double, kRuns> wall{};
  std::array<double, kRuns> cpu{};
  for (std::size_t run = 0; run < kRuns; ++run) {
    const auto start = Clock::now();
    const std::clock_t cpu_start = std::clock();
    const Tables tables = Router(fabric).route();
    cpu[run] = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
    wall[run] = std::chrono::duration<double>(Clock::now() - start).count();
    if (run == 0) require_flawless(fabric, tables);
  }
  std::ranges::sort(wall);
  std::ranges::sort(cpu);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{{\"seconds\": {:.4f}, \"cpu_seconds\": {:.4f}, \"peak_mib\": {:.1f}}}\n", wall[kRuns / 2],
             cpu[kRuns / 2], static_cast<double>(usage.ru_maxrss) / 1024);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
