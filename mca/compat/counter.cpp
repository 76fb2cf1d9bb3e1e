#include "mca/compat/counter.hpp"

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

void declare_counter(const mca_base_component_2_1_0_t& component, const char* name, const char* help,
                     CounterClass counter_class, uint64_t& value) {
  const int variable_class = counter_class == CounterClass::count  ? MCA_BASE_PVAR_CLASS_COUNTER
                             : counter_class == CounterClass::peak ? MCA_BASE_PVAR_CLASS_HIGHWATERMARK
                                                                   : MCA_BASE_PVAR_CLASS_SIZE;
  const auto flags =
      static_cast<mca_base_pvar_flag_t>(MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS);
  mca_base_component_pvar_register(&component, name, help, OPAL_INFO_LVL_4, variable_class,
                                   MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, nullptr, MCA_BASE_VAR_BIND_NO_OBJECT,
                                   flags, nullptr, nullptr, nullptr, &value);
}

}  // namespace sm_ll::mca
