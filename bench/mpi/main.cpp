// sm_ll-mpibench: plain MPI, so that the same source measures every MPI.
#include "bench/mpi/program.hpp"

int main(int argc, char** argv) {
  using namespace sm_ll::bench;
  Catalog catalog;
  add_point_to_point(catalog);
  add_stencil(catalog);
  add_one_sided(catalog);
  add_collectives(catalog);
  add_resources(catalog);
  return run_program(argc, argv, catalog);
}
