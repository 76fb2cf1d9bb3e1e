find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

sm_ll_add_command(sm_ll-info command.cpp main.cpp open_mpi.cpp parameters.cpp selection.cpp trial.cpp)
target_link_libraries(sm_ll-info PRIVATE Threads::Threads CLI11::CLI11 nlohmann_json::nlohmann_json)
if(TARGET sm_ll_channel)
  target_sources(sm_ll-info PRIVATE job.cpp launcher.cpp node.cpp)
  target_link_libraries(sm_ll-info PRIVATE sm_ll_channel)
else()
  target_sources(sm_ll-info PRIVATE no_node.cpp)
endif()
if(TARGET sm_ll_verbs)
  target_sources(sm_ll-info PRIVATE fabric.cpp)
  target_link_libraries(sm_ll-info PRIVATE sm_ll_verbs sm_ll_paths_client)
else()
  target_sources(sm_ll-info PRIVATE no_fabric.cpp)
endif()
target_compile_definitions(sm_ll-info PRIVATE SM_LL_VERSION="${PROJECT_VERSION}"
                           SM_LL_OPENMPI_VERSION="${SM_LL_OPENMPI_VERSION}" SM_LL_LIBDIR="${SM_LL_LIBDIR}"
                           SM_LL_COMPONENTDIR="${SM_LL_COMPONENTDIR}" SM_LL_DATADIR="${SM_LL_DATADIR}")
# No time is spent here, and optimising the libraries' templates is slow.
target_compile_options(sm_ll-info PRIVATE -O0)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/sm_ll-info.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

add_executable(sm_ll-trial trial_rank.cpp)
target_link_libraries(sm_ll-trial PRIVATE openmpi ${CMAKE_DL_LIBS})
set_target_properties(sm_ll-trial PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_LIBDIR})
install(TARGETS sm_ll-trial DESTINATION ${SM_LL_LIBDIR})
add_dependencies(sm_ll-info sm_ll-trial)
