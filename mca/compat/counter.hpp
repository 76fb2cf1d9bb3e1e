// Counters that users read as MPI_T performance variables.
#pragma once

#include <cstdint>

struct mca_base_component_2_1_0_t;

namespace sm_ll::mca {

enum class CounterClass { count, peak, size };

// Call from the component's register function. The value needs static storage.
void declare_counter(const mca_base_component_2_1_0_t& component, const char* name, const char* help,
                     CounterClass counter_class, uint64_t& value);

}  // namespace sm_ll::mca
