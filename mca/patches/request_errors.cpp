#include "mca/patches/request_errors.hpp"

#include <algorithm>

#include "mca/compat/instance.hpp"
#include "mca/compat/request.hpp"

namespace sm_ll::mca {
namespace {

bool is_done(const ompi_request_t* request) { return is_inactive(*request) || is_complete(*request); }

bool has_failed(const ompi_request_t* request) {
  return !is_inactive(*request) && is_complete(*request) && request->req_status.MPI_ERROR != MPI_SUCCESS;
}

// True if a receive from any source is interrupted, which Open MPI's own functions report rightly. The
// check also clears that mark from one that has completed since.
bool check_for_dead_peers(std::span<ompi_request_t*> requests) {
  const auto is_interrupted = [](ompi_request_t* request) {
    return !is_inactive(*request) && check_for_dead_peer(*request) != MPI_SUCCESS;
  };
  return has_fault_tolerance() && std::ranges::any_of(requests, is_interrupted);
}

int wait_all(size_t count, ompi_request_t** requests, ompi_status_public_t* statuses) {
  if (!check_for_dead_peers({requests, count}) && std::any_of(requests, requests + count, has_failed))
    return collect_with_errors({requests, count}, statuses);
  return stock_requests.req_wait_all(count, requests, statuses);
}

int test_all(size_t count, ompi_request_t** requests, int* is_all_done, ompi_status_public_t* statuses) {
  const std::span all(requests, count);
  const auto pending = std::ranges::find_if_not(all, is_done);
  if (pending != all.end()) opal_progress();
  if (check_for_dead_peers(all)) return stock_requests.req_test_all(count, requests, is_all_done, statuses);
  *is_all_done = std::all_of(pending, all.end(), is_done) ? 1 : 0;
  if (*is_all_done == 0) return OMPI_SUCCESS;
  if (std::ranges::any_of(all, has_failed)) return collect_with_errors(all, statuses);
  return stock_requests.req_test_all(count, requests, is_all_done, statuses);
}

int test_any(size_t count, ompi_request_t** requests, int* index, int* is_any_done,
             ompi_status_public_t* status) {
  const int error = stock_requests.req_test_any(count, requests, index, is_any_done, status);
  if (error != OMPI_SUCCESS || *index == MPI_UNDEFINED || !requests[*index]->req_persistent) return error;
  return requests[*index]->req_status.MPI_ERROR;
}

}  // namespace

ompi_request_fns_t stock_requests;

void mend_request_errors() {
  stock_requests = ompi_request_functions;
  ompi_request_functions.req_wait_all = wait_all;
  ompi_request_functions.req_test_all = test_all;
  ompi_request_functions.req_test_any = test_any;
}

void restore_request_functions() {
  if (stock_requests.req_wait != nullptr) ompi_request_functions = stock_requests;
}

int collect_with_errors(std::span<ompi_request_t*> requests, ompi_status_public_t* statuses) {
  for (size_t index = 0; index < requests.size(); ++index) {
    ompi_status_public_t status = ompi_status_empty;
    status.MPI_ERROR =
        is_done(requests[index]) ? stock_requests.req_wait(&requests[index], &status) : MPI_ERR_PENDING;
    if (statuses != MPI_STATUSES_IGNORE) statuses[index] = status;
  }
  return MPI_ERR_IN_STATUS;
}

}  // namespace sm_ll::mca
