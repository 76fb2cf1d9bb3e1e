#include "mca/runtime/summary_text.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iomanip>
#include <numeric>
#include <sstream>

#include "mca/runtime/wording.hpp"

namespace sm_ll::mca {
namespace {

// Below these, a share or a count is no ground for advice.
constexpr uint64_t kManyCalls = 1000;
constexpr auto kLongWait = 500ms;

std::string percent(double part, double whole) {
  return std::to_string(whole > 0 ? std::lround(100 * part / whole) : 0) + "%";
}
std::string percent(uint64_t part, uint64_t whole) {
  return percent(static_cast<double>(part), static_cast<double>(whole));
}
std::string percent(Clock::duration part, Clock::duration whole) {
  return percent(static_cast<double>(part.count()), static_cast<double>(whole.count()));
}

class Summary {
 public:
  Summary(std::span<const RankFigures> ranks, size_t job_size, const std::string& pml)
      : ranks_(ranks), pml_(pml) {
    text_ << "summary of " << (ranks.size() < job_size ? std::to_string(ranks.size()) + " of " : "")
          << counted(job_size, "rank") << " on " << counted(sum(&RankFigures::is_first_of_node), "node")
          << ", " << in_seconds(most(&RankFigures::run).run);
    add_traffic();
    add_paths();
    add_waiting();
    add_bypass();
    add_memory();
  }

  std::string text() const { return text_.str() + advice_.str(); }

 private:
  uint64_t sum(auto figure) const {
    uint64_t total = 0;
    for (const RankFigures& rank : ranks_) total += std::invoke(figure, rank);
    return total;
  }
  uint64_t sum(uint64_t Counters::* counter) const {
    return sum([&](const RankFigures& rank) { return rank.counters.*counter; });
  }
  const RankFigures& most(auto figure) const { return *std::ranges::max_element(ranks_, {}, figure); }

  uint64_t messages_by(size_t path) const {
    return sum([&](const RankFigures& rank) {
      uint64_t messages = 0;
      for (const auto& row : rank.census.sent) messages += row[path].messages;
      return messages;
    });
  }

  std::ostream& line(const char* heading) { return text_ << "\n  " << std::left << std::setw(14) << heading; }
  std::ostream& advise() { return advice_ << "\n  advice        "; }

  void add_traffic();
  void add_paths();
  void add_waiting();
  void add_bypass();
  void add_memory();

  std::span<const RankFigures> ranks_;
  const std::string& pml_;
  std::ostringstream text_;
  std::ostringstream advice_;
};

void Summary::add_traffic() {
  constexpr int kColumn = 24;
  line("messages") << std::right;
  for (const char* path : {"through sm_ll", "past it, on a node", "to other nodes or jobs"})
    text_ << std::setw(kColumn) << path;
  const auto& classes = Census::kLargestOfClass;
  for (size_t row = 0; row < classes.size(); ++row) {
    const bool is_last = row + 1 == classes.size();
    line((is_last ? "  larger" : "  to " + in_bytes(classes[row])).c_str()) << std::right;
    for (size_t path = 0; path < Census::kPaths; ++path) {
      const uint64_t messages =
          sum([&](const RankFigures& rank) { return rank.census.sent[row][path].messages; });
      const uint64_t bytes = sum([&](const RankFigures& rank) { return rank.census.sent[row][path].bytes; });
      text_ << std::setw(kColumn)
            << (messages == 0 ? "-" : std::to_string(messages) + " (" + in_bytes(bytes) + ")");
    }
  }
}

void Summary::add_paths() {
  constexpr uint64_t kMuchData = uint64_t{64} << 20;
  const uint64_t pipelined = sum(&Counters::pipelined_bytes);
  line("paths") << counted(sum(&Counters::box_sends), "piece") << " by fast box, "
                << sum(&Counters::list_sends) << " by list; large data: " << in_bytes(pipelined)
                << " pipelined, " << in_bytes(sum(&Counters::single_copy_bytes)) << " by single copy";
  line("collectives") << sum(&Counters::shared_collectives) << " in shared memory, "
                      << sum(&Counters::message_collectives) << " over messages";
  if (pipelined >= kMuchData && sum(&RankFigures::lacks_cma) != 0) {
    advise()
        << "Single copy is off or denied, so large messages wait for their senders. sm_ll-info says why.";
  }
}

void Summary::add_waiting() {
  Clock::duration waited{};
  Clock::duration run{};
  for (const RankFigures& rank : ranks_) {
    waited += rank.waited;
    run += rank.run;
  }
  const Clock::duration mean = waited / ranks_.size();
  const RankFigures& least = *std::ranges::min_element(ranks_, {}, &RankFigures::waited);
  const RankFigures& longest = most(&RankFigures::waited);
  line("waiting") << percent(waited, run) << " of the time; least rank " << least.rank << " ("
                  << in_seconds(least.waited) << "), most rank " << longest.rank << " ("
                  << in_seconds(longest.waited) << ")";
  const bool sees_all = sum(&RankFigures::has_lane) == ranks_.size();
  if (!sees_all) text_ << "; without the lane, only waits in collectives count";

  constexpr size_t kNamed = 3;
  std::vector<const RankFigures*> awaited;
  for (const RankFigures& rank : ranks_) {
    if (rank.was_awaited >= 10ms) awaited.push_back(&rank);
  }
  std::ranges::stable_sort(awaited, std::greater(), &RankFigures::was_awaited);
  for (size_t index = 0; index < std::min(awaited.size(), kNamed); ++index) {
    (index == 0 ? line("waited for") : text_ << ", ")
        << "rank " << awaited[index]->rank << " (" << in_seconds(awaited[index]->was_awaited) << ")";
  }

  if (mean < kLongWait || waited < run / 4) return;
  if (sees_all && least.waited < mean / 4) {
    advise() << "Rank " << least.rank
             << " hardly waits, while the others wait much. See if it has more work.";
  } else if (sum(&RankFigures::is_oversubscribed) != 0) {
    advise() << "The ranks outnumber their CPUs, and wait for each other. Give each rank a core.";
  }
}

void Summary::add_bypass() {
  std::vector<std::string> parts;
  const uint64_t past_on_node = messages_by(Census::kPastUs);
  if (const uint64_t messages = past_on_node + messages_by(Census::kOffNode); messages != 0)
    parts.push_back(counted(messages, "message") + " by pml " + pml_);

  uint64_t one_sided = 0;
  uint64_t ours = messages_by(Census::kOurs) + sum(&Counters::shared_collectives);
  for (size_t index = 0; index < Census::kWindowComponents.size(); ++index) {
    const std::string name(Census::kWindowComponents[index]);
    if (name == "pt2pt") continue;  // It sends messages, which are counted.
    const uint64_t calls = sum([&](const RankFigures& rank) { return rank.census.one_sided[index].calls; });
    const uint64_t served =
        sum([&](const RankFigures& rank) { return rank.census.one_sided[index].through_us; });
    if (served != 0) line("one-sided") << counted(served, "call") << " of osc " << name << " through sm_ll";
    if (calls != served) parts.push_back(counted(calls - served, "one-sided call") + " by osc " + name);
    one_sided += calls - served;
    ours += served;
  }

  std::array<uint64_t, Census::kCollectives.size()> stock{};
  for (size_t index = 0; index < stock.size(); ++index)
    stock[index] = sum([&](const RankFigures& rank) { return rank.census.stock_collectives[index]; });
  const uint64_t collectives = std::reduce(stock.begin(), stock.end());
  const auto commonest = static_cast<size_t>(std::ranges::max_element(stock) - stock.begin());
  if (collectives != 0) {
    parts.push_back(counted(collectives, "collective") + " by Open MPI (" + std::to_string(stock[commonest]) +
                    " " + Census::kCollectives[commonest] + ")");
  }

  if (parts.empty()) parts.emplace_back("nothing");
  for (const std::string& part : parts) line(&part == parts.data() ? "past sm_ll" : "") << part;

  if (past_on_node >= kManyCalls && past_on_node > ours / 10) {
    advise()
        << "Messages within a node went past sm_ll. Run with --mca btl sm_ll,openib, and leave pml unset.";
  }
  if (one_sided >= kManyCalls && one_sided > ours) {
    advise() << percent(one_sided, one_sided + ours)
             << " of the calls were one-sided and did not need sm_ll, so expect little gain from it.";
  }
  if (collectives >= kManyCalls &&
      collectives > sum(&Counters::shared_collectives) + sum(&Counters::message_collectives)) {
    advise() << "Open MPI did most collectives. See if coll, coll_sm_ll_enable or a coll_tuned setting asks "
                "for that.";
  }
}

void Summary::add_memory() {
  const RankFigures& fullest = most(&RankFigures::touched_bytes);
  const RankFigures& busiest = most([](const RankFigures& rank) { return rank.counters.peak_fragments; });
  const uint64_t exhaustions = sum(&Counters::pool_exhaustions);
  line("memory") << "a rank used up to " << in_bytes(fullest.touched_bytes) << " of its "
                 << in_bytes(fullest.share_bytes) << ", and " << busiest.counters.peak_fragments << " of "
                 << busiest.pool_fragments << " fragments; pools ran out " << counted(exhaustions, "time");
  if (exhaustions >= kManyCalls && exhaustions > messages_by(Census::kOurs) / 20)
    advise() << "Senders often lacked room. Try btl_sm_ll_memory_per_rank " << (fullest.share_bytes >> 9)
             << "K.";

  const RankFigures& holder =
      most([](const RankFigures& rank) { return rank.counters.peak_unexpected_bytes; });
  const uint64_t held = holder.counters.peak_unexpected_bytes;
  if (held != 0) {
    line("") << "rank " << holder.rank << " held " << in_bytes(held)
             << " of unexpected messages, beyond pml_sm_ll_unexpected_limit";
  }
  if (const uint64_t raises = sum(&Counters::ceiling_raises); raises != 0) {
    advise() << "Ranks stalled " << counted(raises, "time")
             << " at the limit on unexpected data. Post receives "
             << "sooner, or try pml_sm_ll_unexpected_limit " << held / 32 / 1024 + 1 << "K.";
  }
}

}  // namespace

std::string summary_text(std::span<const RankFigures> ranks, size_t job_size, const std::string& pml) {
  return Summary(ranks, job_size, pml).text();
}

}  // namespace sm_ll::mca
