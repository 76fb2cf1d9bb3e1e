#include "routing/node_records.hpp"

namespace sm_ll::routing {

void NodeRecord::add_port(PortNumber number, const PortLine& port) {
  if (number > port_count) {
    fail(port.line, "port {} is beyond the {} ports of {}", number, port_count, describe(node));
  }
  if (const auto [known, added] = ports.emplace(number, port); !added) {
    fail(port.line, "port {} is already listed on line {}", number, known->second.line);
  }
}

NodeRecord& NodeRecords::add(NodeRecord record) {
  const Node& node = record.node;
  if (records_.size() == kMaxNodes) fail(node.line, "more than {} nodes, which is the limit", kMaxNodes);
  if (const auto [known, added] = index_.emplace(node.guid, records_.size()); !added) {
    fail(node.line, "node {:#018x} is already defined on line {}", node.guid,
         records_[known->second].node.line);
  }
  return records_.emplace_back(std::move(record));
}

NodeRecord* NodeRecords::find(Guid guid) {
  const auto found = index_.find(guid);
  return found == index_.end() ? nullptr : &records_[found->second];
}

const NodeRecord& NodeRecords::far_end(const NodeRecord& near, PortNumber number,
                                       const PortLine& port) const {
  const auto found = index_.find(port.far_node);
  if (found == index_.end()) {
    fail(port.line, "the cable leads to node {:#018x}, which is not in the file; is it cut off?",
         port.far_node);
  }
  const NodeRecord& far = records_[found->second];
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

Inventory NodeRecords::inventory() const {
  if (records_.empty()) fail(kNoLine, "no nodes found; expected the output of ibnetdiscover");
  if (records_.size() == 1 && records_.front().ports.empty()) {
    fail(records_.front().node.line, "the only node has no cables; is the file cut off?");
  }
  Inventory inventory;
  for (const NodeRecord& record : records_) {
    const Node& node = record.node;
    if (record.is_switch) inventory.switches.push_back({node, record.port_count});
    for (const auto& [number, port] : record.ports) {
      const Socket far{port.far_node, port.far_port};
      if (!far_end(record, number, port).is_switch) continue;
      if (record.is_switch) {
        inventory.cables.emplace_back(Socket{node.guid, number}, far);
      } else {
        inventory.hosts.push_back(
            {{node.guid, node.name, port.address, port.line}, far, record.is_aggregation_node});
      }
    }
  }
  return inventory;
}

PortNumber take_port_number(Scanner& line, const Lines& lines) {
  const auto number = line.decimal();
  if (!number || *number == 0 || *number >= kNoPort) lines.reject("a port number from 1 to 254");
  return static_cast<PortNumber>(*number);
}

}  // namespace sm_ll::routing
