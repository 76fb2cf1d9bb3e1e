#include "paths/text.hpp"

#include <arpa/inet.h>

#include <charconv>
#include <optional>
#include <stdexcept>

namespace sm_ll::paths {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

bool remove_0x(std::string_view& text) {
  const bool found = text.starts_with("0x") || text.starts_with("0X");
  if (found) text.remove_prefix(2);
  return found;
}

std::optional<std::uint64_t> hexadecimal(std::string_view digits) {
  std::uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.begin(), end, value, 16);
  return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

}  // namespace

Gid parse_gid(const std::string& text) {
  std::string_view rest = trimmed(text);
  if (Gid gid; inet_pton(AF_INET6, std::string(rest).c_str(), &gid) == 1) return gid;

  const bool marked = remove_0x(rest);
  const bool whole = rest.size() == 32;
  const auto prefix = whole ? hexadecimal(rest.substr(0, 16)) : 0;
  const auto guid = hexadecimal(whole ? rest.substr(16) : rest);
  if (prefix && guid && (whole || marked || rest.size() == 16)) return {htobe64(*prefix), htobe64(*guid)};
  throw std::invalid_argument("'" + text +
                              "' is neither a GID (fe80::2:c903:1:2) nor a port GUID (0x0002c90300010002)");
}

std::uint16_t parse_pkey(const std::string& text) {
  std::string_view rest = trimmed(text);
  remove_0x(rest);
  const auto value = hexadecimal(rest);
  if (value && *value <= 0xffff && *value % kFullMember != 0) return static_cast<std::uint16_t>(*value);
  throw std::invalid_argument("'" + text + "' is not a P_Key: give 0x0001 to 0x7fff, or 0x8001 to 0xffff");
}

std::string to_text(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, &gid, text.data(), text.size());
}

}  // namespace sm_ll::paths
