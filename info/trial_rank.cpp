// A job of one rank, which prints what Open MPI has selected. Only UCX and libfabric themselves know whether
// they would take this host's hardware.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "mca/compat/open_mpi.hpp"

namespace {

constexpr unsigned kTimeoutSeconds = 60;

// Under srun or mpirun, MPI_Init would join the launcher's job.
void forget_launcher() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    for (const char* start :
         {"SLURM_", "PMI_", "PMIX_", "OMPI_COMM_WORLD_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix"}) {
      if (text.starts_with(start) && !text.starts_with("PMIX_MCA_"))
        names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : names) unsetenv(name.c_str());
  setenv("OMPI_MCA_btl_sm_ll_report", "0", 1);        // The summary would stand in front of the lane.
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);  // Open MPI 4.1 would start a daemon.
}

bool is_lane_in_front() {
  Dl_info place{};
  return dladdr(reinterpret_cast<void*>(mca_pml.pml_isend), &place) != 0 &&
         std::string_view(place.dli_fname).ends_with("/mca_pml_sm_ll.so");
}

void print_transports(std::string_view pml) {
  if (pml == "cm") {
    const auto* mtl =
        static_cast<mca_base_component_t**>(dlsym(RTLD_DEFAULT, "ompi_mtl_base_selected_component"));
    std::printf(" %s", mtl != nullptr && *mtl != nullptr ? (*mtl)->mca_component_name : "cm");
  } else if (pml == "ucx" || pml == "yalla") {
    std::printf(" %s", std::string(pml).c_str());
  } else {
    mca_btl_base_selected_module_t* btl = nullptr;
    OPAL_LIST_FOREACH(btl, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
      std::printf(" %s", btl->btl_component->btl_version.mca_component_name);
    }
  }
}

}  // namespace

int main() {
  alarm(kTimeoutSeconds);
  forget_launcher();
  MPI_Init(nullptr, nullptr);
  const char* pml = mca_pml_base_selected_component.pmlm_version.mca_component_name;
  std::printf("trial pml: %s\ntrial lane: %s\ntrial transports:", pml, is_lane_in_front() ? "on" : "off");
  print_transports(pml);
  std::printf("\n");
  std::fflush(stdout);
  return MPI_Finalize();
}
