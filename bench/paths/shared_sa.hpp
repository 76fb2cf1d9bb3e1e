// The queue of an SA that serves a whole fabric, one query at a time.
#pragma once

#include <deque>
#include <optional>

#include "paths/sa.hpp"

namespace sm_ll::paths {

class SharedSa {
 public:
  static constexpr std::chrono::microseconds kQueryTime{50};
  // OpenSM drops new queries while the last one that it took up had waited this long (max_msg_fifo_timeout).
  static constexpr std::chrono::seconds kOverloadWait{10};

  struct Load {
    std::size_t tables = 0;
    std::size_t other_queries = 0;
    std::size_t dropped = 0;
    Duration busy{};
    Duration max_wait{};
  };

  explicit SharedSa(Duration table_time) : table_time_(table_time) {}

  // When the reply leaves, or nothing if the query is dropped. Time must not run backwards between calls.
  std::optional<Time> accept(const Query& query, Time now) {
    for (; !queue_.empty() && queue_.front().start <= now; queue_.pop_front())
      last_wait_ = queue_.front().wait;
    const bool table = query.kind == Query::Kind::kTable;
    ++(table ? load.tables : load.other_queries);
    if (queue_.size() > 1 && last_wait_ > kOverloadWait) {
      ++load.dropped;
      return {};
    }
    const Time start = std::max(now, idle_from_);
    queue_.push_back({start, start - now});
    idle_from_ = start + (table ? table_time_ : kQueryTime);
    load.busy += idle_from_ - start;
    load.max_wait = std::max(load.max_wait, start - now);
    return idle_from_;
  }

  Load load;

 private:
  struct Queued {
    Time start;
    Duration wait;
  };

  Duration table_time_;
  std::deque<Queued> queue_;
  Duration last_wait_{};
  Time idle_from_;
};

}  // namespace sm_ll::paths
