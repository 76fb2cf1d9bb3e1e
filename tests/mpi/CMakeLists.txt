find_package(fmt REQUIRED)

add_executable(mpi_tests
  harness/counters.cpp harness/job.cpp harness/main.cpp harness/payload.cpp harness/process.cpp
  models/collective_model.cpp
  collective_test.cpp point_to_point_test.cpp spawn_test.cpp window_test.cpp)
target_compile_definitions(mpi_tests PRIVATE OMPI_SKIP_MPICXX)
target_compile_options(mpi_tests PRIVATE -O1)
target_link_libraries(mpi_tests PRIVATE openmpi GTest::gtest fmt::fmt Threads::Threads)
