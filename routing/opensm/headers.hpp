#pragma once

// Without this header first, the others silently lay their structures out unlike OpenSM's own.
#include <opensm/osm_config.h>

// The plugin interface has a field named `delete`.
#pragma GCC diagnostic push
#ifdef __clang__
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#define delete destroy
#include <opensm/osm_event_plugin.h>
#undef delete
#pragma GCC diagnostic pop

#include <opensm/osm_opensm.h>
#include <opensm/osm_version.h>
