#include "mca/compat/activity.hpp"

namespace sm_ll::mca {

std::atomic<bool> other_transport_was_active{false};

}  // namespace sm_ll::mca
