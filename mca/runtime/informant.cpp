#include "mca/runtime/informant.hpp"

#include <algorithm>

#include "channel/progress/wait_graph.hpp"
#include "mca/compat/call_name.hpp"
#include "mca/compat/messages.hpp"
#include "mca/runtime/wording.hpp"
#include "ompi/runtime/mpiruntime.h"

namespace sm_ll::mca {
namespace {

constexpr auto kQuietBeforeStuck = 500ms;
constexpr auto kBetweenLooks = 500ms;  // Several naps, so that all have answered.
constexpr auto kBellSettles = 1ms;     // See Doorbell.

// The program has had its last word, in the callbacks of MPI_COMM_SELF.
bool is_finalizing() { return ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT; }

// Some components leave a request's communicator unset.
const ompi_communicator_t* as_communicator(const void* address) {
  for (int index = 0; address != nullptr && index < opal_pointer_array_get_size(&ompi_comm_f_to_c_table);
       ++index) {
    if (opal_pointer_array_get_item(&ompi_comm_f_to_c_table, index) == address)
      return static_cast<const ompi_communicator_t*>(address);
  }
  return nullptr;
}

}  // namespace

Informant* Informant::instance_ = nullptr;

Informant::Informant(Node& node, const Waiter& waiter)
    : node_(node), waiter_(waiter), status_(node, opal_proc_local_get()->proc_name.vpid) {
  instance_ = this;
  opal_progress_register_lp(on_progress);
}

Informant::~Informant() { opal_progress_unregister(on_progress); }

// For a rank that never naps: it calls MPI_Test, or waits in a loop of Open MPI's.
int Informant::on_progress() {
  Informant& self = *instance_;
  const auto is_asked = [&] {
    return self.status_.question() != self.answered_.load(std::memory_order_relaxed);
  };
  if (!is_asked() && !is_finalizing()) [[likely]]
    return 0;
  guarded([&] {
    if (is_finalizing()) self.node_.poll_everywhere();
    const std::unique_lock guard(self.node_.lock(), std::try_to_lock);
    if (!guard || self.node_.is_polling()) return;
    if (is_finalizing()) self.follow_finalize();
    if (is_asked()) self.answer();
  });
  return 0;
}

void Informant::before_nap(const void* wait, const WaitSubject& subject) {
  std::unique_lock guard(node_.lock());
  if (node_.is_polling()) return;
  auto its = std::ranges::find(waits_, wait, &LongWait::key);
  if (its == waits_.end()) {
    its = waits_.insert(
        its, {wait, std::this_thread::get_id(), Clock::now(), answered_.load(std::memory_order_relaxed)});
  }
  its->subject = subject;
  const bool may_be_stuck = subject.awaited != Awaited::unknown && is_at_rest() &&
                            ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
  set_stuck_note(may_be_stuck ? blocked_note(node_.own_mailbox()) : 0);
  if (its->question != status_.question()) answer();
  const std::string deadlock = look_for_deadlock();
  guard.unlock();
  if (!deadlock.empty()) say(deadlock);
}

void Informant::after_wait(const void* wait) {
  const std::lock_guard guard(node_.lock());
  std::erase_if(waits_, [&](const LongWait& its) { return its.key == wait; });
  set_stuck_note(0);
}

bool Informant::is_at_rest() const {
  return describe_unmatched != nullptr && !node_.lock().is_enabled() && !node_.has_callbacks() &&
         waiter_.also_poll.load(std::memory_order_relaxed) == nullptr;
}

// Open MPI waits there for all other ranks, in a loop of its own. This does what a nap would.
void Informant::follow_finalize() {
  const Clock::time_point now = Clock::now();
  if (finalizing_since_ == Clock::time_point{}) finalizing_since_ = now;
  if (now - finalizing_since_ < kQuietBeforeStuck) return;
  Mailbox& own = node_.own_mailbox();
  if (armed_bell_ == 0 || !own.bell.is_still(armed_bell_)) {
    armed_bell_ = own.bell.arm();
    armed_since_ = now;
  }
  const bool is_stuck = now - armed_since_ > kBellSettles && is_at_rest();
  if (is_stuck) note_blocked(own, armed_bell_, Awaited{node_.local_rank()});
  set_stuck_note(is_stuck ? blocked_note(own) : 0);
}

void Informant::set_stuck_note(uint64_t note) {
  if (std::exchange(stuck_note_, note) != note) stuck_since_ = Clock::now();
}

void Informant::answer() {
  Answer answer{.question = status_.question(), .is_finalizing = is_finalizing() ? 1U : 0U};
  if (is_at_rest() && Clock::now() - stuck_since_ >= kQuietBeforeStuck) answer.stuck_note = stuck_note_;

  const std::string call = current_call_name();
  std::string text;
  for (LongWait& wait : waits_) {
    if (wait.thread == std::this_thread::get_id()) {
      wait.call = call;
      wait.question = answer.question;
    }
    if (wait.subject.awaited != Awaited::unknown) answer.awaited = wait.subject.awaited;
    text += (text.empty() ? "" : "\nalso ") + describe(wait);
  }
  if (text.empty()) {
    text = is_finalizing() ? "waits " + in_seconds(Clock::now() - finalizing_since_) +
                                 " in MPI_Finalize for all other ranks"
                           : "polls in " + call;
  }
  answer.set_text(describe_unmatched != nullptr ? text + describe_unmatched() : text);
  status_.answer(node_.local_rank(), answer);
  answered_.store(answer.question, std::memory_order_relaxed);
}

std::string Informant::describe(const LongWait& wait) const {
  const WaitSubject& subject = wait.subject;
  std::string text = "waits " + in_seconds(Clock::now() - wait.since) + " in " + wait.call;
  const ompi_communicator_t* communicator = as_communicator(subject.communicator);
  if (communicator == nullptr) return text;
  if (subject.kind != WaitSubject::Kind::collective) {
    text += (subject.kind == WaitSubject::Kind::send ? " to send to " : " for a message from ") +
            describe_envelope(*communicator, subject.peer, subject.tag);
  } else if (const auto rank = static_cast<uint32_t>(subject.awaited); rank < node_.endpoints().size()) {
    text += " for rank " + std::to_string(status_.job_rank(rank)) + ", on " + name_of(*communicator);
  } else {
    text += " for a collective on " + name_of(*communicator);
  }
  return subject.alternatives != 0 ? text + ", or for " + counted(subject.alternatives, "other request")
                                   : text;
}

// The ranks' notes raise the suspicion, and their answers prove it. Empty unless this rank is to announce it.
std::string Informant::look_for_deadlock() {
  if (stuck_note_ == 0 || status_.has_announced()) return {};
  const Clock::time_point now = Clock::now();
  if (now - stuck_since_ < 2 * kQuietBeforeStuck || now < next_look_) return {};
  next_look_ = now + kBetweenLooks;
  if (!own_question_) {
    if (!find_deadlock(node_).empty()) own_question_ = status_.ask();
    return {};
  }
  const WaitGraph graph(status_.read(*own_question_));
  own_question_.reset();
  if (!graph.is_deadlocked(node_.local_rank()) || !status_.claim_announcement()) return {};
  return graph.describe_deadlock() +
         "The job keeps running until you end it. To see all ranks: sm_ll-info --pid " +
         std::to_string(node_.record().pid);
}

}  // namespace sm_ll::mca
