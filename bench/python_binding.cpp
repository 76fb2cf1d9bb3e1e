// Lets mpi4py_cases.py time its cases with the same sampling, hop meter and counters as the C++ ones.
#include "bench/mpi/program.hpp"

namespace {
sm_ll::bench::Catalog catalog;
}

// `run` does so many steps of `operations` operations each; `check` says whether the data were right.
extern "C" [[gnu::visibility("default")]] void sm_ll_bench_add(const char* name, const int* sizes,
                                                               int size_count, int operations,
                                                               void (*prepare)(int bytes),
                                                               void (*run)(long steps), bool (*check)()) {
  using namespace sm_ll::bench;
  catalog.push_back({name, Ranks::kFirstTwo, {sizes, sizes + size_count}, [=](Trial& trial) {
                       prepare(trial.bytes);
                       trial.time_runs(operations, run, check);
                     }});
}

extern "C" [[gnu::visibility("default")]] int sm_ll_bench_main(int argc, char** argv) {
  return sm_ll::bench::run_program(argc, argv, catalog);
}
