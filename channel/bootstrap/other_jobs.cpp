#include "channel/bootstrap/other_jobs.hpp"

#include <algorithm>

namespace sm_ll {
namespace {

Segment reserved_segment(const Plan& plan) {
  Segment segment = Segment::create(plan.total_bytes());
  segment.reserve(segment.bytes());
  return segment;
}

}  // namespace

OtherJobs::Outgoing::Outgoing(const Plan& plan, uint32_t its_job, Counters& counters)
    : view(reserved_segment(plan), plan, 0, counters), job(its_job) {}

OtherJobs::Incoming::Incoming(ReceivedInvitation received, const Plan& plan, Endpoint& from,
                              Counters& counters)
    : view(Segment(std::move(received.segment), plan.total_bytes()), plan, received.invitation.rank,
           counters),
      receiver(view, {&from, 1}) {}

OtherJobs::~OtherJobs() {
  for (Outgoing& outgoing : outgoing_) close(outgoing);
}

void OtherJobs::start() {
  is_in_use_.store(true, std::memory_order_relaxed);
  engine_.schedule(*this);
}

Endpoint& OtherJobs::endpoint(const ModexRecord& record) {
  start();
  const auto [entry, is_new] = endpoints_.try_emplace(record.token);
  if (is_new) {
    entry->second.record = record;
    entry->second.cma.forbid();  // Offers live in the job's own segment.
  }
  return entry->second;
}

void OtherJobs::connect(Endpoint& to) {
  auto outgoing = std::ranges::find_if(outgoing_, [&](const Outgoing& open) {
    return open.job == to.record.job && open.receivers.size() + 1 < open.view.plan().inputs.ranks;
  });
  if (outgoing == outgoing_.end()) {
    // As large as our share at home, and so with blocks as large.
    const Plan plan({.ranks = std::min(1 + to.record.ranks_on_node, kMaxLocalRanks),
                     .senders = 1,
                     .has_collectives = false,
                     .processor = home_plan_.inputs.processor,
                     .fast_boxes = 0,
                     .bytes_per_rank = home_plan_.share_bytes});
    outgoing = outgoing_.emplace(outgoing, plan, to.record.job, counters_);
    ++counters_.guest_links;
  }
  const auto rank = static_cast<uint32_t>(outgoing->receivers.size() + 1);
  const Invitation invitation{own_record_, to.record.token, outgoing->view.plan().inputs, rank, 0};
  if (!handoff_.send(invitation, outgoing->view.segment().file())) return;
  outgoing->receivers.push_back(&to);
  outgoing->sender.attach(to, rank);
}

void OtherJobs::close(Outgoing& outgoing) {
  // Release: our last messages. Pairs with run.
  outgoing.view.mailbox(0).is_closed.store(1, std::memory_order_release);
  for (Endpoint* receiver : outgoing.receivers) receiver->sender = nullptr;
}

int OtherJobs::run() {
  engine_.schedule(*this);
  look_after_segments();
  int delivered = 0;
  for (auto incoming = incoming_.begin(); incoming != incoming_.end();) {
    // Pairs with close.
    const bool was_closed = incoming->view.mailbox(0).is_closed.load(std::memory_order_acquire) != 0;
    const int count = incoming->receiver.poll(
        [this](Endpoint& from, const Message& message) { engine_.deliver(from, message); });
    delivered += count;
    incoming = was_closed && count == 0 ? incoming_.erase(incoming) : std::next(incoming);
  }
  return delivered;
}

void OtherJobs::look_after_segments() {
  const Clock::time_point now = Clock::now();
  if (now < next_look_) return;
  next_look_ = now + tuning::kBetweenLooksForJobs;
  while (auto received = handoff_.receive(0)) {
    const Plan plan(received->invitation.inputs);
    Endpoint& from = endpoint(received->invitation.from);
    incoming_.emplace_back(std::move(*received), plan, from, counters_);
  }

  if (now < next_sweep_) return;
  next_sweep_ = now + tuning::kBetweenSweeps;
  // With every fragment home, all was delivered, so the next segment's messages cannot overtake any.
  outgoing_.remove_if([](Outgoing& outgoing) {
    const bool was_unused = outgoing.sender.fragments_in_use() == 0;  // None taken since the last sweep.
    outgoing.sender.reclaim();
    if (was_unused) close(outgoing);
    return was_unused;
  });
}

}  // namespace sm_ll
