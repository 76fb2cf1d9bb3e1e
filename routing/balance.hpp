#pragma once

#include "routing/numbering.hpp"

namespace sm_ll::routing {

// The best tables for the fabric as it is. Each route takes its home ports where they exist and lead
// to the target, and otherwise the detour whose whole path is least loaded.
Tables balanced_tables(const Fabric& fabric, const Ranks& ranks, const Choices& choices,
                       const Numbering& hosts);

}  // namespace sm_ll::routing
