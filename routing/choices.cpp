#include "routing/choices.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace sm_ll::routing {
namespace {

template <class Visit>
void for_each_bit(Choices::Targets bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<SwitchId>(std::countr_zero(bits)));
}

SwitchId batch_size(const Fabric& fabric, SwitchId first) {
  return std::min(Choices::kBatch, fabric.switch_count() - first);
}

}  // namespace

Choices::Choices(const Fabric& fabric, const TurnOrder& order) {
  for (SwitchId first = 0; first < fabric.switch_count(); first += kBatch) {
    Batch& batch = batches_.emplace_back();
    std::vector<Targets> onward_only(fabric.switch_count());
    const Targets cut_off = search(fabric, order, first, onward_only, batch);
    if (cut_off == 0) continue;

    // A switch that takes a short cut through an earlier one is no longer a way on for the other earlier
    // ones. If that cuts some off, keep one way open from the anchor, which every switch can reach.
    for_each_bit(cut_off, [&](SwitchId bit) {
      for (SwitchId at = first + bit; at != order.anchor(); at = fabric.peer(order.towards_anchor(at))) {
        onward_only[at] |= Targets{1} << bit;
      }
    });
    search(fabric, order, first, onward_only, batch);
  }
}

// Searches breadth-first, backwards from the targets. Returns those that some switch cannot reach.
Choices::Targets Choices::search(const Fabric& fabric, const TurnOrder& order, SwitchId first,
                                 const std::vector<Targets>& onward_only, Batch& batch) {
  struct Wave {
    Targets arrived = 0;  // Targets at exactly the current distance.
    Targets onward = 0;   // Those of them that are reached through later switches alone.
  };
  const SwitchId size = batch_size(fabric, first);
  std::vector<Targets> missing(fabric.switch_count(), ~Targets{0} >> (kBatch - size));
  std::vector<Wave> wave(fabric.switch_count());
  std::vector<Wave> next(fabric.switch_count());
  for (SwitchId bit = 0; bit < size; ++bit) {
    const Targets self = Targets{1} << bit;
    wave[first + bit] = {self, self};
    missing[first + bit] &= ~self;
  }
  batch.allowed.assign(fabric.link_count(), 0);
  batch.several.assign(fabric.switch_count(), 0);

  for (Targets moving = 1; moving != 0; wave.swap(next)) {
    moving = 0;
    for (SwitchId at = 0; at < fabric.switch_count(); ++at) {
      next[at] = {};
      const Targets wanted = missing[at];
      if (wanted == 0) continue;
      const Targets may_go_back = wanted & ~onward_only[at];
      Targets arrived = 0;
      Targets back = 0;
      Targets several = 0;
      for (const Neighbour& way : fabric.neighbours(at)) {
        const Wave& there = wave[way.peer];
        if ((there.arrived & wanted) == 0) continue;
        const bool goes_back = order.earlier(way.peer, at);
        const Targets gained = goes_back ? there.arrived & may_go_back : there.onward & wanted;
        batch.allowed[way.link] |= gained;
        several |= arrived & gained;
        arrived |= gained;
        back |= goes_back ? gained : 0;
      }
      batch.several[at] |= several;
      next[at] = {arrived, arrived & ~back};
      missing[at] &= ~arrived;
      moving |= arrived;
    }
  }
  Targets cut_off = 0;
  for (const Targets targets : missing) cut_off |= targets;
  return cut_off;
}

void Choices::route_switches(const Fabric& fabric, Tables& tables) const {
  for (SwitchId first = 0; first < fabric.switch_count(); first += kBatch) {
    const Batch& batch = batches_[first / kBatch];
    std::array<Column, kBatch> columns;
    for (SwitchId bit = 0; bit < batch_size(fabric, first); ++bit) {
      columns[bit] = tables[fabric.switches()[first + bit].address.lid];
    }
    for (SwitchId at = 0; at < fabric.switch_count(); ++at) {
      Targets routed = 0;
      for (const Neighbour& way : fabric.neighbours(at)) {
        for_each_bit(batch.allowed[way.link] & ~routed, [&](SwitchId bit) { columns[bit][at] = way.port; });
        routed |= batch.allowed[way.link];
      }
    }
  }
  for_each_switch_lid(fabric, [&](Lid lid, SwitchId at, PortNumber port) {
    const Lid base = fabric.switches()[at].address.lid;
    if (lid != base) std::ranges::copy(tables[base], tables[lid].begin());
    tables[lid][at] = port;
  });
}

}  // namespace sm_ll::routing
