// Open MPI 4.1 and 5.0: a list of BTLs has no say in the choice of the PML, though only ob1 uses them. And a
// list of PMLs keeps every other from being loaded, and lets only its first be selected.
#pragma once

#include "mca/compat/selection.hpp"

namespace sm_ll::mca {

// What `pml` becomes in a job that opens our BTL. A PML that the user named stays.
inline std::string pml_setting_for(const Selection& btl, const Selection& pml) {
  const bool is_sites_list = pml.is_from_file && !pml.text.empty() && !pml.excludes();
  if (!btl.names("sm_ll")) return is_sites_list && !pml.names("sm_ll") ? pml.text + ",sm_ll" : pml.text;
  if (pml.text.empty() || is_sites_list) return "^cm,ucx,yalla";
  return pml.excludes() && !pml.lists("ob1") ? pml.text + ",cm,ucx,yalla" : pml.text;
}

// Applies that. Call when the BTL is opened, which is before the PMLs are.
void choose_pml();
// Call when they have been: programs that this one starts must not inherit our choice.
void forget_pml_choice();

// Whether the user, and not only the site, put sm_ll in `pml`.
bool user_names_our_pml();

// If sm_ll is the first in `pml`, lets the others be selected. Call when our PML is opened.
void offer_pmls_behind_ours();

// Whether pml/monitoring will wrap the winner. It may be closed, and do so, after our PML.
bool is_monitoring_offered();

}  // namespace sm_ll::mca
