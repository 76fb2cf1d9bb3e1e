#include "channel/node.hpp"

#include <sys/random.h>

#include <algorithm>
#include <system_error>
#include <thread>

namespace sm_ll {
namespace {

// Few, so that a rank which streams data out also keeps taking data in.
constexpr int kSendsPerTurn = 2;

class PostedMessage final : public Outbound {
 public:
  PostedMessage(Label label, std::span<const std::byte> head, std::span<const std::byte> body)
      : label_(label), head_(head.begin(), head.end()), body_(body.begin(), body.end()) {}

  Step send_next(Link& link) override {
    const auto fill = [this](std::byte* to, Stores stores) {
      copy_bytes(to, body_.data(), body_.size(), stores);
    };
    return link.try_send(label_, head_, body_.size(), fill) ? Step::sent_all : Step::no_room;
  }
  void on_sent() override { delete this; }

 private:
  Label label_;
  std::vector<std::byte> head_;
  std::vector<std::byte> body_;
};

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

bool outnumber_their_cpus(std::span<const ModexRecord> members) {
  cpu_set_t all{};
  for (const ModexRecord& member : members) CPU_OR(&all, &all, &member.cpus);
  return members.size() > static_cast<size_t>(CPU_COUNT(&all));
}

}  // namespace

Node::Node(const ModexRecord& record, NodeSettings settings, Counters& counters)
    : counters_(counters),
      settings_(std::move(settings)),
      record_(completed(record, &record_.token)),
      handoff_(record_.token, settings_.folder) {
  if (record_.has_threads) lock_.enable();
}

Node::~Node() = default;

void Node::join(std::span<const ModexRecord> members) {
  const auto self =
      static_cast<uint32_t>(std::ranges::find(members, record_.token, &ModexRecord::token) - members.begin());
  open_home(members, self);
  handoff_.stop_using_folder();
  if (settings_.place) settings_.place(home_->own_share());
  home_->segment().reserve(home_->own_share());

  members_.resize(members.size());
  for (uint32_t member = 0; member < members.size(); ++member) {
    Endpoint& peer = members_[member];
    peer.record = members[member];
    peer.local_rank = member;
    peer.link = &home_->link(member);
    peer.link->peer = &peer;
    peer.link->distance.assume(record_.cache < 0 || peer.record.cache < 0 ||
                               record_.cache == peer.record.cache);
    if (!record_.allows_cma || !peer.record.allows_cma) peer.cma.forbid();
  }
  is_oversubscribed_ = outnumber_their_cpus(members);
  // As large as our share at home, and so with fragments at least as large.
  other_jobs_.emplace(record_, handoff_, home_->layout().share_bytes, counters_);
}

void Node::open_home(std::span<const ModexRecord> members, uint32_t self) {
  if (self != 0) {
    std::optional<ReceivedInvitation> received;
    while (!received || received->invitation.is_home == 0) received = handoff_.receive(-1);
    const Layout layout(received->invitation.shape);
    if (layout.members != members.size() || received->invitation.member != self) {
      throw std::runtime_error("the ranks of this node disagree on who is on it");
    }
    home_.emplace(Segment(std::move(received->segment), layout.total_bytes()), layout, self, counters_);
    return;
  }

  const auto count = static_cast<uint32_t>(members.size());
  const Shape shape{count, count, settings_.boxes, record_.wants_collectives ? 1U : 0U,
                    settings_.bytes_per_rank != 0 ? settings_.bytes_per_rank : default_bytes_per_rank(count)};
  const Layout layout(shape);
  home_.emplace(Segment::create(layout.total_bytes()), layout, self, counters_);
  home_->segment().reserve({home_->at(0), layout.shares_at});
  for (uint32_t member = 1; member < count; ++member) {
    const Invitation invitation{record_, members[member].token, shape, member, 1};
    while (!handoff_.send(invitation, home_->segment().file())) std::this_thread::sleep_for(1ms);
  }
}

void Node::expect_other_jobs() {
  has_other_jobs_.store(true, std::memory_order_relaxed);
  schedule(*this);
}

Endpoint& Node::peer_of_other_job(const ModexRecord& record) {
  expect_other_jobs();
  return other_jobs_->peer(record);
}

uint64_t Node::open_offer_unless_away(Endpoint& peer) {
  if (is_oversubscribed_ || (peer.missed_offer && !peer.link->has_read(*peer.missed_offer))) return 0;
  peer.missed_offer.reset();
  return open_offer();
}

bool Node::withdraw_offer(Endpoint& peer, uint64_t serial) {
  if (!offer_in(own_mailbox(), serial).withdraw(serial)) return false;
  peer.missed_offer = peer.link->mark();
  return true;
}

void Node::enqueue(Endpoint& peer, Fifo<Outbound>& queue, Outbound& outbound) {
  const bool is_first = queue.empty();
  queue.push(outbound);
  // The caller may leave MPI next, so send all that there is room for.
  if (is_first && &queue == &peer.messages) {
    while (send_queued(peer, queue) != 0) {
    }
  }
  if (queue.empty() || std::exchange(peer.is_backlogged, true)) return;
  backlogged_.push_back(&peer);
  schedule(*this);
}

void Node::post_later(Endpoint& peer, Label label, std::span<const std::byte> head,
                      std::span<const std::byte> body) {
  ++counters_.deferred_controls;
  enqueue(peer, peer.messages, *new PostedMessage(label, head, body));
}

int Node::send_queued(Endpoint& peer, Fifo<Outbound>& queue) {
  int sent = 0;
  for (; sent < kSendsPerTurn && !queue.empty() && link(peer) != nullptr; ++sent) {
    const Outbound::Step step = queue.front().send_next(*peer.link);
    if (step == Outbound::Step::no_room) break;
    if (step == Outbound::Step::sent_all) queue.pop().on_sent();
  }
  return sent;
}

int Node::run() {
  int moved = has_other_jobs() ? other_jobs_->poll(deliverer()) : 0;
  for (size_t index = 0; index < backlogged_.size();) {
    Endpoint& peer = *backlogged_[index];
    moved += send_queued(peer, peer.messages) + send_queued(peer, peer.rendezvous);
    peer.is_backlogged = !peer.messages.empty() || !peer.rendezvous.empty();
    if (peer.is_backlogged) {
      ++index;
    } else {
      backlogged_[index] = backlogged_.back();
      backlogged_.pop_back();
    }
  }
  if (has_other_jobs() || !backlogged_.empty()) schedule(*this);
  return moved;
}

void Node::poll_until_quiet() {
  // The bound is for peers that never stop sending. It is more than all of one peer's messages in flight.
  constexpr int kMaxBusyPolls = 1 << 16;
  int busy_polls = 0;
  spin_until([&] {
    const std::lock_guard guard(lock_);
    return !is_polling_ && upcalls_under_way_ == 0 && (poll_locked() == 0 || ++busy_polls == kMaxBusyPolls);
  });
}

int Node::run_chores() {
  int moved = 0;
  for (Fifo<ProgressCallback> due = std::exchange(chores_, {}); !due.empty();) {
    ProgressCallback& chore = due.pop();
    chore.is_scheduled_ = false;
    moved += chore.run();
  }
  return moved;
}

int Node::make_upcalls() {
  int made = 0;
  for (; !upcalls_.empty(); ++made) {
    DeferredCallback& upcall = upcalls_.pop();
    ++upcalls_under_way_;
    {
      const Unlocked unlocked(lock_);
      upcall.call();
    }
    --upcalls_under_way_;
  }
  return made;
}

}  // namespace sm_ll
