// What a transport between nodes needs to know of its job, and to ask of it.
#pragma once

#include <string>
#include <string_view>

struct hwloc_topology;
struct opal_proc_t;

namespace sm_ll::mca {

bool job_spans_nodes();
std::string host_of(opal_proc_t& process);

// Open MPI's own copy; null if it has none.
hwloc_topology* topology();

// Whether no other BTL that was asked for could reach another node.
bool is_only_network_btl(std::string_view name);

// For what all ranks of a node find alike. Any thread may call these.
void say_once_per_node(std::string_view text);
[[noreturn]] void fail_once_per_node(std::string_view text);

}  // namespace sm_ll::mca
