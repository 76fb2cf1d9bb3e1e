#include "routing/topology_file.hpp"

#include <algorithm>

#include "routing/port_listing.hpp"

namespace sm_ll::routing {
namespace {

// The last place in a comment where a closing quote is followed by what `match` wants. A description
// may hold quotes and keywords, but the real ones come after it.
template <class Match>
std::optional<std::size_t> after_description(std::string_view comment, Match match) {
  for (std::size_t quote = comment.size(); quote-- > 0;) {
    if (comment[quote] == '"' && match(Scanner(comment.substr(quote + 1)))) return quote;
  }
  return std::nullopt;
}

bool take_lid_and_lmc(Scanner& text, Address& address) {
  const auto lid = text.take("lid") ? text.decimal() : std::nullopt;
  const auto lmc = text.take("lmc") ? text.decimal() : std::nullopt;
  if (!lid || !lmc || std::max(*lid, *lmc) > ~Lid{0}) return false;
  address.lid = static_cast<Lid>(*lid);
  address.lmc = static_cast<unsigned>(*lmc);
  return true;
}

class TopologyParser {
 public:
  explicit TopologyParser(std::istream& stream) : lines_(stream, kMaxTopologyMib) {}

  Fabric run() {
    while (auto line = lines_.next()) parse_line(*line);
    Inventory inventory = records_.inventory();
    if (lines_.first_tool_error() != kNoLine) {
      inventory.warnings.push_back(
          fmt::format("line {}: ibnetdiscover met an error, so nodes that did not answer may be missing",
                      lines_.first_tool_error()));
    }
    Fabric fabric(std::move(inventory));
    if (port_listing_) require_single_lids(fabric);
    return fabric;
  }

 private:
  void parse_line(Scanner line) {
    if (is_port_listing(line)) {
      port_listing_ = true;
      return read_listed_port(line, lines_, records_);
    }
    if (line.take("DR") && line.take("path")) return;  // The progress that -s shows.
    if (port_listing_) lines_.reject("a port line of ibnetdiscover -p");
    if (line.rest().starts_with('[')) return parse_port(line);
    if (line.take("vendid")) {
      device_.vendor = hex_value(line);
      return;
    }
    if (line.take("devid")) {
      device_.id = hex_value(line);
      return;
    }
    if (line.take("switchguid")) {
      announced_.first = hex_value(line);
      announced_.second = bracketed_guid(line).value_or(announced_.first);
      return;
    }
    for (const char* unneeded :
         {"sysimgguid", "caguid", "rtguid", "routerguid", "Chassis", "Non-Chassis", "Hostname:"}) {
      if (line.take(unneeded)) return;
    }
    if (line.take("Switch")) return parse_node(line, true);
    if (line.take("Ca") || line.take("Hca") || line.take("Rt")) return parse_node(line, false);
    lines_.reject("a node or port line of ibnetdiscover");
  }

  // Switch 36 "S-0002c90200400e28"   # "leaf 1" enhanced port 0 lid 4 lmc 0
  void parse_node(Scanner line, bool is_switch) {
    NodeRecord record;
    record.is_switch = is_switch;
    record.port_count = take_port_number(line, lines_);
    Node& node = record.node;
    node.line = lines_.number();
    node.guid = node_guid(line);
    node.address.port_guid = announced_.first == node.guid ? announced_.second : node.guid;

    const std::string_view comment = line.rest();
    const auto close = after_description(comment, [&](Scanner after) {
      return !is_switch ||
             (after.skip_past("port") && after.decimal() == 0 && take_lid_and_lmc(after, node.address));
    });
    if (is_switch && !close) lines_.reject("# \"NAME\" base port 0 lid N lmc N");
    const std::size_t open = comment.find('"');
    if (close && open < *close) node.name = comment.substr(open + 1, *close - open - 1);

    record.is_aggregation_node = is_aggregation_node(std::exchange(device_, {}), node.name);
    records_.add(std::move(record));
  }

  // [3](2c903000e0b73) "S-0002c90200400e28"[7]   # lid 12 lmc 0 "leaf 1" lid 4 4xEDR
  void parse_port(Scanner line) {
    NodeRecord* record = records_.last();
    if (record == nullptr) lines_.reject("a Switch or Ca line before the first port");
    PortLine port;
    port.line = lines_.number();
    const PortNumber number = bracketed_port(line);
    const auto port_guid = bracketed_guid(line);
    port.far_node = node_guid(line);
    port.far_port = bracketed_port(line);
    port.far_port_guid = bracketed_guid(line);
    if (!line.at_end()) lines_.reject("a comment after the far port");
    if (!record->is_switch) {
      port.address.port_guid = lines_.require(port_guid, "(PORT GUID) after the port number");
      if (!line.take("#") || !take_lid_and_lmc(line, port.address)) lines_.reject("# lid N lmc N");
    }
    after_description(line.rest(), [&](Scanner after) {
      if (after.take("lid")) port.far_lid = after.decimal();
      return port.far_lid.has_value();
    });

    record->add_port(number, port);
  }

  std::uint64_t hex_value(Scanner& line) const {
    return lines_.require(line.take("=") ? line.hex() : std::nullopt, "= and a hexadecimal number");
  }

  // [7], or [7][ext 3] with the number on a chassis' front panel.
  PortNumber bracketed_port(Scanner& line) const {
    if (!line.take("[")) lines_.reject("[PORT]");
    const PortNumber number = take_port_number(line, lines_);
    if (!line.take("]") || (line.take("[ext") && !line.skip_past("]"))) lines_.reject("[PORT]");
    return number;
  }

  std::optional<Guid> bracketed_guid(Scanner& line) const {
    if (!line.take("(")) return std::nullopt;
    const auto guid = line.hex();
    if (!guid || !line.take(")")) lines_.reject("(PORT GUID)");
    return guid;
  }

  Guid node_guid(Scanner& line) const {
    constexpr std::string_view kExpected = "a node such as \"S-0002c90200400e28\"";
    Scanner id(lines_.require(line.quoted(), kExpected));
    const auto guid = id.skip_past("-") ? id.hex() : std::nullopt;
    if (!guid || !id.rest().empty()) lines_.reject(kExpected);
    return *guid;
  }

  Lines lines_;
  NodeRecords records_;
  bool port_listing_ = false;
  Device device_;                    // Of the next node.
  std::pair<Guid, Guid> announced_;  // The node and port GUID of the latest switchguid= line.
};

}  // namespace

Fabric read_topology(std::istream& stream) { return TopologyParser(stream).run(); }

}  // namespace sm_ll::routing
