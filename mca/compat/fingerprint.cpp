#include "mca/compat/fingerprint.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <string_view>

#include "mca/compat/open_mpi.hpp"
#include "ompi/win/win.h"
#include "opal/mca/hwloc/base/base.h"
#include "opal/mca/rcache/base/base.h"

namespace sm_ll::mca {
namespace {

// Symbols are looked up by name, since another Open MPI may lack any of them.
struct Size {
  const char* name;
  size_t bytes;
};

#define SM_LL_CLASS(type) \
  Size { #type, sizeof(type) }
// Not ompi_proc_t: it is an opal_proc_t followed by a slot for each network library that Open MPI was built
// with.
constexpr std::array kClasses{SM_LL_CLASS(opal_list_item_t),
                              SM_LL_CLASS(opal_mutex_t),
                              SM_LL_CLASS(opal_free_list_t),
                              SM_LL_CLASS(opal_proc_t),
                              SM_LL_CLASS(opal_convertor_t),
                              SM_LL_CLASS(ompi_datatype_t),
                              SM_LL_CLASS(ompi_group_t),
                              SM_LL_CLASS(ompi_communicator_t),
                              SM_LL_CLASS(ompi_request_t),
                              SM_LL_CLASS(ompi_message_t),
                              SM_LL_CLASS(ompi_win_t),
                              SM_LL_CLASS(mca_coll_base_module_t),
                              SM_LL_CLASS(mca_btl_base_descriptor_t),
                              SM_LL_CLASS(mca_rcache_base_registration_t)};

// Structures with no class, by a variable of that type.
constexpr std::array kVariables{Size{"mca_pml", sizeof(mca_pml)},
                                Size{"ompi_request_functions", sizeof(ompi_request_functions)},
                                Size{"opal_process_info", sizeof(opal_process_info)},
                                Size{"mca_btl_self", sizeof(mca_btl_base_module_t)}};

// Options that change inline code, or move fields of a structure that may have no such variable.
struct Option {
  const char* variable;
  const char* name;
  bool is_on;
};
constexpr std::array kOptions{
    Option{"opal_built_with_cuda_support", "CUDA support", OPAL_CUDA_SUPPORT != 0},
    Option{"ompi_mpi_have_sparse_group_storage", "sparse groups", OMPI_GROUP_SPARSE != 0}};

std::string_view between(std::string_view text, std::string_view start, std::string_view end) {
  const size_t first = text.find(start);
  if (first == std::string_view::npos) return {};
  text.remove_prefix(first + start.size());
  return text.substr(0, text.find(end));
}

std::string differing(const Size& expected, size_t bytes) {
  return std::string("its ") + expected.name + " has " + std::to_string(bytes) + " bytes, not " +
         std::to_string(expected.bytes);
}

// Open MPI 4.1 may hold a renamed copy of hwloc, whose topology only that copy can read.
bool shares_our_hwloc() {
  Dl_info opal{};
  if (dladdr(dlsym(RTLD_DEFAULT, "opal_hwloc_base_get_topology"), &opal) == 0) return false;
  void* library = dlopen(opal.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
#define SM_LL_QUOTE(name) #name
#define SM_LL_SYMBOL_OF(name) SM_LL_QUOTE(name)
  const auto version =
      reinterpret_cast<unsigned (*)()>(dlsym(library, SM_LL_SYMBOL_OF(hwloc_get_api_version)));
  dlclose(library);
  return version != nullptr && version() >> 16 == HWLOC_API_VERSION >> 16;
}

std::optional<std::string> layout_difference() {
  for (const Size& expected : kClasses) {
    const std::string symbol = std::string(expected.name) + "_class";
    const auto* found = static_cast<const opal_class_t*>(dlsym(RTLD_DEFAULT, symbol.c_str()));
    if (found == nullptr) return "it does not export " + symbol;
    if (found->cls_sizeof != expected.bytes) return differing(expected, found->cls_sizeof);
  }
  for (const Size& expected : kVariables) {
    Dl_info place{};
    ElfW(Sym)* found = nullptr;
    // Not found if it belongs to a component that is not linked in.
    if (dladdr1(dlsym(RTLD_DEFAULT, expected.name), &place, reinterpret_cast<void**>(&found),
                RTLD_DL_SYMENT) != 0 &&
        found != nullptr && found->st_size != expected.bytes) {
      return differing(expected, found->st_size);
    }
  }
  for (const Option& expected : kOptions) {
    const auto* is_on = static_cast<const bool*>(dlsym(RTLD_DEFAULT, expected.variable));
    if (is_on != nullptr && *is_on != expected.is_on)
      return (*is_on ? "it has " : "it lacks ") + std::string(expected.name);
  }
  if (!shares_our_hwloc()) return "it uses another hwloc";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> fingerprint_mismatch() {
  // "Open MPI v4.1.4rc1, package: Debian OpenMPI, ident: ..."
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> banner{};
  int length = 0;
  PMPI_Get_library_version(banner.data(), &length);
  const std::string_view full_version = between(banner.data(), " v", ",");
  const std::string version(full_version.substr(0, full_version.find_first_not_of("0123456789.")));
  const std::string built_for = std::to_string(OMPI_MAJOR_VERSION) + "." +
                                std::to_string(OMPI_MINOR_VERSION) + "." +
                                std::to_string(OMPI_RELEASE_VERSION);
  if (version != built_for) {
    return "this build is for Open MPI " + built_for + " and cannot load into Open MPI " + version;
  }

  std::optional<std::string> difference = layout_difference();
  // A vendor's patches can change what a field means without changing a size.
  if (!difference && !std::string_view(banner.data()).contains("package: " OPAL_PACKAGE_STRING ",")) {
    difference = "it is \"" + std::string(between(banner.data(), "package: ", ", ident")) +
                 "\", not \"" OPAL_PACKAGE_STRING "\"";
  }
  if (!difference) return std::nullopt;
  return "this build is for another build of Open MPI " + version +
         " and cannot load into this one: " + *difference;
}

}  // namespace sm_ll::mca
