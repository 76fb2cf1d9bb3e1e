// sm_ll-info: its options and its two forms of output.
#include <CLI/CLI.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <climits>
#include <csignal>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "channel/plan/plan.hpp"
#include "info/fabric.hpp"
#include "info/job.hpp"
#include "info/launcher.hpp"
#include "info/node.hpp"
#include "info/selection.hpp"
#include "info/trial.hpp"

namespace sm_ll::info {
namespace {

constexpr int kExitProblem = 1;
constexpr int kExitNoAnswer = 2;

bool has_problem(const std::vector<Finding>& findings) {
  return std::ranges::contains(findings, Status::problem, &Finding::status);
}

std::vector<Finding> examine(uint32_t ranks) {
  const OpenMpi open_mpi;
  std::vector<Finding> findings{open_mpi.finding()};
  std::ranges::copy(examine_selection(open_mpi), std::back_inserter(findings));
  findings.push_back(examine_memory(open_mpi, ranks));
  findings.push_back(examine_plan(open_mpi, ranks));
  findings.push_back(examine_single_copy(open_mpi));
  std::ranges::copy(examine_launcher(), std::back_inserter(findings));
  std::ranges::copy(examine_fabric(open_mpi), std::back_inserter(findings));
  if (!has_problem(findings)) std::ranges::copy(examine_transports(open_mpi), std::back_inserter(findings));
  return findings;
}

const char* name_of(Status status) {
  return std::array{"ok", "note", "warning", "problem"}.at(static_cast<size_t>(status));
}

void print_text(const std::vector<Finding>& findings, bool is_usable) {
  for (const Finding& finding : findings) {
    std::cout << std::left << std::setw(9) << name_of(finding.status) << std::setw(15) << finding.topic
              << boost::algorithm::replace_all_copy(finding.text, "\n", "\n" + std::string(24, ' ')) << '\n';
    if (!finding.remedy.empty())
      std::cout << std::setw(24) << ""
                << "-> " << finding.remedy << '\n';
  }
  std::cout << (is_usable ? "\nA job can use sm_ll here: mpirun --mca btl sm_ll,openib ./app\n"
                          : "\nA job cannot use sm_ll here until each problem is remedied.\n");
}

void print_json(const std::vector<Finding>& findings, bool is_usable) {
  nlohmann::json report;
  report["version"] = SM_LL_VERSION;
  report["usable"] = is_usable;
  for (const Finding& finding : findings) {
    nlohmann::json& entry = report["findings"][finding.topic];
    entry["status"] = name_of(finding.status);
    entry["text"] = finding.text;
    entry["remedy"] = finding.remedy;
    for (const auto& [name, fact] : finding.facts) {
      std::visit([&slot = entry[name]](const auto& value) { slot = value; }, fact);
    }
  }
  // A path need not be UTF-8.
  std::cout << report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
}

int run_command_line(int argc, char** argv) {
  uint32_t ranks = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxLocalRanks);
  bool wants_json = false;
  pid_t process = 0;
  std::vector<std::pair<std::string, std::string>> settings;
  CLI::App app("Says what an MPI job would use on this host, and why.", "sm_ll-info");
  app.set_version_flag("--version", SM_LL_VERSION " for Open MPI " SM_LL_OPENMPI_VERSION);
  app.add_option("-n,--ranks", ranks, "Ranks on this node (default: one for each CPU)")
      ->check(CLI::Range(1U, kMaxLocalRanks));
  app.add_option("--mca", settings, "An MCA parameter and its value, as for mpirun")->type_name("NAME VALUE");
  app.add_flag("--json", wants_json, "Print one JSON object");
  app.add_option("--pid", process, "Say instead what the ranks of this process's job wait for")
      ->check(CLI::Range(1, INT_MAX))
      ->excludes("--ranks", "--mca", "--json");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitNoAnswer;
  }

  if (process != 0) return print_job(process) ? kExitProblem : 0;
  for (const auto& [name, value] : settings) setenv(("OMPI_MCA_" + name).c_str(), value.c_str(), 1);
  std::signal(SIGCHLD, SIG_DFL);  // A caller that ignores it would hide our children's statuses.
  const std::vector<Finding> findings = examine(ranks);
  const bool is_usable = !has_problem(findings);
  (wants_json ? print_json : print_text)(findings, is_usable);
  return is_usable ? 0 : kExitProblem;
}

}  // namespace
}  // namespace sm_ll::info

int main(int argc, char** argv) try {
  return sm_ll::info::run_command_line(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "sm_ll-info: " << error.what() << '\n';
  return sm_ll::info::kExitNoAnswer;
}
