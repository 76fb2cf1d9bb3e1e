#include "routing/table_file.hpp"

#include <unordered_map>

#include "routing/text.hpp"

namespace sm_ll::routing {
namespace {

constexpr std::uint64_t kMaxTableFileMib = 65'536;

class Parser {
 public:
  Parser(std::istream& stream, const Fabric& fabric)
      : lines_(stream, kMaxTableFileMib), fabric_(fabric), tables_(fabric) {
    for (const Switch& node : fabric.switches()) addresses_.emplace(node.address.port_guid, node.address);
    for (const Host& host : fabric.hosts()) addresses_.emplace(host.address.port_guid, host.address);
    for (const Host& node : fabric.aggregation_nodes())
      addresses_.emplace(node.address.port_guid, node.address);
  }

  Tables run() && {
    while (auto line = lines_.next()) parse_line(*line);
    if (headings_.empty()) fail(kNoLine, "no tables found; expected the output of dump_fts or sm_ll-route");
    // A lone table that just stops is the start of a longer file, whatever wrote it.
    has_footers_ |= headings_.size() == 1 && fabric_.switch_count() > 1;
    require_closed();
    if (!any_known_) fail(kNoLine, "none of its {} switches is in the topology", headings_.size());
    return std::move(tables_);
  }

 private:
  struct Table {
    std::optional<SwitchId> at;
    LineNumber line;
    std::uint64_t rows = 0;
  };

  void parse_line(Scanner line) {
    if (line.take("0x")) return parse_row(line);
    if (line.take("Unicast")) return parse_heading(line);
    if (const auto count = line.decimal()) return parse_footer(line, *count);
    // The column titles of dump_fts, and the notice that dump_lfts adds.
    if (line.take("Lid") || line.take("Port") || line.take("*** WARNING")) return;
    lines_.reject("a line of a unicast forwarding table");
  }

  void parse_heading(Scanner line) {
    require_closed();
    const Guid guid = lines_.require(line.skip_past("guid") ? line.hex() : std::nullopt, "guid 0x...");
    if (const auto [known, added] = headings_.emplace(guid, lines_.number()); !added) {
      fail(lines_.number(), "switch {:#018x} already has a table on line {}", guid, known->second);
    }
    open_ = Table{fabric_.find_switch(guid), lines_.number()};
    any_known_ |= open_->at.has_value();
  }

  void parse_row(Scanner line) {
    if (!open_) lines_.reject("a \"Unicast lids\" heading before this row");
    const auto written_lid = line.hex();
    const auto port = line.decimal();
    if (!written_lid || *written_lid > kMaxLid) lines_.reject("a unicast LID");
    if (!port || *port > kNoPort || !(line.at_end() || line.take(":"))) lines_.reject("a port number");
    ++open_->rows;
    if (!open_->at || *port == kNoPort) return;
    const SwitchId at = *open_->at;
    if (!fabric_.has_port(at, static_cast<PortNumber>(*port))) {
      fail(lines_.number(), "switch {} has no port {}", describe(fabric_.switches()[at]), *port);
    }
    const Lid lid =
        present_lid(static_cast<Lid>(*written_lid), line.skip_past("portguid") ? line.hex() : std::nullopt);
    if (fabric_.owner(lid) == nullptr) return;
    PortNumber& entry = tables_[lid][at];
    if (entry != kNoPort && entry != *port) {
      fail(lines_.number(), "LID {} already has port {} in this table", lid, entry);
    }
    entry = static_cast<PortNumber>(*port);
  }

  // Zero if the row's destination is gone.
  Lid present_lid(Lid written, std::optional<Guid> port_guid) const {
    if (port_guid.value_or(0) == 0) return written;
    const Node* owner = fabric_.owner(written);
    if (owner != nullptr && owner->address.port_guid == *port_guid) return written;
    const auto moved = addresses_.find(*port_guid);
    return moved == addresses_.end() ? 0 : moved->second.lid + written % moved->second.lid_count();
  }

  // Only "N valid lids dumped" counts rows; OpenSM's "N lids dumped" gives the highest LID.
  void parse_footer(Scanner line, std::uint64_t count) {
    const bool counts_rows = line.take("valid");
    if (!open_ || !line.take("lids") || !line.take("dumped")) lines_.reject("a row such as 0x0001 005");
    if (counts_rows && count != open_->rows) {
      fail(lines_.number(), "the table from line {} has {} rows, not {}", open_->line, open_->rows, count);
    }
    has_footers_ = true;
    open_.reset();
  }

  void require_closed() const {
    if (!open_ || !has_footers_) return;
    fail(lines_.number(), "the table from line {} has no closing \"lids dumped\" line; is the file cut off?",
         open_->line);
  }

  Lines lines_;
  const Fabric& fabric_;
  Tables tables_;
  std::unordered_map<Guid, Address> addresses_;
  std::unordered_map<Guid, LineNumber> headings_;
  std::optional<Table> open_;
  bool has_footers_ = false;
  bool any_known_ = false;
};

}  // namespace

Tables read_tables(std::istream& stream, const Fabric& fabric) { return Parser(stream, fabric).run(); }

void write_tables(std::ostream& stream, const Fabric& fabric, const Tables& tables) {
  // OpenSM reads 1,022 bytes at a time, and would take the rest of a longer name for a new line.
  constexpr std::size_t kMaxName = 512;
  constexpr std::size_t kPortOffset = std::string_view("0x0001 ").size();

  // All switches have the same rows but for the ports, so the rest is formatted once.
  std::string rows;
  std::vector<std::pair<Lid, std::size_t>> port_fields;
  for (Lid lid = 1; lid <= fabric.top_lid(); ++lid) {
    if (fabric.owner(lid) == nullptr) continue;
    port_fields.emplace_back(lid, rows.size() + kPortOffset);
    rows += fmt::format("{:#06x} 000 # portguid {:#018x}\n", lid, fabric.owner(lid)->address.port_guid);
  }
  rows += fmt::format("{} valid lids dumped\n", port_fields.size());

  for (SwitchId at = 0; at < fabric.switch_count(); ++at) {
    for (const auto& [lid, field] : port_fields) {
      const PortNumber port = tables[lid][at];
      rows[field] = static_cast<char>('0' + port / 100);
      rows[field + 1] = static_cast<char>('0' + port / 10 % 10);
      rows[field + 2] = static_cast<char>('0' + port % 10);
    }
    const Switch& node = fabric.switches()[at];
    stream << fmt::format("Unicast lids [0-{}] of switch Lid {} guid {:#018x} ('{}'):\n", fabric.top_lid(),
                          node.address.lid, node.guid, printable(node.name.substr(0, kMaxName)))
           << rows;
  }
}

}  // namespace sm_ll::routing
