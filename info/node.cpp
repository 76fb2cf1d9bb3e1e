#include "info/node.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "allocator/segment.hpp"
#include "channel/bootstrap/tracer.hpp"
#include "channel/plan/collectives.hpp"
#include "channel/plan/plan.hpp"
#include "channel/rendezvous/cma.hpp"
#include "posix/checked.hpp"

namespace sm_ll::info {
namespace {

// The child's exit status is 0 if the body returns true.
template <class Body>
pid_t in_child(Body body) {
  const pid_t child = checked(fork(), "fork");
  if (child == 0) std::_Exit(body() ? EXIT_SUCCESS : EXIT_FAILURE);
  return child;
}

// Two siblings, as ranks are: Yama would let a parent read its child in any case. Returns a wait status.
int try_cma() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "socketpair");
  FileDescriptor ours(ends[0]);
  FileDescriptor owners(ends[1]);
  ModexRecord record{{1, 2}};
  record.token_address = reinterpret_cast<uint64_t>(&record.token);
  char byte = 0;

  record.pid = in_child([&] {
    ours = {};
    setenv("PMIX_NAMESPACE", "sm_ll-info", 1);  // Makes our parent the launcher.
    allow_launchers_ranks_to_copy();
    return write(owners.get(), &byte, 1) == 1 && read(owners.get(), &byte, 1) == 0;  // Until `ours` closes.
  });
  owners = {};
  checked(static_cast<int>(read(ours.get(), &byte, 1)), "read");
  const pid_t copier = in_child([&] {
    const CopyRange range{reinterpret_cast<std::byte*>(&record.token), record.token_address, sizeof(Token)};
    return Cma().copy(record, Direction::to_peer, range);  // It reads first.
  });
  int status = 0;
  checked(waitpid(copier, &status, 0), "waitpid");
  ours = {};
  waitpid(record.pid, nullptr, 0);
  return status;
}

// For ranks that have a core each, unless mpi_yield_when_idle says otherwise.
Plan plan_for(const OpenMpi& open_mpi, uint32_t ranks) {
  uint64_t budget = open_mpi.number("btl_sm_ll_memory_per_rank").value_or(0);
  if (budget < kMinBytesPerRank || budget > kMaxBytesPerRank) budget = 0;
  const std::optional<MadeUpNode> made_up = MadeUpNode::from_environment();
  return Plan({.ranks = ranks,
               .is_oversubscribed = open_mpi.flag("mpi_yield_when_idle").value_or(false),
               .has_collectives = open_mpi.flag("coll_sm_ll_enable").value_or(true),
               .processor = made_up ? made_up->processor : this_processor(),
               .fast_boxes = static_cast<uint32_t>(std::min<uint64_t>(
                   open_mpi.number("btl_sm_ll_fast_boxes").value_or(kDefaultBoxes), kMaxBoxes)),
               .bytes_per_rank = budget});
}

}  // namespace

Finding examine_plan(const OpenMpi& open_mpi, uint32_t ranks) {
  Finding finding{"plan"};
  const Plan plan = plan_for(open_mpi, ranks);
  std::vector<std::string> lines = plan.describe();
  if (plan.inputs.has_collectives && ranks > 1) {
    std::ranges::copy(describe_collectives(ranks, plan.collective_bytes, plan.inputs.is_oversubscribed),
                      std::back_inserter(lines));
  }
  for (const std::string& line : lines) finding.text += (finding.text.empty() ? "" : "\n") + line;
  return finding;
}

Finding examine_memory(const OpenMpi& open_mpi, uint32_t ranks) {
  const Plan plan = plan_for(open_mpi, ranks);
  const uint64_t budget = plan.bytes_per_rank;
  const size_t bytes = plan.total_bytes();
  Finding finding{"memory",
                  Status::ok,
                  std::to_string(bytes / 1024) + " KiB shared by " + std::to_string(ranks) +
                      (ranks == 1 ? " rank" : " ranks") + ", from a budget of " +
                      std::to_string(budget / 1024) + " KiB each",
                  "",
                  {{"ranks", ranks}, {"bytes_per_rank", budget}, {"segment_bytes", bytes}}};
  try {
    Segment::create(bytes);  // Tries the limits, and takes no page.
  } catch (const std::runtime_error& error) {
    finding.status = Status::problem;
    finding.remedy = std::string("A job ") + error.what();
  }
  return finding;
}

Finding examine_single_copy(const OpenMpi& open_mpi) {
  const auto found = [](Status status, const char* state, const std::string& text,
                        const std::string& remedy) {
    return Finding{"single_copy", status, text, remedy, {{"state", state}}};
  };
  if (!open_mpi.flag("btl_sm_ll_single_copy").value_or(true)) {
    return found(Status::ok, "off", "switched off by btl_sm_ll_single_copy", "");
  }
  const int status = try_cma();
  if (status == 0) return found(Status::ok, "allowed", "a trial copy between two processes worked", "");
  if (WIFSIGNALED(status)) {
    return found(Status::problem, "fatal", "a seccomp filter kills a process that calls process_vm_readv",
                 "Set OMPI_MCA_btl_sm_ll_single_copy=0.");
  }
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  return found(Status::warning, "denied", "denied, so all large messages are copied through shared memory",
               scope > 1
                   ? "As root, set kernel.yama.ptrace_scope to 1. It is " + std::to_string(scope) + "."
                   : "Allow process_vm_readv and process_vm_writev in the container's seccomp profile.");
}

}  // namespace sm_ll::info
