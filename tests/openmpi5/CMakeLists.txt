# The whole tree, with the tests that only Open MPI 5 can run. The script `run` configures this folder.
cmake_minimum_required(VERSION 4.4)
project(sm_ll_on_openmpi5 LANGUAGES C CXX)
enable_testing()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

set(SM_LL_PARTS "node;openib;bench" CACHE STRING "Parts to build")
set(tree ${PROJECT_SOURCE_DIR}/../..)
add_subdirectory(${tree} sm_ll)

# This second build of the tests must be quick.
target_sources(mpi_tests PRIVATE partitioned_test.cpp)
target_compile_options(mpi_tests PRIVATE -O0)
set_source_files_properties(${tree}/tests/mpi/harness/payload.cpp TARGET_DIRECTORY mpi_tests
                            PROPERTIES COMPILE_OPTIONS -O1)

# Given two programs, mpirun crashes in this component of PMIx. Without it, --mca reaches only the first.
set_property(TEST mpi.single_copy_denied.one_rank mpi.single_copy_denied.lane_off DIRECTORY ${tree}/tests/mpi
             PROPERTY ENVIRONMENT_MODIFICATION PMIX_MCA_pmdl=set:^ompi OMPI_MCA_btl=set:sm_ll,openib)
set_property(TEST mpi.single_copy_denied.lane_off DIRECTORY ${tree}/tests/mpi
             APPEND PROPERTY ENVIRONMENT_MODIFICATION OMPI_MCA_pml_sm_ll_enable=set:0)

add_executable(sessions sessions.cpp)
target_link_libraries(sessions PRIVATE openmpi)

add_executable(dead_peer dead_peer.cpp)
target_link_libraries(dead_peer PRIVATE openmpi)
set_target_properties(dead_peer PROPERTIES ENABLE_EXPORTS ON)

add_library(mca_accelerator_fake MODULE fake_gpu.cpp)
target_include_directories(mca_accelerator_fake PRIVATE ${tree})
target_link_libraries(mca_accelerator_fake PRIVATE openmpi)
set_target_properties(mca_accelerator_fake PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY fake_gpu)

add_custom_target(components DEPENDS mca_btl_sm_ll mca_pml_sm_ll mca_coll_sm_ll)
add_custom_target(tested DEPENDS components mca_btl_openib mpi_tests sessions dead_peer exit_handlers
                  mca_accelerator_fake preempt_at_unlock)
add_custom_target(benchmarked DEPENDS components sm_ll-mpibench)

# Each job must exit with 0 and print nothing.
function(add_check name)
  add_test(NAME openmpi5.${name} COMMAND ${ARGN})
  set_tests_properties(openmpi5.${name} PROPERTIES TIMEOUT 330 FAIL_REGULAR_EXPRESSION "." LABELS openmpi5
                       ENVIRONMENT SM_LL_ENV_SH=${PROJECT_BINARY_DIR}/sm_ll/share/sm_ll/env.sh)
endfunction()

set(launch ${tree}/tests/mpi/launch)
set(counted ${PROJECT_SOURCE_DIR}/counted)
set(program $<TARGET_FILE:mpi_tests>)
set(lane_off --mca pml_sm_ll_enable 0)

set(partitioned ${program} --gtest_filter=Partitioned.*)
add_check(partitioned ${launch} -n 3 ${partitioned} --nonzero=lane_messages)
add_check(partitioned.lane_off ${launch} ${lane_off} -n 3 ${partitioned} --nonzero=btl_messages)

foreach(scenario again around_world threads late_threads)
  add_check(sessions.${scenario} ${counted} lane_messages -n 3 $<TARGET_FILE:sessions> ${scenario})
endforeach()
add_check(sessions.early_end ${counted} btl_messages -n 3 $<TARGET_FILE:sessions> early_end)

set(brief ${program} --gtest_filter=Modes.*:Collectives.Plain:Errors.*:Restarts.* --scale=0.1)
add_check(fault_tolerance ${launch} --with-ft ulfm -n 2 ${brief} --nonzero=btl_messages
          --zero=lane_messages,shared_collectives,message_collectives)
# Ranks that yield offer each other no part of a copy. The launcher may never end MPI_Finalize's fence after a death.
foreach(scenario sender receiver persistent buffered restarted)
  add_check(dead_peer.${scenario} ${tree}/tests/mpi/scenarios/says "rank 0 has survived" ${launch} --with-ft ulfm
            --mca mpi_yield_when_idle 0 --mca async_mpi_finalize 1 -n 2 $<TARGET_FILE:dead_peer> ${scenario})
endforeach()
add_check(wrong_version ${PROJECT_SOURCE_DIR}/wrong_version /other-build/lib/sm_ll/components ${program}
          --gtest_filter=Modes.SendrecvReplace)

set(general ${program} --scale=0.1
    --gtest_filter=Sizes.*:Modes.*:Matching.*:Datatypes.*:Truncation.*:Collectives.*:Intercommunicators.*:Windows.*)
set(threads ${program} --gtest_filter=Threads.* --scale=0.1 --thread-multiple)
set(by_btl --nonzero=btl_messages --zero=lane_messages)
add_check(lane_on ${launch} -n 3 ${general} --nonzero=lane_messages,shared_collectives)
add_check(lane_off ${launch} ${lane_off} -n 3 ${general} ${by_btl} --nonzero=single_copy_bytes)
add_check(lane_on.threads ${launch} -n 2 ${threads} --nonzero=lane_messages)
add_check(lane_off.threads ${launch} ${lane_off} -n 2 ${threads} ${by_btl})
add_check(spawn ${launch} -n 2 ${program} --gtest_filter=OtherJobs.Spawned* --scale=0.2 --nonzero=guest_links)
# With or without sm_ll, han gathers wrong bytes if the ranks' datatypes differ.
add_check(two_hosts ${tree}/tests/mpi/scenarios/two_hosts 2 2 --mca coll ^han ${program} --scale=0.05
          --gtest_filter=Matching.*:Collectives.*:Windows.* --nonzero=lane_messages)

# One rank sees a GPU. No get may touch its buffers, so nothing is left for the kernel's copy.
set(scenarios ${tree}/tests/mpi/scenarios)
set(with_gpu SYSTEM_DEFAULT:${PROJECT_BINARY_DIR}/sm_ll/lib/sm_ll/components:${PROJECT_BINARY_DIR}/fake_gpu)
add_check(one_gpu ${scenarios}/says "because rank 1 uses a GPU" ${launch} ${lane_off} -n 2 ${scenarios}/odd_rank 1
          OMPI_MCA_opal_mca_base_component_path=${with_gpu} ${program} --gtest_filter=Modes.*:Collectives.Plain
          --scale=0.1 ${by_btl} --zero=single_copy_bytes,pipelined_bytes,shared_collectives)
set_property(TEST mpi.requests mpi.network.ob1.truncation mpi.network.ucx mpi.network.ucx.threads mpi.network.cm mpi.cancel_race.network
             mpi.network.ucx.first_sends mpi.choice.only_ucx mpi.odd_rank.collectives DIRECTORY ${tree}/tests/mpi APPEND PROPERTY LABELS openmpi5)
