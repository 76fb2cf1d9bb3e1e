#include "mca/compat/job.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "mca/compat/messages.hpp"
#include "mca/compat/pmix.hpp"
#include "opal/mca/hwloc/base/base.h"
#include "opal/util/argv.h"

namespace sm_ll::mca {
namespace {

using namespace std::chrono_literals;

// The launcher removes the job's directory, and the mark with it.
bool is_first_on_node(const char* mark) {
  if (opal_process_info.job_session_dir == nullptr) return true;
  const std::string path = std::string(opal_process_info.job_session_dir) + "/" + mark;
  const int file = open(path.c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return errno != EEXIST;
  close(file);
  return true;
}

}  // namespace

bool job_spans_nodes() {
  return ompi_proc_world_size() > static_cast<int>(opal_process_info.num_local_peers) + 1;
}

std::string host_of(opal_proc_t& process) {
  char* text = opal_get_proc_hostname(&process);
  std::string host = text;
  if (OPAL_MAJOR_VERSION >= 5) std::free(text);
  return host;
}

hwloc_topology* topology() {
  return opal_hwloc_base_get_topology() == OPAL_SUCCESS ? opal_hwloc_topology : nullptr;
}

bool is_only_network_btl(std::string_view name) {
  mca_base_component_list_item_t* item = nullptr;
  OPAL_LIST_FOREACH(item, &opal_btl_base_framework.framework_components, mca_base_component_list_item_t) {
    const std::string_view other = item->cli_component->mca_component_name;
    if (other != name && other != "self" && other != "vader" && !other.starts_with("sm")) return false;
  }
  return true;
}

void say_once_per_node(std::string_view text) {
  if (is_first_on_node("sm_ll.said")) say(text);
}

void fail_once_per_node(std::string_view text) {
  // While the launcher ends a job, its ranks lose one another. That is not worth a word.
  std::this_thread::sleep_for(300ms);
  if (is_first_on_node("sm_ll.failed")) {
    say(text);
    // Stay until the launcher ends all ranks at once, or our peers would report losing us.
    ask_launcher_to_abort(EXIT_FAILURE, "sm_ll");
  }
  std::this_thread::sleep_for(10s);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace sm_ll::mca
