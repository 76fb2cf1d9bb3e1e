sm_ll_add_component(mca_pml_sm_ll
  ceiling.cpp communicators.cpp component.cpp inbox.cpp probes.cpp receive_request.cpp receives.cpp
  request.cpp send.cpp sends.cpp waits.cpp)
set_target_properties(mca_pml_sm_ll PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
