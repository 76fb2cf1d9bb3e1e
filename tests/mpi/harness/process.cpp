#include "tests/mpi/harness/process.hpp"

#include <dirent.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <string>

namespace sm_ll::mpi_test {
namespace {

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

}  // namespace

double now() { return read_clock(CLOCK_MONOTONIC); }
double cpu_seconds() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }
void sleep_for(double seconds) { usleep(static_cast<useconds_t>(seconds * 1e6)); }

bool is_asleep(int process) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
  return status.find(") S ") != std::string::npos;
}

int64_t private_bytes() {
  int64_t size = 0;
  int64_t resident = 0;
  int64_t shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  return (resident - shared) * getpagesize();
}

int segment_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.contains("memfd:sm_ll")) ++count;
  }
  return count;
}

int open_descriptors() {
  DIR* folder = opendir("/proc/self/fd");
  int count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

}  // namespace sm_ll::mpi_test
