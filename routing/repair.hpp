#pragma once

#include "routing/choices.hpp"

namespace sm_ll::routing {

// Moves `tables` towards `balanced` no further than needed. An entry changes only if
//   - it is not among the choices,
//   - its path should cross a cable that lies idle, or
//   - its path crosses an overloaded link.
// Returns whether any entry changed.
bool repair(const Fabric& fabric, const Choices& choices, const Tables& balanced, Tables& tables);

}  // namespace sm_ll::routing
