// getopt rather than CLI11: this program is compiled again for each peer, on hosts that have only that MPI.
#include "bench/mpi/options.hpp"

#include <fnmatch.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <stdexcept>

namespace sm_ll::bench {

const char* const kUsage = R"(Usage: mpirun -n 2 [MPI options] sm_ll-mpibench [OPTION]... [PATTERN]...
Runs the cases that match a PATTERN: a group (coll), a case (halo) or a glob ('rma/put*').
With none, it runs p2p/pingpong.

  --sizes LIST   sizes in bytes, such as 8,20000,64K,1M, in place of each case's own
  --samples N    samples per case and size (7)
  --ms N         milliseconds per sample (2)
  --calls N      calls in a growth case (1000000)
  --list         print the matching cases and their sizes; needs no mpirun
  --driver PATH  take orders from sm_ll-bench over this socket
  --help         print this
  --version      print the version
)";

namespace {

long number(const std::string& option, const std::string& text, long lowest, long highest) {
  long value = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, value);
  const std::string suffix(rest, end);
  const long unit = suffix == "K" || suffix == "k" ? kKiB : suffix == "M" || suffix == "m" ? kMiB : 1;
  if (error != std::errc{} || (unit == 1 && !suffix.empty()) || value < lowest || value > highest / unit) {
    throw std::invalid_argument(option + " is '" + text + "'; it takes whole numbers from " +
                                std::to_string(lowest) + " to " + std::to_string(highest));
  }
  return value * unit;
}

std::vector<int> size_list(const std::string& text) {
  std::vector<int> sizes;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    sizes.push_back(static_cast<int>(number("--sizes", item, 0, 256 * kMiB)));
  }
  return sizes;
}

// A bare name never means a case that must have a job of its own.
bool matches(const std::string& pattern, const Case& one) {
  const auto glob = [&](const std::string& text) { return fnmatch(text.c_str(), one.name.c_str(), 0) == 0; };
  return glob(pattern) || glob(pattern + "/*") ||
         (glob("*/" + pattern) && !glob("threads/*") && !glob("growth/*") && !glob("idle/*"));
}

Catalog choose(const Catalog& catalog, const std::vector<std::string>& patterns) {
  Catalog chosen;
  for (const std::string& pattern : patterns) {
    const std::size_t before = chosen.size();
    std::ranges::copy_if(catalog, std::back_inserter(chosen),
                         [&](const Case& one) { return matches(pattern, one); });
    if (chosen.size() == before) throw std::invalid_argument("no case matches '" + pattern + "'; see --list");
  }
  return chosen;
}

}  // namespace

Options parse_options(int argc, char** argv, const Catalog& catalog) {
  const std::array<option, 9> known{{{"sizes", required_argument, nullptr, 's'},
                                     {"samples", required_argument, nullptr, 'n'},
                                     {"ms", required_argument, nullptr, 'm'},
                                     {"calls", required_argument, nullptr, 'c'},
                                     {"driver", required_argument, nullptr, 'd'},
                                     {"list", no_argument, nullptr, 'l'},
                                     {"help", no_argument, nullptr, 'h'},
                                     {"version", no_argument, nullptr, 'v'},
                                     {}}};
  Options options;
  std::vector<int> sizes;
  opterr = 0;
  for (int key = 0; (key = getopt_long(argc, argv, ":h", known.data(), nullptr)) != -1;) {
    if (key == 's') sizes = size_list(optarg);
    if (key == 'n') options.effort.samples = static_cast<int>(number("--samples", optarg, 1, 100'000));
    if (key == 'm')
      options.effort.sample_seconds = static_cast<double>(number("--ms", optarg, 1, 60'000)) / 1e3;
    if (key == 'c') options.effort.flood_calls = number("--calls", optarg, 1, 1'000'000'000);
    if (key == 'd') options.driver = optarg;
    if (key == 'l') options.action = Options::Action::kList;
    if (key == 'h') options.action = Options::Action::kHelp;
    if (key == 'v') options.action = Options::Action::kVersion;
    if (key == ':') throw std::invalid_argument(std::string(argv[optind - 1]) + " needs a value");
    if (key == '?') throw std::invalid_argument(std::string("unknown option ") + argv[optind - 1]);
  }

  std::vector<std::string> patterns(argv + optind, argv + argc);
  if (patterns.empty()) patterns.emplace_back(options.action == Options::Action::kList ? "*" : "pingpong");
  options.cases = choose(catalog, patterns);
  for (Case& one : options.cases) {
    if (!sizes.empty() && one.sizes != std::vector{0}) one.sizes = sizes;
  }

  const auto threaded = [](const Case& one) { return one.name.starts_with("threads/"); };
  options.thread_multiple = std::ranges::any_of(options.cases, threaded);
  if (options.action == Options::Action::kRun && options.thread_multiple &&
      !std::ranges::all_of(options.cases, threaded)) {
    throw std::invalid_argument("the threads cases start MPI_THREAD_MULTIPLE; run the others in another job");
  }
  return options;
}

}  // namespace sm_ll::bench
