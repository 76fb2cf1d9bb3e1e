// MPI_Wait and its kin: they wait in the channel's loop, which can nap, and then let Open MPI's own
// functions collect what has completed.
#include <algorithm>

#include "mca/compat/messages.hpp"
#include "mca/compat/request.hpp"
#include "mca/patches/request_errors.hpp"
#include "pml_sm/descriptions.hpp"
#include "pml_sm/network_calls.hpp"
#include "pml_sm/request.hpp"

namespace sm_ll::lane {
namespace {

using mca::is_inactive;

const ompi_request_fns_t& stock = mca::stock_requests;

constexpr auto kTakeIfPosted = [](const Message& message) __attribute__((always_inline)) {
  return message.label.is({Kind::lane, Tag::eager}) && Inbox::try_match_eager(message);
};

// Among threads no wait may hold the lock, so one turn of it takes all that has come.
[[gnu::noinline]] bool try_complete_now(const ompi_request_t& request) {
  Node& node = the_lane->node;
  const std::unique_lock guard(node.lock(), std::try_to_lock);
  if (!guard) return false;
  size_t taken = 0;
  while (taken < tuning::kMessagesPerTurnOfLock && node.look_for(kTakeIfPosted) == Found::wanted) ++taken;
  if (taken != 0) node.own_mailbox().ring();  // Another of our threads may nap for one of them.
  return mca::is_complete(request);
}

// The short path: whole messages for posted receives, for as long as they keep coming.
[[gnu::always_inline]] inline bool try_complete_soon(const ompi_request_t& request) {
  Lane& lane = *the_lane;
  if (Request::awaited_by(request) == Awaited::unknown) return false;
  const LockedAlone locked(lane.node.lock());
  if (!locked) return try_complete_now(request);
  while (!mca::is_complete(request)) {
    if (!lane.waiter.try_take_soon(kTakeIfPosted)) return false;
  }
  return true;
}

bool is_networks(const ompi_request_t& request) {
  return !Request::is_ours(request) && request.req_type == OMPI_REQUEST_PML;
}

// The short path for a request of the network's PML, whose message may be there already.
[[gnu::always_inline]] inline bool try_complete_in_network(const ompi_request_t& request) {
  poll_network();
  return mca::is_complete(request);
}

[[gnu::noinline]] void wait_in_loop(const ompi_request_t& request) {
  the_lane->waiter.wait_until(
      Request::awaited_by(request), [&] { return mca::is_complete(request); },
      [&] { return subject_of(request); });
}

// Up to the first that fails: the rest are then reported as pending. False if one has.
bool await_all(std::span<ompi_request_t*> requests) {
  bool has_waited = false;
  return mca::guarded([&]() __attribute__((always_inline)) {
    for (const ompi_request_t* request : requests) {
      if (is_inactive(*request)) continue;
      if (!mca::is_complete(*request) && !(is_networks(*request) && try_complete_in_network(*request))) {
        if (!std::exchange(has_waited, true)) the_lane->waiter.count_call();
        if (!try_complete_soon(*request)) wait_in_loop(*request);
      }
      if (request->req_status.MPI_ERROR != MPI_SUCCESS) return false;
    }
    return true;
  });
}

void await_any(std::span<ompi_request_t*> requests) {
  std::optional<Awaited> awaited;
  for (const ompi_request_t* request : requests) {
    if (is_inactive(*request)) continue;
    if (mca::is_complete(*request)) return;
    const Awaited its = Request::awaited_by(*request);
    awaited = !awaited || its == *awaited ? its : std::max({its, *awaited, Awaited::any_local_rank});
  }
  if (!awaited) return;
  const auto is_done = [](const ompi_request_t* request) {
    return !is_inactive(*request) && mca::is_complete(*request);
  };
  mca::guarded([&] {
    the_lane->waiter.wait_until(
        *awaited, [&] { return std::ranges::any_of(requests, is_done); },
        [&] { return subject_of_any(requests, *awaited); });
  });
}

[[gnu::noinline]] int await_and_collect(ompi_request_t** request, ompi_status_public_t* status) {
  await_all({request, 1});
  return stock.req_wait(request, status);
}

[[gnu::noinline]] int wait_for_network(ompi_request_t** request, ompi_status_public_t* status) {
  return (try_complete_in_network(**request) ? stock.req_wait : await_and_collect)(request, status);
}

int wait(ompi_request_t** request, ompi_status_public_t* status) {
  if (mca::is_complete(**request)) return stock.req_wait(request, status);
  return (is_networks(**request) ? wait_for_network : await_and_collect)(request, status);
}

// The short path for requests that have succeeded. False if Open MPI has some left to collect.
bool try_free_all(std::span<ompi_request_t*> requests) {
  for (ompi_request_t*& request : requests) {
    if (request == &ompi_request_empty) {
      request = MPI_REQUEST_NULL;
    } else if (Request::is_ours(*request) && !request->req_persistent) {
      ompi_request_free(&request);
    } else if (request != MPI_REQUEST_NULL) {
      return false;
    }
  }
  return true;
}

int wait_all(size_t count, ompi_request_t** requests, ompi_status_public_t* statuses) {
  if (!await_all({requests, count})) return mca::collect_with_errors({requests, count}, statuses);
  if (statuses == MPI_STATUSES_IGNORE && try_free_all({requests, count})) return OMPI_SUCCESS;
  return stock.req_wait_all(count, requests, statuses);
}

int wait_any(size_t count, ompi_request_t** requests, int* index, ompi_status_public_t* status) {
  await_any({requests, count});
  return stock.req_wait_any(count, requests, index, status);
}

int wait_some(size_t count, ompi_request_t** requests, int* completed, int* indices,
              ompi_status_public_t* statuses) {
  await_any({requests, count});
  opal_progress();  // Each call looks at every request, so it should find all that is ready.
  return stock.req_wait_some(count, requests, completed, indices, statuses);
}

}  // namespace

int finish_blocking(ompi_request_t* request, ompi_status_public_t* status) {
  const int error = wait(&request, status);
  if (request != MPI_REQUEST_NULL) ompi_request_free(&request);  // A wait keeps a request that failed.
  return error;
}

void install_waits(ompi_request_fns_t& table) {
  table.req_wait = wait;
  table.req_wait_all = wait_all;
  table.req_wait_any = wait_any;
  table.req_wait_some = wait_some;
}

}  // namespace sm_ll::lane
