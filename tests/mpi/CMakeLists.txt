find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp harness/*.cpp models/*.cpp)
add_executable(mpi_tests ${sources})
target_compile_definitions(mpi_tests PRIVATE OMPI_SKIP_MPICXX)
target_compile_options(mpi_tests PRIVATE -O1)
target_link_libraries(mpi_tests PRIVATE openmpi GTest::gtest fmt::fmt Threads::Threads)

# The verbs tests run the same program in their guests, also when the node's components are not built.
if("node" IN_LIST SM_LL_PARTS)
  pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
  add_executable(deny_single_copy scenarios/deny_single_copy.cpp)
  target_link_libraries(deny_single_copy PRIVATE PkgConfig::seccomp)
  include(Matrix.cmake)
  file(GLOB job_lists CONFIGURE_DEPENDS jobs/*.cmake)
  foreach(job_list IN LISTS job_lists)
    include(${job_list})
  endforeach()
endif()
