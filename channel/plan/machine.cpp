#include "channel/plan/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "channel/plan/plan.hpp"

namespace sm_ll {

Processor this_processor() {
  const auto page_bytes = static_cast<uint32_t>(sysconf(_SC_PAGESIZE));
#ifdef __x86_64__
  return {__builtin_cpu_is("amd") ? Vendor::amd : Vendor::intel, page_bytes};
#else
  return {Vendor::arm, page_bytes};
#endif
}

MadeUpNode MadeUpNode::parse(std::string_view text) {
  const std::string_view vendor = text.substr(0, text.find(':'));
  const std::string_view number = text.substr(std::min(vendor.size() + 1, text.size()));
  uint32_t cores = 0;
  const bool is_whole = std::from_chars(number.begin(), number.end(), cores).ptr == number.end();
  if (is_whole && cores >= 1 && cores <= kMaxLocalRanks) {
    const uint32_t page_bytes = this_processor().page_bytes;
    if (vendor == "amd") return {{Vendor::amd, page_bytes}, cores};
    if (vendor == "intel") return {{Vendor::intel, page_bytes}, cores};
    if (vendor == "arm") return {{Vendor::arm, 65536}, cores};
  }
  throw std::runtime_error("SM_LL_MADE_UP_NODE is \"" + std::string(text) +
                           "\". Allowed: amd, intel or arm, a colon, and the number of cores.");
}

std::optional<MadeUpNode> MadeUpNode::from_environment() {
  const char* text = std::getenv("SM_LL_MADE_UP_NODE");
  return text != nullptr ? std::optional(parse(text)) : std::nullopt;
}

Place MadeUpNode::place_of(uint32_t local_rank, uint32_t ranks) {
  constexpr int32_t kCachesPerSocket = 8;
  const auto cache = static_cast<int32_t>(local_rank * 2 * kCachesPerSocket / ranks);
  return {cache / kCachesPerSocket, cache / kCachesPerSocket, cache};
}

}  // namespace sm_ll
