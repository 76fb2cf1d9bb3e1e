#include "routing/port_listing.hpp"

#include <algorithm>

namespace sm_ll::routing {
namespace {

struct End {
  bool is_switch;
  Lid lid;
  PortNumber port;
  Guid guid;  // The port's, since the node's is not listed. A switch has one for both.
};

bool take_kind(Scanner& line) { return line.take("SW") || line.take("CA") || line.take("RT"); }

End take_end(Scanner& line, const Lines& lines) {
  const bool is_switch = Scanner(line).take("SW");
  const auto lid = take_kind(line) ? line.decimal() : std::nullopt;
  if (!lid || *lid > ~Lid{0}) lines.reject("SW, CA or RT, and a LID");
  const PortNumber port = take_port_number(line, lines);
  return {is_switch, static_cast<Lid>(*lid), port, lines.require(line.hex(), "a GUID after the port number")};
}

NodeRecord& record_of(const End& end, std::string_view name, const Lines& lines, NodeRecords& records) {
  NodeRecord* known = records.find(end.guid);
  if (known == nullptr) {
    return records.add({.node = {end.guid, std::string(name), {end.guid, end.lid}, lines.number()},
                        .is_switch = end.is_switch,
                        .is_aggregation_node = is_aggregation_node(kUnknownDevice, name)});
  }
  if (known->is_switch != end.is_switch || known->node.address.lid != end.lid) {
    fail(lines.number(), "{} has another kind or LID on line {}", describe(known->node), known->node.line);
  }
  return *known;
}

}  // namespace

bool is_port_listing(Scanner line) {
  return take_kind(line) && line.decimal() && line.decimal() && line.take("0x");
}

void read_listed_port(Scanner line, const Lines& lines, NodeRecords& records) {
  const std::string_view text = line.rest();
  const std::size_t quote = text.find('\'');
  if (quote == std::string_view::npos) lines.reject("a description in single quotes");
  Scanner ends(text.substr(0, quote));
  const End near = take_end(ends, lines);
  const bool cabled = ends.skip_past("-");  // And past the link's width and speed.
  const std::string_view names = text.substr(quote + 1);
  const std::string_view name = names.substr(0, cabled ? names.find("' - '") : names.rfind('\''));

  NodeRecord& record = record_of(near, name, lines, records);
  record.port_count = std::max(record.port_count, near.port);
  if (!cabled) return;
  const End far = take_end(ends, lines);
  record.add_port(near.port, {.address = record.node.address,
                              .far_node = far.guid,
                              .far_port = far.port,
                              .far_lid = far.lid,
                              .line = lines.number()});
}

// With an LMC above 0, every host has an even LID and owns the next one too.
void require_single_lids(const Fabric& fabric) {
  const auto may_have_several = [&](const Host& host) {
    return host.address.lid % 2 == 0 && fabric.owner(host.address.lid + 1) == nullptr;
  };
  if (fabric.hosts().empty() || !std::ranges::all_of(fabric.hosts(), may_have_several)) return;
  fail(kNoLine,
       "the hosts' LIDs suggest an LMC above 0, which `ibnetdiscover -p` does not list; run it without -p");
}

}  // namespace sm_ll::routing
