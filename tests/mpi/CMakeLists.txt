find_package(fmt REQUIRED)

add_executable(mpi_tests
  harness/counters.cpp harness/job.cpp harness/main.cpp harness/payload.cpp harness/process.cpp
  models/collective_model.cpp models/traffic_model.cpp
  ceiling_test.cpp collective_test.cpp datatype_test.cpp matching_test.cpp point_to_point_test.cpp pool_test.cpp
  run_ahead_test.cpp scale_test.cpp sleep_test.cpp spawn_test.cpp thread_test.cpp window_test.cpp)
target_compile_definitions(mpi_tests PRIVATE OMPI_SKIP_MPICXX)
target_compile_options(mpi_tests PRIVATE -O1)
target_link_libraries(mpi_tests PRIVATE openmpi GTest::gtest fmt::fmt Threads::Threads)

# The verbs tests run the same program in their guests, also when the node's components are not built.
if("node" IN_LIST SM_LL_PARTS)
  pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
  add_executable(deny_single_copy scenarios/deny_single_copy.cpp)
  target_link_libraries(deny_single_copy PRIVATE PkgConfig::seccomp)
  include(Matrix.cmake)
endif()
