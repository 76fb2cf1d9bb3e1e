sm_ll_add_component(mca_coll_sm_ll
  board.cpp by_messages.cpp component.cpp kernels.cpp messages.cpp module.cpp movements.cpp paced.cpp reducer.cpp
  reductions.cpp team.cpp tree.cpp)
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_target_properties(mca_coll_sm_ll PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
target_link_libraries(mca_coll_sm_ll PRIVATE sm_ll_core)
