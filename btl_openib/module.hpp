// The BTL interface in front of the transport.
#pragma once

#include <string>
#include <variant>

#include "btl_openib/transport.hpp"

namespace sm_ll::openib {

// Starts the process's one module and publishes its address, or says why the port cannot be used.
std::variant<mca_btl_base_module_t*, std::string> start_module(mca_btl_base_component_t& component,
                                                               const Port& port,
                                                               const ConnectorSettings& settings,
                                                               size_t buffer_bytes);

int progress();

}  // namespace sm_ll::openib
