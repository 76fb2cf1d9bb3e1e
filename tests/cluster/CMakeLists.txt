add_executable(openib_port_tests port_test.cpp)
target_link_libraries(openib_port_tests PRIVATE sm_ll_verbs GTest::gtest_main)
add_test(NAME openib.ports COMMAND openib_port_tests)
set_tests_properties(openib.ports PROPERTIES TIMEOUT 60)

target_sources(mpi_tests PRIVATE fabric_test.cpp)
foreach(program fabric_costs first_contact)
  add_executable(${program} ${program}.cpp)
  target_compile_definitions(${program} PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(${program} PRIVATE openmpi)
endforeach()

if("node" IN_LIST SM_LL_PARTS)
  set(btls sm_ll,openib)
else()
  set(btls self,vader,openib)
endif()
# To run one scenario, add its name, such as Scenarios.test_lost_link, to the command that ctest -V -N prints.
add_test(NAME openib.guests
         COMMAND env BTLS=${btls} BUILD=${PROJECT_BINARY_DIR}
                 sh -c ". \"$0\" && exec \"$@\"" ${SM_LL_ENV_SH}
                 /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/scenarios.py)
set_tests_properties(openib.guests PROPERTIES TIMEOUT 1500 PROCESSORS 2)
