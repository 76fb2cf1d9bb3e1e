#pragma once

#include <map>
#include <unordered_map>

#include "routing/text.hpp"

namespace sm_ll::routing {

inline constexpr std::size_t kMaxNodes = 65'536;

// A cable, as the node at one end lists it.
struct PortLine {
  Address address;  // Only on a host.
  Guid far_node = 0;
  PortNumber far_port = 0;
  std::optional<Guid> far_port_guid;
  std::optional<std::uint64_t> far_lid;
  LineNumber line = kNoLine;
};

struct NodeRecord {
  Node node;
  bool is_switch = false;
  bool is_aggregation_node = false;
  PortNumber port_count = 0;
  std::map<PortNumber, PortLine> ports;

  void add_port(PortNumber number, const PortLine& port);
};

// The nodes of a topology file, in either of ibnetdiscover's forms. Both list each cable from both ends,
// and the two must agree, which is how a cut-off file shows.
class NodeRecords {
 public:
  NodeRecord& add(NodeRecord record);
  NodeRecord* last() { return records_.empty() ? nullptr : &records_.back(); }
  NodeRecord* find(Guid guid);

  Inventory inventory() const;

 private:
  const NodeRecord& far_end(const NodeRecord& near, PortNumber number, const PortLine& port) const;

  std::vector<NodeRecord> records_;
  std::unordered_map<Guid, std::size_t> index_;
};

PortNumber take_port_number(Scanner& line, const Lines& lines);

}  // namespace sm_ll::routing
