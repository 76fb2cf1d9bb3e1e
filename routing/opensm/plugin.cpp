// The routing engine `sm_ll`. OpenSM loads it as an event plugin, which then registers the engine.
#include <new>

#include "routing/audit.hpp"
#include "routing/opensm/subnet.hpp"
#include "routing/router.hpp"

namespace sm_ll::routing {
namespace {

constexpr int kDeclined = -1;  // OpenSM tries its next engine. A positive result would mix in minhop.

struct Engine {
  osm_opensm_t* opensm;
  // OpenSM routes after each heavy sweep, and otherwise only on its console's `reroute` command.
  bool after_sweep = false;
  bool in_use = false;
};

void route(Engine& engine) {
  const bool keep = std::exchange(engine.after_sweep, false);
  Subnet subnet(engine.opensm->subn);
  const Fabric& fabric = subnet.fabric();
  for (const std::string& warning : fabric.warnings()) {
    osm_log(&engine.opensm->log, OSM_LOG_INFO, "sm_ll: %s\n", warning.c_str());
  }
  const Router router(fabric);
  const Tables current = subnet.current_tables();
  const bool first = current == Tables(fabric);
  const Tables tables = keep && !first ? router.reroute(current) : router.route();
  require_flawless(fabric, tables);
  subnet.install_multicast_hops(router.turn_order());
  subnet.install_tables(tables);
  osm_log(&engine.opensm->log, OSM_LOG_INFO, "sm_ll: %s %zu host ports on %u switches; %zu entries changed\n",
          keep ? "routed" : "rebalanced", fabric.hosts().size(), fabric.switch_count(),
          tables.count_differences(current));
}

int build_tables(void* context) noexcept {
  Engine& engine = *static_cast<Engine*>(context);
  engine.in_use = true;
  try {
    route(engine);
    return 0;
  } catch (const std::exception& error) {
    osm_log(&engine.opensm->log, OSM_LOG_ERROR | OSM_LOG_SYS, "sm_ll: declined: %s\n", error.what());
    // The next engine would take any hop counts of ours for its own.
    for (osm_switch_t* device : all_switches(engine.opensm->subn)) osm_switch_clear_hops(device);
    return kDeclined;
  }
}

int set_up(osm_routing_engine* hooks, osm_opensm_t* /*opensm*/) noexcept {
  hooks->build_lid_matrices = [](void*) { return 0; };  // Done along with the tables.
  hooks->ucast_build_fwd_tables = build_tables;
  return 0;
}

void* create(osm_opensm_t* opensm) noexcept {
  auto* engine = new (std::nothrow) Engine{opensm};
  const external_routing_engine_module_t module{"sm_ll", set_up, engine};
  if (engine != nullptr && osm_register_external_routing_engine(opensm, &module, engine) == CL_SUCCESS)
    return engine;
  delete engine;
  return nullptr;
}

void destroy(void* context) noexcept { delete static_cast<Engine*>(context); }

void report(void* context, osm_epi_event_id_t event, void* /*data*/) noexcept {
  // Other events come from other threads; these two come from the one that routes.
  if (event == OSM_EVENT_ID_HEAVY_SWEEP_START || event == OSM_EVENT_ID_UCAST_ROUTING_DONE) {
    Engine& engine = *static_cast<Engine*>(context);
    engine.after_sweep = event == OSM_EVENT_ID_HEAVY_SWEEP_START;
    // With use_ucast_cache, OpenSM does not route again when a leaf goes, since it assumes that no route
    // passes through one. Ours turn at one. They stay as they are without the cache too.
    if (engine.after_sweep && engine.in_use) osm_ucast_cache_invalidate(&engine.opensm->sm.ucast_mgr);
  }
}

}  // namespace
}  // namespace sm_ll::routing

extern "C" {
[[gnu::visibility("default")]] osm_event_plugin_t osm_event_plugin = {
    OSM_VERSION, sm_ll::routing::create, sm_ll::routing::destroy, sm_ll::routing::report};
}
