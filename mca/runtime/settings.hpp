// The parameters of the node's runtime. They bear the BTL's name, also in a job without the BTL.
#pragma once

#include "channel/node.hpp"
#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

enum class Report : uint8_t { none, counters, summary };

struct Settings {
  NodeSettings node;
  bool allows_cma;
  Report report;
};

// The name under which the parameters, the counters and the modex record are known.
const mca_base_component_t& runtime_identity();

void declare_settings();
// A bad value ends the job.
Settings read_settings();

}  // namespace sm_ll::mca
