# The algorithms need no running Open MPI, so tests/coll runs hundreds of ranks of them in one thread.
add_library(sm_ll_algorithms OBJECT
  agreement.cpp allgather.cpp alltoall.cpp bcast.cpp collective_buffer.cpp direct.cpp gather_scatter.cpp
  kernels.cpp operation.cpp pacer.cpp reducer.cpp reductions.cpp scans.cpp slices.cpp team.cpp tree.cpp)
target_link_libraries(sm_ll_algorithms PUBLIC sm_ll_core)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Else each call's arguments are cleared by a string instruction, which waits for the last call's stores.
  target_compile_options(sm_ll_algorithms PUBLIC -mstringop-strategy=libcall)
endif()
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS "-O3;-falign-loops=64")

sm_ll_add_component(mca_coll_sm_ll
  component.cpp engine.cpp entry_points.cpp forced_algorithms.cpp intercommunicators.cpp internal_calls.cpp
  module.cpp neighbors.cpp persistent_tags.cpp request.cpp roster.cpp)
target_link_libraries(mca_coll_sm_ll PRIVATE sm_ll_algorithms sm_ll_core)
set_target_properties(sm_ll_algorithms mca_coll_sm_ll PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
