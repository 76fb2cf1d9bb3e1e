// Stands in for fabric.cpp in a build without openib.
#include "info/fabric.hpp"

namespace sm_ll::info {

std::vector<Finding> examine_fabric(const OpenMpi&) {
  return {{"rdma_ports", Status::note, "not examined, since this build has no openib"}};
}

}  // namespace sm_ll::info
