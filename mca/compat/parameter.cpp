#include "mca/compat/parameter.hpp"

#include "mca/compat/messages.hpp"
#include "mca/compat/open_mpi.hpp"
#include "mca/compat/parameter_value.hpp"

namespace sm_ll::mca {

void Parameter::declare(const mca_base_component_2_1_0_t& component) {
  full_name_ = std::string(component.mca_type_name) + "_" + component.mca_component_name + "_" + name_;
  storage_ = const_cast<char*>(fallback_);
  const std::string help = std::string(help_) + " " + allowed().sentence();
  mca_base_component_var_register(&component, name_, help.c_str(), MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
                                  mca_base_var_flag_t{}, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY,
                                  &storage_);
  text_ = storage_ != nullptr ? storage_ : "";
}

uint64_t Parameter::value() const {
  if (const std::optional<uint64_t> parsed = allowed().parse(text_)) return *parsed;
  fail_together(full_name_ + " is \"" + text_ + "\". " + allowed().sentence());
}

Allowed Parameter::allowed() const {
  const std::optional<uint64_t> fallback = parse_number(fallback_);
  return {is_flag_, least_, most_, fallback < least_ ? fallback : std::nullopt};
}

}  // namespace sm_ll::mca
