// The value of a variable such as `btl` or `pml`. No Open MPI headers: sm_ll-info uses it too.
#pragma once

#include <string>
#include <string_view>

namespace sm_ll::mca {

struct Selection {
  std::string text;
  bool is_from_file = false;  // So the site wrote it, and not the user.

  bool excludes() const { return text.starts_with('^'); }
  bool lists(std::string_view name) const {
    return ("," + text.substr(excludes() ? 1 : 0) + ",").find("," + std::string(name) + ",") !=
           std::string::npos;
  }
  bool names(std::string_view name) const { return !excludes() && lists(name); }
};

}  // namespace sm_ll::mca
