#include "bench/mpi/program.hpp"

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "bench/mpi/asleep.hpp"
#include "bench/mpi/session.hpp"

namespace sm_ll::bench {
namespace {

constexpr const char* kInitCase = "init/init";

void print_list(const Catalog& cases) {
  for (const Case& one : cases) {
    std::printf("%s", one.name.c_str());
    for (const int bytes : one.sizes) std::printf(" %d", bytes);
    std::printf("\n");
  }
}

bool mpi_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

void start_mpi(bool thread_multiple) {
  const int wanted = thread_multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, wanted, &level);
  if (level < wanted) throw std::runtime_error("this MPI lacks MPI_THREAD_MULTIPLE");
}

}  // namespace

int run_program(int argc, char** argv, Catalog catalog) try {
  const bool ours_to_start = !mpi_started();
  double init_seconds = 0;
  if (ours_to_start) {
    catalog.push_back({kInitCase, Ranks::kAll, {0}, [&](Trial& trial) {
                         trial.record("ms", 1e3 * reduce_all(init_seconds, MPI_MAX, trial.comm));
                       }});
  }
  const Options options = parse_options(argc, argv, catalog);
  if (options.action == Options::Action::kHelp) std::fputs(kUsage, stdout);
  if (options.action == Options::Action::kVersion) std::puts("sm_ll-mpibench " SM_LL_VERSION);
  if (options.action == Options::Action::kList) print_list(options.cases);
  if (options.action != Options::Action::kRun) return 0;

  if (std::ranges::contains(options.cases, kInitCase, &Case::name)) {
    const double start = now();
    start_mpi(options.thread_multiple);
    init_seconds = now() - start;
  } else if (ours_to_start) {
    with_long_naps([&] { start_mpi(options.thread_multiple); });
  }
  if (size_of(MPI_COMM_WORLD) < 2)
    throw std::runtime_error("needs two ranks or more: start it with mpirun -n 2");
  if (options.driver.empty()) {
    print_table(options);
  } else {
    serve_driver(options);
  }
  if (ours_to_start) with_long_naps(MPI_Finalize);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "sm_ll-mpibench: %s\n", error.what());
  if (mpi_started()) MPI_Abort(MPI_COMM_WORLD, 1);
  return 2;
}

}  // namespace sm_ll::bench
