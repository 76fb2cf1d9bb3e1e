#include "routing/numbering.hpp"

#include <algorithm>

#include "routing/home_ports.hpp"
#include "routing/layout.hpp"

namespace sm_ll::routing {
namespace {

constexpr std::size_t kWitnessesPerLevel = 9;

class Recovery {
 public:
  Recovery(const Fabric& fabric, const Ranks& ranks, const Choices& choices, const Tables& current,
           const Numbering& fresh)
      : fabric_(fabric),
        ranks_(ranks),
        choices_(choices),
        current_(current),
        home_(fabric, ranks),
        taken_(home_.slot_count()) {
    for (auto& level : switches_by_rank(ranks)) {
      std::erase_if(level, [&](SwitchId at) { return !home_.has_slots(at); });
      const std::size_t count = std::min(level.size(), kWitnessesPerLevel);
      auto& chosen = witnesses_.emplace_back();
      for (std::size_t i = 0; i < count; ++i) chosen.push_back(level[i * level.size() / count]);
    }
    room_.resize(witnesses_.size());
    for (const auto& [host, number] : fresh) {
      if (!host->compute) continue;
      climb(*host, *number, [&](SwitchId at, std::size_t slot) {
        room_[ranks[at]] = std::max(room_[ranks[at]], ++taken_[slot]);
      });
    }
    std::ranges::fill(taken_, 0);
  }

  // Gives each compute host that has no number the first fitting one after its predecessor's.
  void assign(Numbering& hosts, bool only_as_routed) {
    std::uint32_t next = 0;
    for (auto& [host, number] : hosts) {
      for (std::uint32_t tried = next; !number && tried < next + home_.period(); ++tried) {
        if ((only_as_routed && !routed_as(*host, tried)) || !has_room(*host, tried)) continue;
        number = tried;
        climb(*host, tried, [&](SwitchId, std::size_t slot) { ++taken_[slot]; });
      }
      next = number.value_or(next) + 1;
    }
  }

 private:
  // Visits the slots on the host's way up, which all its traffic comes down.
  template <class Visit>
  void climb(const Host& host, std::uint32_t number, Visit visit) const {
    for (SwitchId at = host.leaf; at != kNoSwitch && home_.has_slots(at);) {
      const std::size_t slot = home_.slot(at, number);
      visit(at, slot);
      at = fabric_.peer(fabric_.link(at, home_.port_in(slot)));
    }
  }

  bool has_room(const Host& host, std::uint32_t number) const {
    bool room = true;
    climb(host, number, [&](SwitchId at, std::size_t slot) { room &= taken_[slot] < room_[ranks_[at]]; });
    return room;
  }

  // Whether, on each level, most switches that send the host's traffic up do so as the number says.
  bool routed_as(const Host& host, std::uint32_t number) const {
    const ConstColumn column = current_[host.address.lid];
    const auto ways = choices_.towards(host.leaf);
    return std::ranges::all_of(witnesses_, [&](const std::vector<SwitchId>& level) {
      unsigned asked = 0;
      unsigned agreed = 0;
      for (const SwitchId at : level) {
        const SwitchId next =
            fabric_.has_port(at, column[at]) ? fabric_.peer(fabric_.link(at, column[at])) : kNoSwitch;
        if (!ways.has_several(at) || (next != kNoSwitch && ranks_[next] < ranks_[at])) continue;
        ++asked;
        agreed += column[at] == home_.port_in(home_.slot(at, number)) ? 1U : 0U;
      }
      return asked == 0 || 2 * agreed > asked;
    });
  }

  const Fabric& fabric_;
  const Ranks& ranks_;
  const Choices& choices_;
  const Tables& current_;
  HomePorts home_;
  std::vector<std::vector<SwitchId>> witnesses_;  // By rank.
  std::vector<unsigned> room_;                    // By rank: the most hosts that fresh numbers put on a slot.
  std::vector<unsigned> taken_;                   // By slot.
};

}  // namespace

Numbering number_hosts(const Fabric& fabric, const Ranks& ranks) {
  Numbering hosts;
  for (const Host* host : hosts_in_tree_order(fabric, ranks)) {
    hosts.push_back({host, static_cast<std::uint32_t>(hosts.size())});
  }
  return hosts;
}

Numbering recover_numbers(const Fabric& fabric, const Ranks& ranks, const Choices& choices,
                          const Tables& current) {
  Numbering hosts = number_hosts(fabric, ranks);
  Recovery recovery(fabric, ranks, choices, current, hosts);
  for (auto& [host, number] : hosts) {
    if (host->compute) number.reset();
  }
  recovery.assign(hosts, true);
  recovery.assign(hosts, false);
  return hosts;
}

}  // namespace sm_ll::routing
