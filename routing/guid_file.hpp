#pragma once

#include <iosfwd>

#include "routing/fabric.hpp"

namespace sm_ll::routing {

// One GUID at the start of each line, as in OpenSM's root_guid_file and cn_guid_file.
std::vector<Guid> read_guids(std::istream& stream);

// Marks the roots and the compute hosts. An empty path is skipped.
void apply_guid_files(Fabric& fabric, const std::string& root_path, const std::string& compute_path);

}  // namespace sm_ll::routing
