# Jobs in the surroundings that a site may have: containers, another Open MPI, and memory checkers.
set(install_tests ${PROJECT_SOURCE_DIR}/tests/install)
set(site ${install_tests}/scenarios)
set(libraries ${PROJECT_BINARY_DIR}/${SM_LL_LIBDIR})

add_executable(exchange ${install_tests}/programs/exchange.c)
target_compile_options(exchange PRIVATE -O0)  # Valgrind's reports must name its functions.
target_link_libraries(exchange PRIVATE openmpi)
add_library(other_open_mpi MODULE ${install_tests}/programs/other_open_mpi.c)
target_include_directories(other_open_mpi SYSTEM PRIVATE $<TARGET_PROPERTY:openmpi,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(other_open_mpi PRIVATE _GNU_SOURCE)
target_link_libraries(other_open_mpi PRIVATE ${CMAKE_DL_LIBS})
add_library(forbid_throw MODULE ${install_tests}/programs/forbid_throw.c)

set(exchange $<TARGET_FILE:exchange>)
add_job(site.hidden_prefix ${site}/hidden_prefix ${libraries} ${exchange})
add_job(site.parameter_file ${site}/parameter_file ${libraries} ${exchange})
add_job(site.other_build ${site}/wrong_open_mpi "its opal_convertor_t has"
        env LD_PRELOAD=$<TARGET_FILE:other_open_mpi> OTHER_OPEN_MPI=size ${exchange})
if(TARGET mca_btl_openib)
  add_job(site.own_openib ${site}/own_openib ${exchange})
  add_job(site.openib_alone ${site}/openib_alone ${libraries} -DMPI_C_COMPILER=${MPI_C_COMPILER}
          -DSM_LL_OPENMPI_SOURCE=${SM_LL_OPENMPI_SOURCE})
endif()

add_job(checkers.asan_c ${site}/under_asan mpicc ${install_tests}/programs/exchange.c)
add_job(checkers.asan_fortran ${site}/under_asan mpifort ${install_tests}/programs/exchange.f90)
add_job(checkers.valgrind ${site}/under_valgrind ${exchange})
