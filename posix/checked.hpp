#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace sm_ll {

// Passes a system call's result on, or throws with its errno.
inline int checked(int result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

}  // namespace sm_ll
