find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(sm_ll_routing STATIC
  audit.cpp balance.cpp booting.cpp choices.cpp crowding.cpp fabric.cpp guid_file.cpp home_ports.cpp layout.cpp
  node_records.cpp numbering.cpp port_listing.cpp ranking.cpp repair.cpp router.cpp shift.cpp table_file.cpp
  text.cpp topology_file.cpp turn_order.cpp)
target_link_libraries(sm_ll_routing PUBLIC fmt::fmt)

sm_ll_add_command(sm_ll-route main.cpp report.cpp)
target_link_libraries(sm_ll-route PRIVATE sm_ll_routing CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(sm_ll-route PRIVATE SM_LL_VERSION="${PROJECT_VERSION}")
# No time is spent in these two files, and optimising their libraries' templates is slow.
target_compile_options(sm_ll-route PRIVATE -O0)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/sm_ll-route.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

find_path(OPENSM_HEADERS opensm/osm_opensm.h PATH_SUFFIXES infiniband)
if(OPENSM_HEADERS)
  # OpenSM opens lib<name>.so through the loader's search path, and supplies the osm_ symbols itself.
  add_library(sm_ll_route MODULE opensm/plugin.cpp opensm/subnet.cpp)
  target_include_directories(sm_ll_route SYSTEM PRIVATE ${OPENSM_HEADERS})
  target_link_libraries(sm_ll_route PRIVATE sm_ll_routing)
  target_link_options(sm_ll_route PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/opensm/plugin.exports)
  set_target_properties(sm_ll_route PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS sm_ll_route DESTINATION lib)
else()
  message(STATUS "No OpenSM headers (Debian: libopensm-dev): the OpenSM routing plugin is left out")
endif()

if(BUILD_TESTING)
  add_subdirectory(${PROJECT_SOURCE_DIR}/bench/routing ${PROJECT_BINARY_DIR}/bench/routing)
endif()
