pkg_check_modules(verbs IMPORTED_TARGET libibverbs librdmacm)
if(NOT verbs_FOUND)
  message(STATUS "No libibverbs or librdmacm: the openib transport is left out "
                 "(Debian: apt-get install libibverbs-dev librdmacm-dev)")
  return()
endif()

# The parts that need no Open MPI, so that they can be tested without it.
add_library(sm_ll_verbs STATIC asymmetric_mutex.cpp buffers.cpp locked_memory.cpp port.cpp port_choice.cpp reach.cpp)
target_link_libraries(sm_ll_verbs PUBLIC PkgConfig::verbs PkgConfig::hwloc sm_ll_paths_client)
add_library(sm_ll_connector OBJECT connector.cpp connector_calls.cpp)
target_link_libraries(sm_ll_connector PRIVATE PkgConfig::verbs PkgConfig::hwloc)

sm_ll_add_component(mca_btl_openib component.cpp connector_thread.cpp link_table.cpp module.cpp parameters.cpp
                    queues.cpp receive_queue.cpp registrar.cpp sender.cpp transport.cpp)
target_link_libraries(mca_btl_openib PRIVATE sm_ll_connector sm_ll_verbs)

if(SM_LL_OPENMPI_VERSION VERSION_LESS 5)
  sm_ll_add_component(mca_allocator_sm_ll precedence.cpp)
  add_dependencies(mca_btl_openib mca_allocator_sm_ll)
endif()

sm_ll_add_command(sm_ll-check check.cpp)
target_compile_definitions(sm_ll-check PRIVATE OMPI_SKIP_MPICXX SM_LL_VERSION="${PROJECT_VERSION}")
target_link_libraries(sm_ll-check PRIVATE openmpi)
set_target_properties(sm_ll-check PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/sm_ll-check.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
