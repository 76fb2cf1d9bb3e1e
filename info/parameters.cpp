#include "info/parameters.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "info/command.hpp"
#include "mca/compat/parameter_value.hpp"

namespace sm_ll::info {
namespace {

constexpr size_t kMaxTypos = 3;

bool is_ours(const std::string& name) { return name.contains("sm_ll") || name.starts_with("btl_openib_"); }

// Levenshtein's.
size_t distance(const std::string& from, const std::string& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

// Each name that is set, and where. Open MPI ignores one that it does not know, without a word.
std::map<std::string, std::string> names_set(const OpenMpi& open_mpi) {
  std::map<std::string, std::string> sources;
  const std::string files =
      open_mpi.text("mca_base_param_files") + "," + open_mpi.text("mca_base_override_param_file");
  for (const std::string& file : split(files, ',')) {
    std::ifstream stream(file);
    for (std::string line; std::getline(stream, line);) {
      const size_t start = line.find_first_not_of(" \t");
      if (start == std::string::npos || line[start] == '#') continue;
      sources.emplace(line.substr(start, line.find_first_of(" \t=", start) - start), "file (" + file + ")");
    }
  }
  constexpr std::string_view kStart = "OMPI_MCA_";
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (text.starts_with(kStart))
      sources[text.substr(kStart.size(), text.find('=') - kStart.size())] = "environment";
  }
  return sources;
}

void append(std::string& list, const char* separator, const std::string& item) {
  list += (list.empty() ? "" : separator) + item;
}

void add_unknown_names(const OpenMpi& open_mpi, Finding& finding) {
  for (const auto& [written, source] : names_set(open_mpi)) {
    const bool has_project = written.starts_with("opal_") || written.starts_with("ompi_");
    const std::string name = has_project ? written.substr(written.find('_') + 1) : written;
    if (open_mpi.parameters().contains(name)) continue;
    std::pair<size_t, std::string> nearest{kMaxTypos + 1, ""};
    for (const auto& [known, parameter] : open_mpi.parameters()) {
      if (is_ours(known)) nearest = std::min(nearest, {distance(name, known), known});
    }
    if (!is_ours(name) && nearest.second.empty()) continue;
    finding.status = std::max(finding.status, Status::warning);
    finding.facts[written] = "unknown";
    append(finding.text, ", ",
           std::string(written).append(" from ").append(source).append(" is unknown and has no effect"));
    append(finding.remedy, " ",
           nearest.second.empty() ? "Remove " + written + "." : "Did you mean " + nearest.second + "?");
  }
}

}  // namespace

Finding examine_parameters(const OpenMpi& open_mpi) {
  Finding finding{"parameters"};
  for (const auto& [name, parameter] : open_mpi.parameters()) {
    if (!is_ours(name) || parameter.source == "default") continue;
    finding.facts[name] = parameter.value;
    append(finding.text, ", ", name + "=" + parameter.value + " from " + parameter.source);
    const std::optional<mca::Allowed> allowed = mca::Allowed::in_help(parameter.help);
    if (!allowed || allowed->parse(parameter.value)) continue;
    finding.status = Status::problem;
    append(finding.remedy, " ", "Set " + name + " to " + allowed->description() + ".");
  }
  add_unknown_names(open_mpi, finding);
  if (finding.text.empty()) finding.text = "all at their defaults";
  return finding;
}

}  // namespace sm_ll::info
