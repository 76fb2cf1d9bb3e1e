// The Open MPI on PATH, asked through its own commands. Linking it would stop sm_ll-info from starting in
// just the cases that it must explain.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "info/finding.hpp"

namespace sm_ll::info {

struct Parameter {
  std::string value;
  std::string source;  // "default", "environment" or "file (NAME:LINE)"
  std::string help;
};

class OpenMpi {
 public:
  OpenMpi();

  // Its version, and whether this build fits it. After a problem, nothing else is known.
  const Finding& finding() const { return finding_; }
  bool has_answered() const { return finding_.status != Status::problem; }

  bool has_component(const std::string& framework, const std::string& name) const {
    return components_.contains(framework + ":" + name);
  }
  const std::map<std::string, Parameter>& parameters() const { return parameters_; }
  std::string text(const std::string& parameter, const std::string& fallback = "") const;
  // Empty if the parameter is unknown or has a value of another kind.
  std::optional<uint64_t> number(const std::string& parameter) const;
  std::optional<bool> flag(const std::string& parameter) const;

 private:
  Finding ask();
  void read(const std::string& line);

  std::set<std::string> components_;
  std::map<std::string, Parameter> parameters_;
  Finding finding_;
};

}  // namespace sm_ll::info
