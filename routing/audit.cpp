#include "routing/audit.hpp"

#include <algorithm>

#include "routing/waits.hpp"

namespace sm_ll::routing {
namespace {

constexpr std::size_t kExamples = 10;

class Auditor {
 public:
  Auditor(const Fabric& fabric, const Tables& tables)
      : fabric_(fabric),
        tables_(tables),
        tracer_(fabric),
        host_waits_(fabric),
        all_waits_(fabric),
        hosts_(flows_from_all_hosts(fabric)),
        compute_hosts_(flows_from(fabric, [](const Host& host) { return host.compute; })),
        all_compute_(std::ranges::all_of(fabric.hosts(), &Host::compute)),
        fates_(fabric.switch_count()) {
    result_.loads.resize(fabric.link_count());
    result_.compute_loads.resize(fabric.link_count());
  }

  Audit run() && {
    for_each_host_lid(fabric_, [&](const Host& host, Lid lid) { check_host(host, lid); });
    for_each_switch_lid(fabric_, [&](Lid lid, SwitchId target, PortNumber exit) {
      follow(lid, target, exit);
      for (const Flow& source : hosts_) note_if_lost(result_.with_switches, source, lid);
    });
    if (all_compute_) result_.compute_loads = result_.loads;
    result_.credit_loop = host_waits_.find_loop();
    result_.credit_loop_with_switches = all_waits_.find_loop();
    return std::move(result_);
  }

 private:
  enum class Fate : std::uint8_t { kUnknown, kArrives, kLost };

  void check_host(const Host& host, Lid lid) {
    follow(lid, host.leaf, host.socket.port);
    for (Flow source : hosts_) {
      if (source.at == host.leaf) --source.paths;  // The host itself.
      note_if_lost(result_.between_hosts, source, lid);
    }
    const ConstColumn column = tables_[lid];
    tracer_.trace(column, host.leaf, arriving(hosts_), [&](LinkId link, std::uint32_t paths) {
      result_.loads[link] += paths;
      if (fabric_.peer(link) != host.leaf) host_waits_.add(link, column[fabric_.peer(link)]);
    });
    if (host.compute && !all_compute_) {
      tracer_.add_loads(column, host.leaf, arriving(compute_hosts_), result_.compute_loads);
    }
  }

  // Decides for every switch whether its packets to the LID arrive.
  void follow(Lid lid, SwitchId target, PortNumber exit) {
    const ConstColumn column = tables_[lid];
    std::ranges::fill(fates_, Fate::kUnknown);
    fates_[target] = column[target] == exit ? Fate::kArrives : Fate::kLost;
    for (SwitchId start = 0; start < fabric_.switch_count(); ++start) {
      SwitchId at = start;
      trail_.clear();
      while (at != kNoSwitch && fates_[at] == Fate::kUnknown) {
        fates_[at] = Fate::kLost;  // Stays so if the trail runs into itself.
        trail_.push_back(at);
        at = fabric_.has_port(at, column[at]) ? fabric_.peer(fabric_.link(at, column[at])) : kNoSwitch;
      }
      if (at == kNoSwitch || fates_[at] == Fate::kLost) {
        note_if_lost(result_.with_switches, {start, 1}, lid);
        continue;
      }
      for (const SwitchId passed : trail_) {
        fates_[passed] = Fate::kArrives;
        const LinkId link = fabric_.link(passed, column[passed]);
        if (fabric_.peer(link) != target) all_waits_.add(link, column[fabric_.peer(link)]);
      }
    }
  }

  void note_if_lost(Unreachable& list, Flow source, Lid lid) const {
    if (fates_[source.at] == Fate::kArrives || source.paths == 0) return;
    list.pairs += source.paths;
    if (list.examples.size() < kExamples) list.examples.push_back({source.at, lid});
  }

  std::span<const Flow> arriving(std::span<const Flow> flows) {
    arriving_.assign(flows.begin(), flows.end());
    std::erase_if(arriving_, [&](const Flow& flow) { return fates_[flow.at] != Fate::kArrives; });
    return arriving_;
  }

  const Fabric& fabric_;
  const Tables& tables_;
  Tracer tracer_;
  Waits host_waits_;
  Waits all_waits_;
  std::vector<Flow> hosts_;
  std::vector<Flow> compute_hosts_;
  bool all_compute_;
  std::vector<Fate> fates_;
  std::vector<SwitchId> trail_;
  std::vector<Flow> arriving_;
  Audit result_;
};

}  // namespace

Audit audit(const Fabric& fabric, const Tables& tables) { return Auditor(fabric, tables).run(); }

void require_flawless(const Fabric& fabric, const Tables& tables) {
  const Audit result = audit(fabric, tables);
  if (result.flawless()) return;
  fail(kNoLine, "the new tables failed their audit ({} unreachable pairs, {} links in a credit loop)",
       result.between_hosts.pairs + result.with_switches.pairs, result.credit_loop_with_switches.size());
}

std::vector<LinkId> idle_ports(const Fabric& fabric, const Loads& loads) {
  std::vector<LinkId> idle;
  for (LinkId link = 0; link < fabric.link_count(); ++link) {
    if (fabric.peer(link) != kNoSwitch && loads[link] == 0 && loads[fabric.reverse(link)] == 0)
      idle.push_back(link);
  }
  return idle;
}

std::vector<LinkId> busiest_links(const Loads& loads, std::size_t count) {
  std::vector<LinkId> links;
  for (LinkId link = 0; link < loads.size(); ++link) {
    if (loads[link] != 0) links.push_back(link);
  }
  std::ranges::sort(links, {}, [&](LinkId link) { return std::pair(~loads[link], link); });
  links.resize(std::min(count, links.size()));
  return links;
}

}  // namespace sm_ll::routing
