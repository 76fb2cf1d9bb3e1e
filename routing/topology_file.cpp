#include "routing/topology_file.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "routing/text.hpp"

namespace sm_ll::routing {
namespace {

// [3](2c903000e0b73) "S-0002c90200400e28"[7]   # lid 12 lmc 0 "leaf 1" lid 4 4xEDR
struct PortLine {
  Address address;  // Only on a host.
  Guid far_node = 0;
  PortNumber far_port = 0;
  std::optional<Guid> far_port_guid;
  std::optional<std::uint64_t> far_lid;
  LineNumber line = kNoLine;
};

// Switch 36 "S-0002c90200400e28"   # "leaf 1" enhanced port 0 lid 4 lmc 0
struct Record {
  Node node;
  bool is_switch = false;
  PortNumber port_count = 0;
  std::map<PortNumber, PortLine> ports;
};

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

class Parser {
 public:
  explicit Parser(std::istream& stream) : lines_(stream, kMaxTopologyMib) {}

  Inventory run() {
    while (auto line = lines_.next()) parse_line(*line);
    if (records_.empty()) fail(kNoLine, "no nodes found; expected the output of ibnetdiscover");
    if (records_.size() == 1 && records_.front().ports.empty()) {
      fail(lines_.number(), "the only node has no cables; is the file cut off?");
    }
    Inventory inventory;
    for (const Record& record : records_) add(record, inventory);
    return inventory;
  }

 private:
  void parse_line(Scanner line) {
    if (line.rest().starts_with('[')) return parse_port(line);
    if (line.take("switchguid")) {
      if (!line.take("=")) lines_.reject("switchguid=GUID");
      announced_.first = lines_.require(line.hex(), "switchguid=GUID");
      announced_.second = bracketed_guid(line).value_or(announced_.first);
      return;
    }
    for (const char* unneeded : {"vendid", "devid", "sysimgguid", "caguid", "rtguid", "routerguid", "Chassis",
                                 "Non-Chassis", "Hostname:"}) {
      if (line.take(unneeded)) return;
    }
    if (line.take("Switch")) return parse_node(line, true);
    if (line.take("Ca") || line.take("Hca") || line.take("Rt")) return parse_node(line, false);
    lines_.reject("a node or port line of ibnetdiscover");
  }

  void parse_node(Scanner line, bool is_switch) {
    if (records_.size() == kMaxNodes)
      fail(lines_.number(), "more than {} nodes, which is the limit", kMaxNodes);
    Record record;
    record.is_switch = is_switch;
    record.port_count = port_number(line);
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

    const auto [known, added] = index_.emplace(node.guid, records_.size());
    if (!added) {
      fail(node.line, "node {:#018x} is already defined on line {}", node.guid,
           records_[known->second].node.line);
    }
    records_.push_back(std::move(record));
  }

  void parse_port(Scanner line) {
    if (records_.empty()) lines_.reject("a Switch or Ca line before the first port");
    Record& record = records_.back();
    PortLine port;
    port.line = lines_.number();
    const PortNumber number = bracketed_port(line);
    const auto port_guid = bracketed_guid(line);
    port.far_node = node_guid(line);
    port.far_port = bracketed_port(line);
    port.far_port_guid = bracketed_guid(line);
    if (!line.at_end()) lines_.reject("a comment after the far port");
    if (!record.is_switch) {
      port.address.port_guid = lines_.require(port_guid, "(PORT GUID) after the port number");
      if (!line.take("#") || !take_lid_and_lmc(line, port.address)) lines_.reject("# lid N lmc N");
    }
    after_description(line.rest(), [&](Scanner after) {
      if (after.take("lid")) port.far_lid = after.decimal();
      return port.far_lid.has_value();
    });

    if (number > record.port_count) {
      fail(port.line, "port {} is beyond the {} ports of {}", number, record.port_count,
           describe(record.node));
    }
    if (const auto [known, added] = record.ports.emplace(number, port); !added) {
      fail(port.line, "port {} is already listed on line {}", number, known->second.line);
    }
  }

  PortNumber port_number(Scanner& line) const {
    const auto number = line.decimal();
    if (!number || *number == 0 || *number >= kNoPort) lines_.reject("a port number from 1 to 254");
    return static_cast<PortNumber>(*number);
  }

  // [7], or [7][ext 3] with the number on a chassis' front panel.
  PortNumber bracketed_port(Scanner& line) const {
    if (!line.take("[")) lines_.reject("[PORT]");
    const PortNumber number = port_number(line);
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

  const Record& far_end(const Record& near, PortNumber number, const PortLine& port) const {
    const auto found = index_.find(port.far_node);
    if (found == index_.end()) {
      fail(port.line, "the cable leads to node {:#018x}, which is not in the file; is it cut off?",
           port.far_node);
    }
    const Record& far = records_[found->second];
    const auto back = far.ports.find(port.far_port);
    if (back == far.ports.end()) {
      fail(port.line,
           "the cable leads to port {} of {}, which the node on line {} does not list; is the file cut off?",
           port.far_port, describe(far.node), far.node.line);
    }
    const PortLine& other = back->second;
    if (other.far_node != near.node.guid || other.far_port != number) {
      fail(port.line, "line {} puts another cable on port {} of {}", other.line, port.far_port,
           describe(far.node));
    }
    const Address& address = far.is_switch ? far.node.address : other.address;
    const LineNumber source = far.is_switch ? far.node.line : other.line;
    if (port.far_lid && *port.far_lid != address.lid) {
      fail(port.line, "{} has LID {} here, but {} on line {}", describe(far.node), *port.far_lid, address.lid,
           source);
    }
    if (!far.is_switch && port.far_port_guid && *port.far_port_guid != address.port_guid) {
      fail(port.line, "{} has another port GUID on line {}", describe(far.node), source);
    }
    return far;
  }

  void add(const Record& record, Inventory& inventory) const {
    if (record.is_switch) inventory.switches.push_back({record.node, record.port_count});
    for (const auto& [number, port] : record.ports) {
      const Socket far{port.far_node, port.far_port};
      if (!far_end(record, number, port).is_switch) continue;
      if (record.is_switch) {
        inventory.cables.emplace_back(Socket{record.node.guid, number}, far);
      } else {
        inventory.hosts.push_back({{record.node.guid, record.node.name, port.address, port.line}, far});
      }
    }
  }

  Lines lines_;
  std::vector<Record> records_;
  std::unordered_map<Guid, std::size_t> index_;
  std::pair<Guid, Guid> announced_;  // The node and port GUID of the latest switchguid= line.
};

}  // namespace

Fabric read_topology(std::istream& stream) { return Fabric(Parser(stream).run()); }

}  // namespace sm_ll::routing
