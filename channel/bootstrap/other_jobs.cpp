#include "channel/bootstrap/other_jobs.hpp"

#include <algorithm>

namespace sm_ll {
namespace {

constexpr auto kBetweenLooks = 50us;   // Looking for an invitation is a system call.
constexpr auto kBetweenSweeps = 50ms;  // Opening a segment again costs about a thousandth of this.

Segment reserved_segment(const Shape& shape) {
  Segment segment = Segment::create(Layout(shape).total_bytes());
  segment.reserve(segment.bytes());
  return segment;
}

}  // namespace

OtherJobs::Outgoing::Outgoing(const Shape& its_shape, uint32_t its_job, Counters& counters)
    : shape(its_shape), channel(reserved_segment(shape), Layout(shape), 0, counters), job(its_job) {}

OtherJobs::~OtherJobs() {
  for (Outgoing& outgoing : outgoing_) close(outgoing);
}

Endpoint& OtherJobs::peer(const ModexRecord& record) {
  const auto [entry, is_new] = peers_.try_emplace(record.token);
  if (is_new) {
    entry->second.record = record;
    entry->second.cma.forbid();  // Offers live in the job's own segment.
  }
  return entry->second;
}

void OtherJobs::open_link(Endpoint& peer) {
  auto outgoing = std::ranges::find_if(outgoing_, [&](const Outgoing& open) {
    return open.job == peer.record.job && open.next_member < open.shape.members;
  });
  if (outgoing == outgoing_.end()) {
    const Shape shape{
        .members = 1 + peer.record.ranks_on_node, .senders = 1, .bytes_per_sender = pool_bytes_};
    outgoing = outgoing_.emplace(outgoing, shape, peer.record.job, counters_);
    ++counters_.guest_links;
  }
  const Invitation invitation{own_record_, peer.record.token, outgoing->shape, outgoing->next_member, 0};
  if (!handoff_.send(invitation, outgoing->channel.segment().file())) return;
  peer.link = &outgoing->channel.link(outgoing->next_member++);
  peer.link->peer = &peer;
}

void OtherJobs::close(Outgoing& outgoing) {
  closed_flag(outgoing.channel).store(1, std::memory_order_release);  // Our last messages. Pairs with poll.
  for (uint32_t member = 1; member < outgoing.next_member; ++member) {
    outgoing.channel.link(member).peer->link = nullptr;
  }
}

void OtherJobs::look_after_segments() {
  const Clock::time_point now = Clock::now();
  if (now < next_look_) return;
  next_look_ = now + kBetweenLooks;
  while (auto received = handoff_.receive(0)) {
    const Invitation& invitation = received->invitation;
    const Layout layout(invitation.shape);
    Channel& channel = incoming_.emplace_back(Segment(std::move(received->segment), layout.total_bytes()),
                                              layout, invitation.member, counters_);
    channel.link(0).peer = &peer(invitation.from);
  }

  if (now < next_sweep_) return;
  next_sweep_ = now + kBetweenSweeps;
  // With every fragment home, all was delivered, so the next segment's messages cannot overtake any.
  outgoing_.remove_if([](Outgoing& outgoing) {
    const bool was_unused =
        outgoing.channel.fragments_in_use() == 0;  // None taken since the last sweep's drain.
    outgoing.channel.drain_acks();
    if (was_unused) close(outgoing);
    return was_unused;
  });
}

}  // namespace sm_ll
