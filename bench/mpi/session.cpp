#include "bench/mpi/session.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iterator>
#include <memory>
#include <span>
#include <sstream>
#include <system_error>
#include <tuple>

#include "bench/mpi/asleep.hpp"
#include "bench/mpi/counters.hpp"
#include "bench/mpi/pair.hpp"

namespace sm_ll::bench {
namespace {

const Case kWitness{"witness", Ranks::kAll, {0}, witness};

std::vector<Sample> run_on(MPI_Comm comm, const Case& one, int bytes, const Effort& effort) {
  Trial trial(comm, bytes, effort);
  try {
    one.run(trial);
  } catch (const std::exception& error) {
    throw std::runtime_error(one.name + " at " + std::to_string(bytes) + " bytes: " + error.what());
  }
  return std::move(trial.samples);
}

// No samples on a rank that has no part in the case.
std::vector<Sample> run_case(const Case& one, int bytes, const Effort& effort) {
  if (one.ranks == Ranks::kAll) return run_on(MPI_COMM_WORLD, one, bytes, effort);
  if (rank_in(MPI_COMM_WORLD) >= 2) return {};
  return run_on(communicator_of({0, 1}), one, bytes, effort);
}

std::vector<Sample> obey(const std::string& order, const Options& options) {
  std::istringstream words(order);
  std::string name;
  int bytes = 0;
  words >> name >> bytes;
  const std::vector<int> ranks(std::istream_iterator<int>(words), {});
  if (name == "meet") {
    meet_senders({ranks.at(0), ranks.at(1)}, std::span(ranks).subspan(2));
    return {};
  }
  const auto found = std::ranges::find(options.cases, name, &Case::name);
  if (found == options.cases.end() && name != kWitness.name)
    throw std::runtime_error("unknown order " + order);
  const Case& one = found == options.cases.end() ? kWitness : *found;
  if (ranks.empty()) return run_case(one, bytes, options.effort);
  return run_on(communicator_of({ranks.at(0), ranks.at(1)}), one, bytes, options.effort);
}

// Ranks with no part in a case must leave the cores to those that have one.
void wait_asleep_for_all() {
  MPI_Request request{};
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  wait_asleep({&request, 1}, std::chrono::milliseconds(10));
}

double median(std::span<Sample> samples, double Sample::* field) {
  std::ranges::sort(samples, {}, field);
  return samples[samples.size() / 2].*field;
}

void print_row(const std::string& name, int bytes, std::span<Sample> samples) {
  const double value = median(samples, &Sample::value);
  const double hop = median(samples, &Sample::hop_ns);
  const std::string& metric = samples.front().metric;
  std::printf("%-30s %9d %12.3f %s", name.c_str(), bytes, value, metric.c_str());
  if (metric == "us") std::printf(" %9.0f %8zu", bytes / value, samples.size());
  if (hop > 0) std::printf(" %7.0f", hop);
  std::printf("\n");
}

// One row for each metric and core state.
void print_rows(const std::string& name, int bytes, std::vector<Sample> samples) {
  if (samples.empty())
    std::printf("%-30s %9d   the core state changed in every sample\n", name.c_str(), bytes);
  std::ranges::sort(samples, {}, [](const Sample& sample) { return std::tie(sample.metric, sample.hop_ns); });
  for (auto first = samples.begin(); first != samples.end();) {
    const auto last = std::find_if(first, samples.end(), [&](const Sample& sample) {
      return sample.metric != first->metric || sample.hop_ns > kStateGap * first->hop_ns;
    });
    print_row(name, bytes, {first, last});
    first = last;
  }
  std::fflush(stdout);
}

int connect_to(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int driver = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(driver, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error(errno, std::generic_category(), "connecting to " + path);
  }
  return driver;
}

}  // namespace

void print_table(const Options& options) {
  const bool speaker = rank_in(MPI_COMM_WORLD) == 0;
  if (speaker)
    std::printf("%-30s %9s %15s %9s %8s %7s\n", "case", "bytes", "median", "MB/s", "samples", "hop ns");
  for (const Case& one : options.cases) {
    for (const int bytes : one.sizes) {
      const std::vector<Sample> samples = run_case(one, bytes, options.effort);
      if (speaker) print_rows(one.name, bytes, samples);
      if (one.ranks == Ranks::kFirstTwo && size_of(MPI_COMM_WORLD) > 2) wait_asleep_for_all();
    }
  }
  const std::vector<Sample> counters = run_case(kWitness, 0, options.effort);
  if (!speaker) return;
  std::printf("%s", counters.empty() ? "sm_ll is not in use." : "sm_ll's counters over a closing exchange:");
  for (const Sample& counter : counters) std::printf(" %s=%.0f", counter.metric.c_str(), counter.value);
  std::printf("\n");
}

void serve_driver(const Options& options) {
  const int driver = connect_to(options.driver);
  const std::unique_ptr<FILE, int (*)(FILE*)> orders(fdopen(driver, "r"), std::fclose);
  dprintf(driver, "%d\n", rank_in(MPI_COMM_WORLD));
  for (std::array<char, 8192> line{}; std::fgets(line.data(), line.size(), orders.get()) != nullptr;) {
    std::string answer;
    for (const Sample& sample : obey(line.data(), options)) {
      answer += (answer.empty() ? "[\"" : ",[\"") + sample.metric + "\"," + std::to_string(sample.value) +
                "," + std::to_string(sample.hop_ns) + "]";
    }
    dprintf(driver, "[%s]\n", answer.c_str());
  }
}

}  // namespace sm_ll::bench
