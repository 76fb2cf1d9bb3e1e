pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs librdmacm)
add_executable(openib_unit_tests asymmetric_mutex_test.cpp connector_test.cpp fake_rdma_cm.cpp port_test.cpp)
target_link_libraries(openib_unit_tests PRIVATE sm_ll_connector sm_ll_verbs GTest::gtest_main Threads::Threads)
target_compile_options(openib_unit_tests PRIVATE -O0)  # a third of the compile time
add_test(NAME openib.unit COMMAND openib_unit_tests)
set_tests_properties(openib.unit PROPERTIES TIMEOUT 120)

add_test(NAME openib.site_check_on_one_node
         COMMAND sh -c ". \"$0\" && exec \"$@\"" ${SM_LL_ENV_SH} /usr/bin/python3 -B
                 ${CMAKE_CURRENT_SOURCE_DIR}/site_check_test.py)
set_tests_properties(openib.site_check_on_one_node PROPERTIES TIMEOUT 300 DISABLED $<NOT:$<TARGET_EXISTS:mca_btl_sm_ll>>)

target_sources(mpi_tests PRIVATE fabric_test.cpp limit_test.cpp)
set(programs fabric_costs first_contact one_message small_path)
foreach(program IN LISTS programs)
  add_executable(${program} ${program}.cpp)
  target_compile_definitions(${program} PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(${program} PRIVATE openmpi)
endforeach()
set_target_properties(small_path PROPERTIES ENABLE_EXPORTS ON)
add_library(openib_preload MODULE preload.cpp ../install/programs/forbid_throw.c)
target_link_libraries(openib_preload PRIVATE PkgConfig::verbs ${CMAKE_DL_LIBS})
add_custom_target(cluster_programs DEPENDS ${programs} openib_preload sm_ll-check)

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
if(TARGET paths_sa_tap AND UMAD2SIM)  # what infiniband.py needs
  set(environment UMAD2SIM=${UMAD2SIM} SM_LL_PATHS=$<TARGET_FILE:sm_ll-paths> SA_TAP=$<TARGET_FILE:paths_sa_tap>
      PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/paths)
  set_tests_properties(openib.guests PROPERTIES ENVIRONMENT "${environment}"
                       ENVIRONMENT_MODIFICATION PATH=path_list_append:/usr/sbin)
endif()
