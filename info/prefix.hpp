// The install that this sm_ll-info belongs to.
#pragma once

#include <filesystem>
#include <string>

namespace sm_ll::info {

inline std::filesystem::path own_prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

inline std::string source_env_sh() {
  return "Run: . \"" + (own_prefix() / SM_LL_DATADIR / "env.sh").string() + "\"";
}

}  // namespace sm_ll::info
