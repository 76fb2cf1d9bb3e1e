#include "channel/rendezvous/cma.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace sm_ll {
namespace {

// Returns 0 or an errno. The kernel moves at most 2 GiB a call.
int copy_with_pid(pid_t pid, Direction direction, CopyRange range) {
  const auto call = direction == Direction::from_peer ? process_vm_readv : process_vm_writev;
  for (size_t done = 0; done < range.bytes;) {
    const iovec local{range.local + done, range.bytes - done};
    const iovec remote{reinterpret_cast<void*>(range.remote + done), range.bytes - done};
    const ssize_t moved = call(pid, &local, 1, &remote, 1, 0);
    if (moved <= 0) return moved < 0 ? errno : EFAULT;
    done += static_cast<size_t>(moved);
  }
  return 0;
}

}  // namespace

bool Cma::is_allowed(const ModexRecord& peer) {
  if (state_ == State::untried) {
    Token seen{};
    const CopyRange range{reinterpret_cast<std::byte*>(&seen), peer.token_address, sizeof(seen)};
    const bool is_peer = copy_with_pid(peer.pid, Direction::from_peer, range) == 0 && seen == peer.token;
    state_ = is_peer ? State::allowed : State::denied;
  }
  return state_ == State::allowed;
}

bool Cma::has_ended(const ModexRecord& peer) const {
  std::byte seen{};
  return state_ == State::allowed &&
         copy_with_pid(peer.pid, Direction::from_peer, {&seen, peer.token_address, 1}) == ESRCH;
}

bool Cma::copy(const ModexRecord& peer, Direction direction, CopyRange range) {
  if (!is_allowed(peer)) return false;
  const int error = copy_with_pid(peer.pid, direction, range);
  // EFAULT is about this buffer, such as one mapped from a device. ESRCH is for has_ended to find.
  if (error != 0 && error != EFAULT && error != ESRCH) state_ = State::denied;
  return error == 0;
}

}  // namespace sm_ll
