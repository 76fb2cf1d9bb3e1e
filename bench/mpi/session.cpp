#include "bench/mpi/session.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <span>
#include <system_error>
#include <thread>
#include <tuple>

#include "bench/mpi/counters.hpp"

namespace sm_ll::bench {
namespace {

const Case kWitness{"witness", Ranks::kAll, {0}, witness};

// Made without the other ranks, which may be asleep.
MPI_Comm make_first_two() {
  const std::array ranks{0, 1};
  MPI_Group world{};
  MPI_Group two{};
  MPI_Comm comm{};
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 2, ranks.data(), &two);
  MPI_Comm_create_group(MPI_COMM_WORLD, two, 0, &comm);
  MPI_Group_free(&two);
  MPI_Group_free(&world);
  return comm;
}

// Ranks with no part in a case must leave the cores to those that have one.
void wait_asleep_for_all() {
  MPI_Request request{};
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

double median(std::span<Sample> samples, double Sample::*field) {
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

std::vector<Sample> run_case(const Case& one, int bytes, const Effort& effort) {
  MPI_Comm comm = MPI_COMM_WORLD;
  if (one.ranks == Ranks::kFirstTwo && size_of(comm) > 2) {
    if (rank_in(comm) >= 2) return {};
    static MPI_Comm first_two = make_first_two();
    comm = first_two;
  }
  Trial trial(comm, bytes, effort);
  try {
    one.run(trial);
  } catch (const std::exception& error) {
    throw std::runtime_error(one.name + " at " + std::to_string(bytes) + " bytes: " + error.what());
  }
  return std::move(trial.samples);
}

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
  Catalog cases = options.cases;
  cases.push_back(kWitness);
  for (std::array<char, 128> line{}; std::fgets(line.data(), line.size(), orders.get()) != nullptr;) {
    const std::string order = line.data();
    const std::size_t space = order.find(' ');
    const auto one = std::ranges::find(cases, order.substr(0, space), &Case::name);
    if (one == cases.end()) throw std::runtime_error("unknown order " + order);
    std::string answer;
    for (const Sample& sample : run_case(*one, std::stoi(order.substr(space)), options.effort)) {
      answer += (answer.empty() ? "[\"" : ",[\"") + sample.metric + "\"," + std::to_string(sample.value) +
                "," + std::to_string(sample.hop_ns) + "]";
    }
    dprintf(driver, "[%s]\n", answer.c_str());
  }
}

}  // namespace sm_ll::bench
