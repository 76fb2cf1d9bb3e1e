#pragma once

#include <chrono>

namespace sm_ll {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

}  // namespace sm_ll
