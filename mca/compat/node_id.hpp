// The launcher's number for the node of any rank of our job. It takes no message to that rank.
#pragma once

#include <cstdint>
#include <optional>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Empty under a launcher that numbers no nodes.
std::optional<uint32_t> node_id_of(opal_process_name_t name);

}  // namespace sm_ll::mca
