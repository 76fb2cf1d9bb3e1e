#pragma once

#include "routing/audit.hpp"
#include "routing/shift.hpp"

namespace sm_ll::routing {

struct Report {
  const Fabric& fabric;
  Audit audit;
  std::optional<ShiftCongestion> shift;
  std::size_t busiest_count;
};

std::string as_text(const Report& report);
std::string as_json(const Report& report);

}  // namespace sm_ll::routing
