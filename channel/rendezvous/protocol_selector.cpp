#include "channel/rendezvous/protocol_selector.hpp"

#include <algorithm>
#include <bit>

namespace sm_ll {
namespace {

// The first transfers after a switch still pay for the cache state that the other method left.
constexpr int kSettlingTransfers = 3;
constexpr int kWinsNeeded = 2;
constexpr int kLongestSpell = 2048;
constexpr float kShareLostToTrials = 0.02F;
constexpr float kHopelessFactor = 2;
constexpr float kChangeThatEndsSpell = 1.5F;
// The kernel's copy leaves half of the data in the sender's cache, which costs later, outside our timing.
constexpr float kSingleCopyHandicap = 1.15F;
constexpr auto kHandlingOfAPiece = 100ns;

}  // namespace

ProtocolSelector::Contest& ProtocolSelector::contest_for(size_t bytes) {
  return contests_[std::min<size_t>(std::bit_width(bytes >> 15), contests_.size() - 1)];
}

void ProtocolSelector::record(const Sample& sample) {
  Contest& contest = contest_for(sample.whole_bytes);
  if (sample.method != contest.method()) return;
  // The sender does about as much for a piece as we do.
  const std::chrono::duration<float, std::nano> work = sample.method == Protocol::pipeline
                                                           ? 2.0F * (sample.took + kHandlingOfAPiece)
                                                           : kSingleCopyHandicap * sample.took;
  const float cost = work.count() / static_cast<float>(sample.part_bytes);
  ++contest.transfers;
  contest.is_on_trial ? contest.record_challenger(cost) : contest.record_champion(cost);
}

void ProtocolSelector::Contest::record_champion(float sample) {
  if (cost_at_start == 0) {
    cost = transfers == 1 ? sample : std::min(cost, sample);
    if (transfers == kSettlingTransfers) cost_at_start = cost;
    return;
  }
  if (transfers <= kSettlingTransfers) return;
  cost +=
      (std::min(sample, kChangeThatEndsSpell * cost) - cost) / 4;  // One interrupted transfer says little.
  const bool has_changed =
      cost > cost_at_start * kChangeThatEndsSpell || cost * kChangeThatEndsSpell < cost_at_start;
  if (transfers < spell && !has_changed) return;
  if (has_changed) {
    spell = kShortestSpell;
    cost = sample;  // The average is still on its way.
  }
  is_on_trial = true;
  transfers = wins = 0;
  lost_in_trial = 0;
}

void ProtocolSelector::Contest::record_challenger(float sample) {
  lost_in_trial += std::clamp(sample / cost - 1, 0.0F, 10.0F);
  if (transfers == 1) return;
  wins += sample < cost ? 1 : 0;
  if (wins == kWinsNeeded) {
    champion = method();
    spell = 2 * kShortestSpell;
    cost = sample;
  } else if (sample > kHopelessFactor * cost || transfers > kSettlingTransfers) {
    // A single copy that stops being the better way shows that in its own times. A pipeline does not.
    const int least = champion == Protocol::cma ? 4 * spell : kShortestSpell;
    spell = std::min(std::max(least, static_cast<int>(lost_in_trial / kShareLostToTrials)), kLongestSpell);
  } else {
    return;
  }
  cost_at_start = cost;
  is_on_trial = false;
  transfers = 0;
}

}  // namespace sm_ll
