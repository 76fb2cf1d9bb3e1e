#include "pml_sm/unexpected_limit.hpp"

#include <algorithm>

#include "channel/progress/deadlock.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::lane {
namespace {

bool is_of_library(const Unexpected& message) { return message.pattern.tag() < kAny; }

}  // namespace

UnexpectedLimit::UnexpectedLimit(Node& node, UnexpectedLimitSettings settings,
                                 std::function<void(Unexpected&)> fetch)
    : node_(node),
      settings_(settings),
      hard_limit_(settings.bytes * tuning::kHardPerSoftLimit),
      sources_(node.endpoints().size()),
      fetch_(std::move(fetch)) {}

void UnexpectedLimit::add(Unexpected& message) {
  Source& source = source_of(message);
  message.exemptions = source.exemptions;
  // What the program's own messages needed earlier must not let a loop of collectives run away.
  if (source.is_exempt_in_advance && is_of_library(message)) source.is_exempt = false;
  if (source.bytes == 0) ++holders_;
  source.bytes += message.weight();
  bytes_ += message.weight();
  if (bytes_ <= settings_.bytes) return;
  node_.counters().peak_unexpected_bytes = std::max<uint64_t>(node_.counters().peak_unexpected_bytes, bytes_);
  update_throttle(source);
}

void UnexpectedLimit::remove(const Unexpected& message) {
  Source& source = source_of(message);
  source.bytes -= message.weight();
  bytes_ -= message.weight();
  // Taking only the newest messages, such as a heartbeat, does not drain a backlog.
  if (!source.is_exempt || source.is_exempt_in_advance || message.exemptions != source.exemptions) {
    source.is_exempt = false;
    source.taken_at = last_taken_ = polled_;
  }
  if (source.bytes == 0) {
    --holders_;
    // A program that needed the room in one iteration will need it in the next.
    source.is_exempt = source.is_exempt_in_advance = source.exemptions != 0;
  }
  if (bytes_ <= settings_.bytes) hard_limit_ = settings_.bytes * tuning::kHardPerSoftLimit;
  if (source.is_throttled) update_throttle(source);
}

bool UnexpectedLimit::exceeds(const Source& source, size_t limit) const {
  return bytes_ > limit &&
         source.bytes > std::max(limit / std::max<size_t>(holders_, 1), tuning::kMinPartOfLimit);
}

void UnexpectedLimit::update_throttle(Source& source) {
  const size_t limit = source.is_exempt ? hard_limit_ : settings_.bytes;
  // Letting go only at half spares the sender's cache a stream of changes.
  if (exceeds(source, source.is_throttled ? limit / 2 : limit) == source.is_throttled) return;
  source.is_throttled = !source.is_throttled;
  source.taken_at = polled_;
  node_.own_mailbox().toggle_throttle(rank_of(source));
}

void UnexpectedLimit::hold(Unexpected& message) {
  Source& source = source_of(message);
  if (!source.is_throttled && source.held_back.empty()) return fetch_(message);
  source.held_back.push_back(message);
  if (std::exchange(source.is_listed, true)) return;
  if (waiting_.empty()) last_look_ = Clock::now();
  source.taken_at = last_taken_ = polled_;
  waiting_.push_back(&source);
  node_.schedule(*this);
}

void UnexpectedLimit::release(Unexpected& message) {
  Source& source = source_of(message);
  if (&source.held_back.front() == &message) source.taken_at = polled_;
  message.held_back.unlink();
}

int UnexpectedLimit::run() {
  const Clock::time_point now = Clock::now();
  const Clock::duration gap = now - std::exchange(last_look_, now);
  polled_ += std::min(gap, polled_ - last_taken_ < 2 * tuning::kStallForExemption ? tuning::kMaxCountedGap
                                                                                  : tuning::kMaxCountedNap);
  const std::vector<bool> deadlocked =
      is_noted_blocked(node_.own_mailbox()) ? find_deadlock(node_) : std::vector<bool>();

  int fetched = 0;
  for (size_t turns = node_.is_looking_everywhere() ? waiting_.size() : 1; turns > 0; --turns) {
    if (++turn_ >= waiting_.size()) turn_ = 0;
    Source& source = *waiting_[turn_];
    fetched += serve(source, !deadlocked.empty() && deadlocked[rank_of(source)]);
    if (!source.held_back.empty()) continue;
    source.is_listed = false;
    waiting_.erase(waiting_.begin() + static_cast<ptrdiff_t>(turn_--));
  }
  if (!waiting_.empty()) node_.schedule(*this);
  return fetched;
}

int UnexpectedLimit::serve(Source& source, bool is_deadlocked) {
  if (source.held_back.empty()) return 0;
  update_throttle(source);
  if (source.is_throttled && (is_deadlocked || polled_ - source.taken_at >= patience_with(source))) {
    if (source.is_exempt) {
      raise_hard_limit();
    } else {
      source.is_exempt = true;
      source.is_exempt_in_advance = false;
      ++source.exemptions;
      source.taken_at = polled_;
    }
    update_throttle(source);
  }

  int fetched = 0;
  for (; !source.is_throttled && !source.held_back.empty(); ++fetched) {
    Unexpected& message = source.held_back.front();
    release(message);
    fetch_(message);
  }
  return fetched;
}

Clock::duration UnexpectedLimit::patience_with(const Source& source) const {
  return source.is_exempt || is_of_library(source.held_back.front()) ? settings_.stall
                                                                     : tuning::kStallForExemption;
}

void UnexpectedLimit::raise_hard_limit() {
  hard_limit_ = std::max(hard_limit_, bytes_) * tuning::kGrowthAfterStall;
  ++node_.counters().ceiling_raises;
  if (std::exchange(has_warned_, true)) return;
  mca::say("local rank " + std::to_string(node_.local_rank()) + " holds " + std::to_string(bytes_ >> 10) +
           " KiB of messages that it has not asked for, and must take more to go on. To spare it the wait, "
           "raise pml_sm_ll_unexpected_limit to a 32nd of what it needs.");
}

}  // namespace sm_ll::lane
