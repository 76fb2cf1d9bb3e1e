#include "channel/tuner.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace sm_ll {
namespace {

// The first transfers after a switch still pay for the cache state that the last method left.
constexpr uint16_t kTrialTransfers = 3;
constexpr uint16_t kShortestSpell = 8;
constexpr uint16_t kLongestSpell = 1024;
constexpr float kChangeThatEndsSpell = 1.5F;
constexpr float kUntried = std::numeric_limits<float>::max();

size_t index_of(Method method) { return static_cast<size_t>(method); }

}  // namespace

Tuner::Tuner(bool shares_cache) {
  for (Contest& contest : contests_) {
    contest.best = contest.current = shares_cache ? Method::pipeline : Method::streaming_pipeline;
    contest.spell = kShortestSpell;
    contest.left = kTrialTransfers;
  }
}

Tuner::Contest& Tuner::contest_for(size_t bytes) {
  return contests_[std::min<size_t>(std::bit_width(bytes >> 14), kSizes - 1)];
}

Method Tuner::choose(size_t bytes, bool may_single_copy) {
  Contest& contest = contest_for(bytes);
  if (contest.current == Method::single_copy && !may_single_copy) {
    contest.cost[index_of(Method::single_copy)] = kUntried;
    contest.end_turn();
  }
  return contest.current == Method::single_copy && !may_single_copy ? Method::pipeline : contest.current;
}

void Tuner::record(size_t bytes, Method method, Clock::duration took) {
  Contest& contest = contest_for(bytes);
  if (method != contest.current) return;
  const float sample = std::chrono::duration<float, std::nano>(took).count() / static_cast<float>(bytes);
  float& cost = contest.cost[index_of(method)];
  if (++contest.seen <= kTrialTransfers) {
    cost = contest.seen <= 2 ? sample : std::min(cost, sample);
    if (method == contest.best) contest.cost_when_chosen = cost;
  } else {
    cost += (std::min(sample, 2 * cost) - cost) / 4;  // One interrupted transfer says nothing.
    if (cost > contest.cost_when_chosen * kChangeThatEndsSpell ||
        cost * kChangeThatEndsSpell < contest.cost_when_chosen) {
      contest.spell = std::max<uint16_t>(contest.spell / 8, kShortestSpell);
      contest.left = 1;
    }
  }
  if (--contest.left == 0) contest.end_turn();
}

void Tuner::Contest::end_turn() {
  current = static_cast<Method>((index_of(current) + 1) % kMethods);
  seen = 0;
  left = kTrialTransfers;
  if (current != best) return;

  const auto winner = static_cast<Method>(std::min_element(cost.begin(), cost.end()) - cost.begin());
  spell = winner == best ? std::min<uint16_t>(spell * 4, kLongestSpell)
                         : std::max<uint16_t>(spell, 4 * kShortestSpell);
  best = current = winner;
  left = spell;
}

}  // namespace sm_ll
