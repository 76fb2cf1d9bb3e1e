#pragma once

#include <sstream>
#include <stdexcept>

#include "routing/audit.hpp"
#include "routing/guid_file.hpp"
#include "routing/router.hpp"
#include "routing/table_file.hpp"
#include "routing/text.hpp"
#include "routing/topology_file.hpp"

namespace sm_ll::routing::testing {

inline const Fabric& sample_fabric() {
  static const Fabric fabric = read_file(SAMPLES "/topology.txt", read_topology);
  return fabric;
}

// What must hold for any bytes: each parser either throws Error, or its result leads to flawless tables.
// Returns how many parsers accepted the text.
inline int check_any_input(const std::string& text) {
  int accepted = 0;
  const auto attempt = [&](auto tables_are_flawless) {
    std::istringstream stream(text);
    try {
      if (!tables_are_flawless(stream)) throw std::logic_error("accepted input gave bad tables");
      ++accepted;
    } catch (const Error& refusal) {
      if (*refusal.what() == '\0') throw std::logic_error("a refusal gave no reason");
    }
  };
  attempt([](std::istream& stream) {
    const Fabric fabric = read_topology(stream);
    return audit(fabric, Router(fabric).route()).flawless();
  });
  attempt([](std::istream& stream) {
    const Fabric& fabric = sample_fabric();
    const Tables tables = read_tables(stream, fabric);
    audit(fabric, tables);
    return audit(fabric, Router(fabric).reroute(tables)).flawless();
  });
  attempt([](std::istream& stream) {
    const auto guids = read_guids(stream);
    Fabric fabric = read_file(SAMPLES "/topology.txt", read_topology);
    fabric.set_roots(guids);
    return audit(fabric, Router(fabric).route()).flawless();
  });
  return accepted;
}

}  // namespace sm_ll::routing::testing
