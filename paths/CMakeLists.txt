# What a rank links. It needs nothing but libc.
add_library(sm_ll_paths_client STATIC client.cpp status.cpp table.cpp text.cpp)

if(NOT "paths" IN_LIST SM_LL_PARTS)
  return()
endif()

pkg_check_modules(paths_rdma IMPORTED_TARGET libibumad libibverbs)
if(NOT paths_rdma_FOUND)
  message(STATUS "sm_ll-paths is left out: it needs libibumad and libibverbs (libibumad-dev, libibverbs-dev)")
  return()
endif()
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The daemon without its devices, which tests and benchmarks drive too.
add_library(sm_ll_paths_cache STATIC fair_queue.cpp listener.cpp mad.cpp port_cache.cpp port_cache_events.cpp
            port_cache_queries.cpp sa_health.cpp subscription.cpp table_writer.cpp)
target_link_libraries(sm_ll_paths_cache PUBLIC sm_ll_paths_client Threads::Threads)
target_include_directories(sm_ll_paths_cache SYSTEM PUBLIC ${paths_rdma_INCLUDE_DIRS})

sm_ll_add_command(sm_ll-paths main.cpp local_port.cpp mad_channel.cpp port_set.cpp serve.cpp)
target_link_libraries(sm_ll-paths PRIVATE sm_ll_paths_cache PkgConfig::paths_rdma CLI11::CLI11
                      nlohmann_json::nlohmann_json)
# Optimising the option parser would triple its compile time.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS SM_LL_VERSION="${PROJECT_VERSION}")

# The unit names the command by its full path, which `cmake --install --prefix` may still change.
install(CODE "set(command \"\${CMAKE_INSTALL_PREFIX}/bin/sm_ll-paths\")
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/sm_ll-paths.service.in\"
                 \"${CMAKE_CURRENT_BINARY_DIR}/sm_ll-paths.service\" @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sm_ll-paths.service DESTINATION lib/systemd/system)

install(FILES ${PROJECT_SOURCE_DIR}/docs/man/sm_ll-paths.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

add_subdirectory(${PROJECT_SOURCE_DIR}/bench/paths ${PROJECT_BINARY_DIR}/bench/paths)
