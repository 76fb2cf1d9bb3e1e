// The component's MCA parameters. A bad value ends the job when it is read.
#pragma once

#include "btl_openib/connector.hpp"
#include "btl_openib/port.hpp"
#include "mca/compat/open_mpi.hpp"

namespace sm_ll::openib {

void declare_parameters(const mca_base_component_t& component);

PortWishes port_wishes();
size_t wanted_buffer_bytes();

// Its max_queue_pairs is 0 unless the user has set it.
ConnectorSettings connector_settings();

// Names, once in a job, those of the stock component's parameters that are set and mean nothing here.
void warn_of_ignored_parameters();

}  // namespace sm_ll::openib
