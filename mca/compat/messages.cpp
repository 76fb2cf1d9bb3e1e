#include "mca/compat/messages.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

std::string host_name() { return opal_process_info.nodename != nullptr ? opal_process_info.nodename : "?"; }

// Not show_help: it sends the text through the launcher, which drops it when an abort follows.
void say(std::string_view text) {
  const std::string line = "sm_ll on " + host_name() + ": " + std::string(text) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void fail(std::string_view text) {
  say(text);
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);  // The launcher ends the other ranks.
}

void fail_together(std::string_view text) {
  // Rank 0 speaks and the launcher ends the rest. They speak only if rank 0 did not meet the fault.
  if (opal_proc_local_get()->proc_name.vpid != 0) std::this_thread::sleep_for(std::chrono::seconds(10));
  fail(text);
}

}  // namespace sm_ll::mca
