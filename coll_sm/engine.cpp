#include "coll_sm/engine.hpp"

#include "coll_sm/kernels.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::coll {
namespace {

constexpr size_t kSpareWithScratch = 2;
constexpr size_t kSmallScratch = size_t{32} << 10;

std::vector<CollectiveBuffer::Peer> peers_of(Node& node) {
  std::vector<CollectiveBuffer::Peer> peers;
  for (Endpoint& endpoint : node.endpoints())
    peers.push_back(
        {node.collective_area(*endpoint.local_rank).data(), &endpoint.mailbox(), &endpoint.distance});
  return peers;
}

void count(const Operation& operation) {
  if (operation.has_used_shared_memory()) count_unlocked(mca::counters.shared_collectives);
  if (operation.has_used_messages()) count_unlocked(mca::counters.message_collectives);
}

// True if it is finished already.
bool start_operation(Request& request) {
  if (request.work.algorithm == nullptr) return true;
  Operation& operation = request.operation;
  operation.start(request.queue->team, request.id, request.work.algorithm, request.work.call);
  if (!operation.has_run_all_steps() || !operation.is_ready()) return false;
  count(operation);
  return operation.advance();
}

mca::Combine integer_loop_for(const ompi_op_t* operation, const ompi_datatype_t* type) {
  const Kernel kernel = kernel_for(operation, type);
  return kernel.is_exact ? kernel.combine : nullptr;
}

}  // namespace

Engine* Engine::instance_ = nullptr;

void Engine::ensure_started() {
  mca::Runtime& runtime = *mca::Runtime::get();
  if (!runtime.collectives) runtime.collectives = std::make_shared<Engine>(runtime);
}

Engine::Engine(mca::Runtime& runtime)
    : directory(runtime),
      buffer(peers_of(runtime.node), static_cast<LocalRank>(runtime.node.local_rank()),
             runtime.node.collective_area(0).size(), runtime.node.lock()),
      pacer(runtime.node.lock()),
      lock_(runtime.node.lock()),
      waiter_(runtime.waiter) {
  instance_ = this;
  opal_progress_register(progress);
  mca::mend_integer_operations(integer_loop_for);
}

Engine::~Engine() {
  opal_progress_unregister(progress);
  waiter_.also_poll.store(nullptr, std::memory_order_relaxed);
  instance_ = nullptr;
}

[[gnu::always_inline]] inline Request& Engine::take_request() {
  {
    const std::lock_guard guard(lock_);
    if (!spare_.empty()) [[likely]] {
      Request* request = spare_.back().release();
      spare_.pop_back();
      return *request;
    }
  }
  return *new Request;
}

[[gnu::always_inline]] inline void Engine::give_back(Request& request) {
  const std::lock_guard guard(lock_);
  // Only those that are used next keep large buffers.
  if (spare_.size() >= kSpareWithScratch)
    spare_[spare_.size() - kSpareWithScratch]->operation.trim(kSmallScratch);
  spare_.emplace_back(&request);
  if (++calls_ended_ % CollectivePlan::kCallsPerScratchReview == 0) [[unlikely]]
    review_scratch();
}

[[gnu::noinline]] void Engine::review_scratch() {
  for (size_t index = spare_.size() - std::min(spare_.size(), kSpareWithScratch); index < spare_.size();
       ++index)
    spare_[index]->operation.free_unused();
}

void Engine::recycle(Request& request) {
  if (const auto tag = std::exchange(request.persistent_tag, std::nullopt))
    request.queue->persistent_tags.give_back(*tag);
  request.release_references();
  give_back(request);
}

int Engine::run(Team& team, const Work& work) {
  Request& request = take_request();
  Operation& operation = request.operation;
  operation.start(team, work.is_numbered ? team.next_call() : team.unnumbered_call(), work.algorithm,
                  work.call);
  bool has_waited = false;
  do {
    if (operation.is_ready()) continue;
    has_waited = true;
    // Whom it waits for changes as frames arrive, and a stale answer would prove a deadlock that is none.
    waiter_.wait_until(
        operation.awaited(), [&] { return operation.is_ready(); },
        [&] { return WaitSubject{WaitSubject::Kind::collective, operation.awaited(), team.communicator}; });
  } while (!operation.advance());
  // A rank that always comes last must still serve its peers.
  if (!has_waited) waiter_.take_turn();
  count(operation);
  const int error = operation.error();
  give_back(request);
  return error;
}

ompi_request_t* Engine::begin(Queue& queue, const Work& work) {
  Request& request = take_request();
  request.set_up(queue, work, false);
  request.id = !work.is_numbered  ? queue.team.unnumbered_call()
               : work.is_internal ? queue.team.next_call_apart()
                                  : queue.team.next_call();
  start(request);
  return &request;
}

ompi_request_t* Engine::make_persistent(Queue& queue, const Work& work) {
  std::optional<uint64_t> tag;
  if (work.algorithm != nullptr) {
    tag = queue.persistent_tags.take(queue.team);
    if (!tag) return nullptr;
  }
  Request& request = take_request();
  request.set_up(queue, work, true);
  request.persistent_tag = tag;
  if (tag) request.id = queue.team.next_persistent_call(*tag);
  return &request;
}

void Engine::start(Request& request) {
  Queue& queue = *request.queue;
  request.activate();
  {
    const std::lock_guard guard(lock_);
    queue.unstarted.push_back(&request);
    if (std::exchange(queue.is_claimed, true)) return;
  }
  release_claim(queue, nullptr);
}

// A completed request may be freed at once, and the queue with it. So that comes last.
void Engine::release_claim(Queue& queue, Request* finished) {
  std::unique_lock guard(lock_);
  for (size_t index = 0; index < queue.unstarted.size(); ++index) {
    Request* request = queue.unstarted[index];
    const Unlocked unlocked(lock_);
    if (start_operation(*request)) {
      request->next_finished = std::exchange(finished, request);
    } else {
      queue.running.push_back(request);
    }
  }
  queue.unstarted.clear();
  queue.is_claimed = false;
  if (queue.is_listed == queue.running.empty()) {
    queue.is_listed = !queue.is_listed;
    queue.is_listed ? listed_.push_back(&queue) : void(std::erase(listed_, &queue));
    waiter_.also_poll.store(listed_.empty() ? nullptr : progress, std::memory_order_relaxed);
  }
  guard.unlock();
  while (finished != nullptr) std::exchange(finished, finished->next_finished)->complete();
}

int Engine::advance_queues() {
  int advanced = 0;
  for (size_t index = 0;; ++index) {
    Queue* queue = nullptr;
    {
      const std::lock_guard guard(lock_);
      if (index >= listed_.size()) return advanced;
      queue = listed_[index];
      if (std::exchange(queue->is_claimed, true)) continue;
    }
    Request* finished = nullptr;
    size_t kept = 0;
    for (Request* request : queue->running) {
      const bool is_ready = request->operation.is_ready();
      advanced += is_ready ? 1 : 0;
      if (is_ready && request->operation.advance()) {
        count(request->operation);
        request->next_finished = std::exchange(finished, request);
      } else {
        queue->running[kept++] = request;
      }
    }
    queue->running.resize(kept);
    release_claim(*queue, finished);
  }
}

int Engine::progress() {
  Engine& engine = get();
  return mca::guarded([&] {
    engine.pacer.poll();
    const bool has_work = engine.waiter_.also_poll.load(std::memory_order_relaxed) != nullptr;
    return has_work && !Operation::is_inside_a_probe() ? engine.advance_queues() : 0;
  });
}

}  // namespace sm_ll::coll
