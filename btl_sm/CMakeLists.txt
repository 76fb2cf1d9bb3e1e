sm_ll_add_component(mca_btl_sm_ll component.cpp messenger.cpp module.cpp remote_access.cpp)
target_link_libraries(mca_btl_sm_ll PRIVATE sm_ll_core)
