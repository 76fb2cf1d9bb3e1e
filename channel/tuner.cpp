#include "channel/tuner.hpp"

#include <algorithm>
#include <bit>

namespace sm_ll {
namespace {

// The first transfers after a switch still pay for the cache state that the other method left.
constexpr int kSettlingTransfers = 3;
constexpr int kLongestSpell = 2048;
constexpr float kShareLostToTrials = 0.02F;
constexpr float kHopelessFactor = 2;
constexpr float kChangeThatEndsSpell = 1.5F;
// The kernel's copy leaves half of the data in the sender's cache, which costs later, outside our timing.
constexpr float kSingleCopyHandicap = 1.15F;

}  // namespace

Tuner::Contest& Tuner::contest_for(size_t bytes) {
  return contests_[std::min<size_t>(std::bit_width(bytes >> 15), contests_.size() - 1)];
}

void Tuner::record(size_t bytes, Method method, Clock::duration took) {
  Contest& contest = contest_for(bytes);
  if (method != contest.method()) return;
  const float sample = std::chrono::duration<float, std::nano>(took).count() / static_cast<float>(bytes);
  const float cost = method == Method::single_copy ? sample * kSingleCopyHandicap : sample;
  ++contest.transfers;
  contest.is_on_trial ? contest.record_challenger(cost) : contest.record_champion(cost);
}

void Tuner::Contest::record_champion(float sample) {
  if (transfers <= kSettlingTransfers) {
    cost_at_start = cost = transfers == 1 ? sample : std::min(cost, sample);
    return;
  }
  cost += (std::min(sample, 1.5F * cost) - cost) / 4;  // One interrupted transfer says little.
  const bool has_changed = cost > cost_at_start * kChangeThatEndsSpell || cost * kChangeThatEndsSpell < cost_at_start;
  if (transfers < spell && !has_changed) return;
  is_on_trial = true;
  transfers = 0;
}

void Tuner::Contest::record_challenger(float sample) {
  const bool has_won = transfers > 1 && sample < cost;
  lost_in_trial = (transfers == 1 ? 0 : lost_in_trial) + std::clamp(sample / cost - 1, 0.0F, 10.0F);
  const bool is_hopeless = transfers > 1 && sample > kHopelessFactor * cost;
  if (!has_won && !is_hopeless && transfers <= kSettlingTransfers) return;
  if (has_won) champion = method();
  const int spell_that_repays = static_cast<int>(lost_in_trial / kShareLostToTrials);
  spell = has_won ? kShortestSpell : std::clamp(spell_that_repays, kShortestSpell, kLongestSpell);
  is_on_trial = false;
  transfers = 0;
}

}  // namespace sm_ll
