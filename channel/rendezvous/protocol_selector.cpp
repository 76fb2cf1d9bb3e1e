#include "channel/rendezvous/protocol_selector.hpp"

#include <algorithm>
#include <bit>

namespace sm_ll {

ProtocolSelector::Selection& ProtocolSelector::selection_for(size_t bytes) {
  return selections_[std::min<size_t>(std::bit_width(bytes >> 15), selections_.size() - 1)];
}

void ProtocolSelector::record(const Sample& sample) {
  Selection& selection = selection_for(sample.whole_bytes);
  if (sample.protocol != selection.protocol()) return;
  // The sender does about as much for a piece as we do.
  const std::chrono::duration<float, std::nano> work = sample.protocol == Protocol::pipeline
                                                           ? 2.0F * (sample.took + tuning::kHandlingOfAPiece)
                                                           : tuning::kCmaHandicap * sample.took;
  const float cost = work.count() / static_cast<float>(sample.part_bytes);
  ++selection.transfers;
  selection.is_on_trial ? selection.record_trial(cost) : selection.record_chosen(cost);
}

void ProtocolSelector::Selection::record_chosen(float sample) {
  if (cost_at_start == 0) {
    cost = transfers == 1 ? sample : std::min(cost, sample);
    if (transfers == tuning::kSettlingTransfers) cost_at_start = cost;
    return;
  }
  if (transfers <= tuning::kSettlingTransfers) return;
  // One interrupted transfer says little.
  cost += (std::min(sample, tuning::kChangeThatEndsPeriod * cost) - cost) / 4;
  const bool has_changed = cost > cost_at_start * tuning::kChangeThatEndsPeriod ||
                           cost * tuning::kChangeThatEndsPeriod < cost_at_start;
  if (transfers < period && !has_changed) return;
  if (has_changed) {
    period = tuning::kMinPeriod;
    // The average is still on its way. But a pipeline's sample is one piece, and may be far too slow.
    cost = chosen == Protocol::pipeline ? std::min(cost, sample) : sample;
  }
  is_on_trial = true;
  transfers = wins = 0;
  lost_in_trial = 0;
}

void ProtocolSelector::Selection::record_trial(float sample) {
  lost_in_trial += std::clamp(sample / cost - 1, 0.0F, 10.0F);
  if (transfers == 1) return;
  wins += sample < cost ? 1 : 0;
  if (wins == tuning::kWinsNeeded) {
    chosen = protocol();
    period = 2 * tuning::kMinPeriod;
    cost = sample;
  } else if (sample > tuning::kHopelessFactor * cost || transfers > tuning::kSettlingTransfers) {
    // CMA that stops being the better way shows that in its own times. A pipeline does not.
    const int least = chosen == Protocol::cma ? 4 * period : tuning::kMinPeriod;
    period = std::min(std::max(least, static_cast<int>(lost_in_trial / tuning::kShareLostToTrials)),
                      tuning::kMaxPeriod);
  } else {
    return;
  }
  cost_at_start = cost;
  is_on_trial = false;
  transfers = 0;
}

}  // namespace sm_ll
