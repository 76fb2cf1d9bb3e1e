// An MCA variable that holds text.
#pragma once

#include <string>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Open MPI keeps a pointer into a declared parameter, so give it static storage.
class TextParameter {
 public:
  TextParameter(const char* name, const char* fallback, const char* help)
      : name_(name), fallback_(fallback), help_(help) {}

  // Call from the component's register function.
  void declare(const mca_base_component_t& component) {
    storage_ = const_cast<char*>(fallback_);
    mca_base_component_var_register(&component, name_, help_, MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
                                    mca_base_var_flag_t{}, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY,
                                    &storage_);
    text_ = storage_ != nullptr ? storage_ : "";
  }

  const std::string& value() const { return text_; }

 private:
  const char* name_;
  const char* fallback_;
  const char* help_;
  char* storage_ = nullptr;  // Open MPI frees it when the component closes.
  std::string text_;
};

}  // namespace sm_ll::mca
