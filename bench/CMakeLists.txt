# Plain MPI: MPI_C_COMPILER may name the mpicc of any MPI.
find_package(MPI REQUIRED COMPONENTS C)
get_filename_component(mpi_bin ${MPI_C_COMPILER} DIRECTORY)
find_program(SM_LL_BENCH_MPIRUN NAMES mpirun mpiexec HINTS ${mpi_bin} REQUIRED
             DOC "The mpirun that belongs to MPI_C_COMPILER")

# As in peers.py. A loop that happens to straddle a cache line takes twice as long, in one contender's build alone.
add_compile_options(-falign-loops=64)

add_library(sm_ll_bench_harness OBJECT mpi/counters.cpp mpi/hop.cpp mpi/options.cpp mpi/pair.cpp
            mpi/program.cpp mpi/session.cpp mpi/trial.cpp)
target_link_libraries(sm_ll_bench_harness PUBLIC MPI::MPI_C Threads::Threads)
target_compile_definitions(sm_ll_bench_harness PRIVATE SM_LL_VERSION="${PROJECT_VERSION}")

sm_ll_add_command(sm_ll-mpibench mpi/buffer.cpp mpi/collective.cpp mpi/collective_cases.cpp mpi/main.cpp
                  mpi/one_sided.cpp mpi/point_to_point.cpp mpi/resources.cpp mpi/stencil.cpp)
add_library(sm_ll_bench_binding MODULE python_binding.cpp)
set_target_properties(sm_ll_bench_binding PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_LIBDIR})
install(TARGETS sm_ll_bench_binding DESTINATION ${SM_LL_LIBDIR})
foreach(target sm_ll-mpibench sm_ll_bench_binding)
  target_link_libraries(${target} PRIVATE sm_ll_bench_harness)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endforeach()

# The driver, and the sources that it compiles for each peer.
set(data ${SM_LL_DATADIR}/bench)
file(GLOB shipped CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py sm_ll_bench/*.py mpi/*)
foreach(file IN LISTS shipped)
  configure_file(${file} ${PROJECT_BINARY_DIR}/${data}/${file} COPYONLY)
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${data}/mpirun-path CONTENT "${SM_LL_BENCH_MPIRUN}\n")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${data}/version CONTENT "${PROJECT_VERSION}\n")
install(DIRECTORY ${PROJECT_BINARY_DIR}/${data} DESTINATION ${SM_LL_DATADIR} PATTERN __pycache__ EXCLUDE)
configure_file(sm_ll-bench ${PROJECT_BINARY_DIR}/bin/sm_ll-bench COPYONLY)
install(PROGRAMS sm_ll-bench DESTINATION bin)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/sm_ll-bench.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
