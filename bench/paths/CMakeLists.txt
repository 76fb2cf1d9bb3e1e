add_library(paths_simulated_fabric STATIC EXCLUDE_FROM_ALL simulated_fabric.cpp)
target_link_libraries(paths_simulated_fabric PUBLIC sm_ll_paths_cache)

# Not built by default: cmake --build build --target paths_benchmarks
add_executable(paths_sa_packets EXCLUDE_FROM_ALL sa_packets.cpp)
target_link_libraries(paths_sa_packets PRIVATE paths_simulated_fabric)
add_custom_target(paths_benchmarks DEPENDS paths_sa_packets)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(paths_hit EXCLUDE_FROM_ALL hit.cpp)
  target_link_libraries(paths_hit PRIVATE sm_ll_paths_cache benchmark::benchmark)
  add_dependencies(paths_benchmarks paths_hit)
else()
  message(STATUS "The path cache's hit benchmark is left out: it needs Google Benchmark (libbenchmark-dev)")
endif()
