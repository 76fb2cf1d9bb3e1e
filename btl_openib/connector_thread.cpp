#include "btl_openib/connector_thread.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>

#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::openib {
namespace {

constexpr int kMaxNapMilliseconds = 64;

}  // namespace

ConnectorThread::ConnectorThread(const Port& port, const ConnectorSettings& settings, LinkOwner& owner,
                                 ibv_comp_channel& completions)
    : port_(port), completions_(completions), connector_(port, settings, owner) {}

Obstacle ConnectorThread::start() {
  if (Obstacle obstacle = connector_.listen()) return obstacle;
  doorbell_ = FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell_) return failure_of("eventfd", errno);
  for (const int descriptor : {completions_.fd, port_.context->async_fd}) {
    if (fcntl(descriptor, F_SETFL, O_NONBLOCK) != 0) return failure_of("fcntl", errno);
  }
  const auto body = [](void* self) -> void* {
    mca::guarded([self] { static_cast<ConnectorThread*>(self)->run(); });
    return nullptr;
  };
  // The application's handlers must not run on a thread that it knows nothing of.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, body, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) return failure_of("pthread_create", error);
  thread_ = thread;
  return {};
}

ConnectorThread::~ConnectorThread() {
  if (!thread_) return;
  std::unique_lock lock(orders_mutex_);
  stopping_ = true;
  lock.unlock();
  wake();
  pthread_join(*thread_, nullptr);
}

void ConnectorThread::dial(LinkEnd& link) {
  const std::scoped_lock lock(orders_mutex_);
  dialled_.push_back(&link);
  wake();
}

void ConnectorThread::wake() { eventfd_write(doorbell_.get(), 1); }

void ConnectorThread::run() {
  int nap = -1;
  while (true) {
    std::array<pollfd, 5> sources{{{doorbell_.get(), POLLIN, 0},
                                   {port_.context->async_fd, POLLIN, 0},
                                   {completions_.fd, POLLIN, 0},
                                   {connector_.event_descriptor(), POLLIN, 0},
                                   {connector_.cache_descriptor(), POLLIN, 0}}};
    const bool woken = poll(sources.data(), sources.size(), nap) != 0;
    if (sources[0].revents != 0 && !take_orders()) return;
    if (sources[1].revents != 0) serve_device_events();
    if (sources[2].revents != 0) serve_completion_events();
    const bool waits = connector_.serve(paths::Clock::now());
    nap = !waits ? -1 : woken ? 1 : std::min(2 * nap, kMaxNapMilliseconds);
  }
}

// False if it is time to stop.
bool ConnectorThread::take_orders() {
  eventfd_t rings = 0;
  eventfd_read(doorbell_.get(), &rings);
  const std::scoped_lock lock(orders_mutex_);
  for (LinkEnd* link : std::exchange(dialled_, {})) connector_.dial(*link);
  return !stopping_;
}

// A fault of one queue pair shows in the completions of its ends. These would show nowhere.
void ConnectorThread::serve_device_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(port_.context, &event) == 0) {
    const ibv_event_type type = event.event_type;
    ibv_ack_async_event(&event);
    if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR) {
      mca::fail_once_per_node("openib: " + port_.device + " has failed: " + ibv_event_type_str(type));
    }
  }
}

// Only an error, or a peer's request to close, raises one. The link table polls the queue when it is asked
// for its closings, which is after this has armed it again.
void ConnectorThread::serve_completion_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv_get_cq_event(&completions_, &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    check(ibv_req_notify_cq(queue, 1), "ibv_req_notify_cq");
  }
}

}  // namespace sm_ll::openib
