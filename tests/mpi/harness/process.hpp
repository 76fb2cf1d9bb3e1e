// Time and resources of this process, as the kernel reports them.
#pragma once

#include <cstdint>

namespace sm_ll::mpi_test {

inline constexpr int kKiB = 1024;
inline constexpr int kMiB = 1024 * kKiB;

double now();
double cpu_seconds();
void sleep_for(double seconds);
// Whether the main thread of that process is.
bool is_asleep(int process);

// Resident memory that is this process's alone. Shared segments have a fixed size and are left out.
int64_t private_bytes();
int segment_mappings();
int open_descriptors();

}  // namespace sm_ll::mpi_test
