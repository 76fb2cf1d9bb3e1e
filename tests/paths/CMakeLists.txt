if(NOT TARGET sm_ll-paths)
  return()
endif()

add_executable(paths_ranks ranks.cpp)
target_link_libraries(paths_ranks PRIVATE sm_ll_paths_client)
add_library(paths_sa_tap MODULE sa_tap.cpp)
target_link_libraries(paths_sa_tap PRIVATE ${CMAKE_DL_LIBS})

add_executable(paths_unit_tests policy_test.cpp table_test.cpp)
target_link_libraries(paths_unit_tests PRIVATE paths_simulated_fabric GTest::gtest_main)
target_compile_options(paths_unit_tests PRIVATE -O0)  # a third of the compile time
add_test(NAME paths.unit COMMAND paths_unit_tests)
set_tests_properties(paths.unit PROPERTIES TIMEOUT 180)

set(python /usr/bin/python3 -B)
find_library(UMAD2SIM umad2sim PATH_SUFFIXES umad2sim)
if(NOT UMAD2SIM)
  message(STATUS "The path cache's tests on OpenSM are left out: see scripts/packages/paths-test.txt")
  return()
endif()

function(add_simulator_test name)
  add_test(NAME paths.${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment UMAD2SIM=${UMAD2SIM} SM_LL_PATHS=$<TARGET_FILE:sm_ll-paths>
      RANKS=$<TARGET_FILE:paths_ranks> SA_TAP=$<TARGET_FILE:paths_sa_tap>)
  set_tests_properties(paths.${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}"
                       ENVIRONMENT_MODIFICATION PATH=path_list_append:/usr/sbin)
endfunction()

add_simulator_test(changes ${python} on_opensm.py Changes)
add_simulator_test(load ${python} on_opensm.py Load)
add_simulator_test(several_paths ${python} on_opensm.py Paths)
add_simulator_test(ports ${python} on_opensm.py Ports)
add_simulator_test(faults ${python} on_opensm.py Faults)
