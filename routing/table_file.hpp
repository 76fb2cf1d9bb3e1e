#pragma once

#include <iosfwd>

#include "routing/tables.hpp"

namespace sm_ll::routing {

// Reads the output of dump_fts, ibroute or write_tables, or OpenSM's opensm-lfts.dump. Like OpenSM, it
// follows a row's port GUID to a changed LID, and skips switches and hosts that have left the fabric.
Tables read_tables(std::istream& stream, const Fabric& fabric);

// In the form that `opensm -R file -U` loads.
void write_tables(std::ostream& stream, const Fabric& fabric, const Tables& tables);

}  // namespace sm_ll::routing
