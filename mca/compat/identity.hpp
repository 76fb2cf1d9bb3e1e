// The name and interface version by which Open MPI knows our PML and coll components.
#pragma once

#include "mca/compat/open_mpi.hpp"

#define SM_LL_NAME_AND_VERSION   \
  .mca_component_name = "sm_ll", \
  MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION)

namespace sm_ll::mca {

#if OMPI_MAJOR_VERSION < 5
inline mca_base_component_t pml_identity() { return {MCA_PML_BASE_VERSION_2_0_0, SM_LL_NAME_AND_VERSION}; }
inline mca_base_component_t coll_identity() { return {MCA_COLL_BASE_VERSION_2_0_0, SM_LL_NAME_AND_VERSION}; }
#else
inline mca_base_component_t pml_identity() { return {MCA_PML_BASE_VERSION_2_1_0, SM_LL_NAME_AND_VERSION}; }
inline mca_base_component_t coll_identity() { return {MCA_COLL_BASE_VERSION_2_4_0, SM_LL_NAME_AND_VERSION}; }
#endif

}  // namespace sm_ll::mca
