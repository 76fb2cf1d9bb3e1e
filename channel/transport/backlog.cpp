#include "channel/transport/backlog.hpp"

#include "channel/transport/split.hpp"

namespace sm_ll {
namespace {

class PostedMessage final : public PendingSend {
 public:
  PostedMessage(Label label, std::span<const std::byte> head, std::span<const std::byte> body,
                Priority priority)
      : label_(label),
        priority_(priority),
        head_(head.begin(), head.end()),
        body_(body.begin(), body.end()) {}

  bool try_send(Endpoint& to) override { return splitter_.try_send(to, label_, head_, body_, priority_); }
  void on_sent() override { delete this; }

 private:
  Label label_;
  Priority priority_;
  std::vector<std::byte> head_;
  std::vector<std::byte> body_;
  Splitter splitter_;
};

}  // namespace

void Backlog::post_later(Endpoint& to, Label label, std::span<const std::byte> head,
                         std::span<const std::byte> body, Priority priority) {
  ++counters_.deferred_controls;
  auto& message = *new PostedMessage(label, head, body, priority);
  Fifo<PendingSend>& queue = priority == Priority::control ? to.controls : to.messages;
  // No room may ever come back to prompt the attempt that splits it.
  const bool is_next = to.controls.empty() && queue.empty() && to.sender != nullptr;
  if (is_next && !body.empty() && message.try_send(to)) return message.on_sent();
  add(to, queue, message);
}

void Backlog::add(Endpoint& to, Fifo<PendingSend>& queue, PendingSend& message) {
  queue.push_back(message);
  if (std::exchange(to.is_backlogged, true)) return;
  waiting_.push_back(&to);
  if (!to.local_rank) ++waiting_of_other_jobs_;
  callbacks_.schedule(*this);
}

int Backlog::run() {
  home_->reclaim();
  const bool has_news = std::exchange(returns_seen_, home_->returns()) != home_->returns();
  // Segments to other jobs are few, and are simply tried in every round.
  if (has_news || (waiting_of_other_jobs_ != 0 && untried_ == 0)) untried_ = waiting_.size();

  int moved = 0;
  for (size_t turns = tuning::kBackloggedPeersPerPoll; turns > 0 && untried_ > 0; --turns, --untried_) {
    Endpoint& to = *waiting_.front();
    waiting_.pop_front();
    moved += flush(to);
    to.is_backlogged = !to.controls.empty() || !to.messages.empty();
    if (to.is_backlogged) {
      waiting_.push_back(&to);
    } else if (!to.local_rank) {
      --waiting_of_other_jobs_;
    }
  }
  if (!waiting_.empty()) callbacks_.schedule(*this);
  // The rank must not nap while someone is untried, or while room that a refusal found is unused.
  return moved + (waiting_of_other_jobs_ == 0 && (untried_ > 0 || returns_seen_ != home_->returns()) ? 1 : 0);
}

int Backlog::flush(Endpoint& to) {
  if (sender_for(to) == nullptr) return 0;
  if (!to.local_rank) to.sender->reclaim();
  int sent = 0;
  for (const Priority priority : {Priority::control, Priority::data}) {
    Fifo<PendingSend>& queue = priority == Priority::control ? to.controls : to.messages;
    for (; !queue.empty(); ++sent) {
      if (!to.sender->may_send_head(to, priority) || !queue.front().try_send(to)) return sent;
      take_front(queue).on_sent();
    }
  }
  return sent;
}

}  // namespace sm_ll
