#include "routing/report.hpp"

#include <nlohmann/json.hpp>

namespace sm_ll::routing {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kIdlePortsInText = 20;

std::string link_text(const Fabric& fabric, LinkId link) {
  return fmt::format("{} port {} -> {}", describe(fabric.switches()[fabric.origin(link)]), fabric.port(link),
                     describe(fabric.switches()[fabric.peer(link)]));
}

std::string unreachable_text(const Fabric& fabric, std::string_view title, const Unreachable& list) {
  std::string text = fmt::format("{}: {}\n", title, list.pairs);
  for (const auto& [from, to] : list.examples) {
    text += fmt::format("  from {} to LID {}, {}\n", describe(fabric.switches()[from]), to,
                        describe(*fabric.owner(to)));
  }
  return text;
}

std::string loop_text(const Fabric& fabric, std::string_view title, std::span<const LinkId> loop) {
  std::string text = fmt::format("{}: {}\n", title, loop.empty() ? "none" : "found");
  for (const LinkId link : loop) text += fmt::format("  {}\n", link_text(fabric, link));
  return text;
}

// A GUID is a string because JSON readers round numbers of 64 bits.
Json node_json(const Node& node) {
  return {{"guid", fmt::format("{:#018x}", node.guid)}, {"name", node.name}};
}

Json links_json(const Report& report, std::span<const LinkId> links) {
  const Fabric& fabric = report.fabric;
  Json list = Json::array();
  for (const LinkId link : links) {
    list.push_back({{"from", node_json(fabric.switches()[fabric.origin(link)])},
                    {"port", fabric.port(link)},
                    {"to", node_json(fabric.switches()[fabric.peer(link)])},
                    {"compute_paths", report.audit.compute_loads[link]},
                    {"paths", report.audit.loads[link]}});
  }
  return list;
}

Json unreachable_json(const Fabric& fabric, const Unreachable& list) {
  Json examples = Json::array();
  for (const auto& [from, to] : list.examples) {
    examples.push_back(
        {{"from", node_json(fabric.switches()[from])}, {"lid", to}, {"to", node_json(*fabric.owner(to))}});
  }
  return {{"pairs", list.pairs}, {"examples", examples}};
}

}  // namespace

std::string as_text(const Report& report) {
  const auto& [fabric, audit, shift, busiest_count] = report;
  const std::size_t aggregation_nodes = fabric.aggregation_nodes().size();
  std::string text =
      fmt::format("Audit {}: {} host ports, {} switches{}\n", audit.passed() ? "passed" : "FAILED",
                  fabric.hosts().size(), fabric.switch_count(),
                  aggregation_nodes == 0 ? "" : fmt::format(" with {} aggregation nodes", aggregation_nodes));
  text += unreachable_text(fabric, "Unreachable pairs of hosts", audit.between_hosts);
  text += unreachable_text(fabric, "Unreachable pairs with a switch at either end", audit.with_switches);
  text += loop_text(fabric, "Credit loop between hosts", audit.credit_loop);
  text += loop_text(fabric, "Credit loop counting switches' own traffic", audit.credit_loop_with_switches);

  const auto idle = idle_ports(fabric, audit.loads);
  text += fmt::format("Idle ports: {}\n", idle.size());
  for (const LinkId link : std::span(idle).first(std::min(idle.size(), kIdlePortsInText))) {
    text += fmt::format("  {}\n", link_text(fabric, link));
  }
  if (idle.size() > kIdlePortsInText) text += "  ... (--json lists all)\n";

  text += "Busiest links, in paths between compute hosts (and between all hosts):\n";
  for (const LinkId link : busiest_links(audit.compute_loads, busiest_count)) {
    text +=
        fmt::format("  {} ({}) {}\n", audit.compute_loads[link], audit.loads[link], link_text(fabric, link));
  }
  if (shift) {
    text += fmt::format("Flows on the fullest link, over {} shifts: mean {:.2f}, worst {}\n", shift->shifts,
                        shift->mean, shift->worst);
  }
  return text;
}

std::string as_json(const Report& report) {
  const auto& [fabric, audit, shift, busiest_count] = report;
  Json json = {{"passed", audit.passed()},
               {"host_ports", fabric.hosts().size()},
               {"switches", fabric.switch_count()},
               {"aggregation_nodes", fabric.aggregation_nodes().size()},
               {"warnings", fabric.warnings()},
               {"unreachable", unreachable_json(fabric, audit.between_hosts)},
               {"unreachable_with_switches", unreachable_json(fabric, audit.with_switches)},
               {"credit_loop", links_json(report, audit.credit_loop)},
               {"credit_loop_with_switches", links_json(report, audit.credit_loop_with_switches)},
               {"idle_ports", links_json(report, idle_ports(fabric, audit.loads))},
               {"busiest_links", links_json(report, busiest_links(audit.compute_loads, busiest_count))}};
  if (shift) json["shift"] = {{"shifts", shift->shifts}, {"mean", shift->mean}, {"worst", shift->worst}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace sm_ll::routing
