find_package(Boost 1.66 CONFIG REQUIRED)

sm_ll_add_component(mca_pml_sm_ll
  communicators.cpp component.cpp descriptions.cpp inbox.cpp lane.cpp network_calls.cpp probes.cpp receive_calls.cpp
  receive_request.cpp remote_receives.cpp request.cpp send.cpp send_calls.cpp unexpected_limit.cpp waits.cpp)
set_target_properties(mca_pml_sm_ll PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
target_link_libraries(mca_pml_sm_ll PRIVATE sm_ll_core Boost::headers ${CMAKE_DL_LIBS})
