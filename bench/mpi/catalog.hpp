// The list of cases. man sm_ll-bench says what each one does.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/mpi/trial.hpp"

namespace sm_ll::bench {

constexpr int kKiB = 1024;
constexpr int kMiB = 1024 * kKiB;

enum class Ranks { kFirstTwo, kAll };

struct Case {
  std::string name;  // group/case
  Ranks ranks;
  std::vector<int> sizes;  // {0} alone: the case has no size
  std::function<void(Trial&)> run;
};
using Catalog = std::vector<Case>;

void add_point_to_point(Catalog& catalog);
void add_stencil(Catalog& catalog);
void add_one_sided(Catalog& catalog);
void add_collectives(Catalog& catalog);
void add_resources(Catalog& catalog);

}  // namespace sm_ll::bench
