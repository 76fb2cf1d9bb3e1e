#include "channel/node.hpp"

#include <sys/random.h>

#include <algorithm>
#include <system_error>

#include "channel/transport/split.hpp"

namespace sm_ll {
namespace {

ModexRecord completed(ModexRecord record, const Token* token_home) {
  if (getrandom(record.token.data(), sizeof(record.token), 0) != sizeof(record.token)) {
    throw std::system_error(errno, std::generic_category(), "getrandom");
  }
  record.token_address = to_id(token_home);
  record.pid = getpid();
  // It fails on a node with more CPUs than the set can name.
  if (sched_getaffinity(0, sizeof(record.cpus), &record.cpus) != 0)
    std::memset(&record.cpus, 0xff, sizeof(record.cpus));
  return record;
}

}  // namespace

Node::Node(const ModexRecord& record, NodeSettings settings, Counters& counters)
    : counters_(counters),
      backlog_(*this, counters, [this](Endpoint& to) { other_jobs_->connect(to); }),
      settings_(std::move(settings)),
      record_(completed(record, &record_.token)),
      handoff_(record_.token, settings_.folder) {
  if (record_.has_threads) lock().enable_with_bias();
  listen(Kind::transport, *this);
}

Node::~Node() = default;

void Node::join(std::span<const ModexRecord> ranks) {
  const auto self =
      static_cast<uint32_t>(std::ranges::find(ranks, record_.token, &ModexRecord::token) - ranks.begin());
  home_ = open_home_segment(ranks, self, settings_, handoff_, counters_);
  use_own_copy_loops(plan().has_small_cache_domains);
  own_mailbox_ = &home_->mailbox(self);
  backlog_.start(sender_.emplace(*home_));

  endpoints_ = std::vector<Endpoint>(ranks.size());
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    Endpoint& endpoint = endpoints_[rank];
    endpoint.record = ranks[rank];
    endpoint.local_rank = rank;
    sender_->attach(endpoint, rank);
    if (!record_.allows_cma || !endpoint.record.allows_cma) endpoint.cma.forbid();
  }
  receiver_.emplace(*home_, endpoints_);
  other_jobs_.emplace(*this, record_, handoff_, plan(), counters_);
}

void Node::receive(Endpoint& from, const Message& message) {
  switch (TransportTag{message.label.tag()}) {
    case TransportTag::box_opened:
      if (Endpoint* idlest = receiver_->add_box(from, message.head_as<BoxOpened>()))
        backlog_.post(*idlest, {Kind::transport, TransportTag::close_box}, NoHead{}, Priority::control);
      return;
    case TransportTag::close_box:
      return sender_->close_box_if_read(from);
    case TransportTag::split_start:
    case TransportTag::split_piece:
      return reassemble(from, message, [&](const Message& whole) { deliver(from, whole); });
  }
}

}  // namespace sm_ll
