// How a parameter's value is written, and which values are allowed. Needs no Open MPI, so that sm_ll-info
// judges a value exactly as a job does.
#pragma once

#include <cctype>
#include <charconv>
#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

namespace sm_ll::mca {

inline std::string lower_case_without_blanks(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    if (std::isspace(letter) == 0) result += static_cast<char>(std::tolower(letter));
  }
  return result;
}

inline std::optional<bool> parse_flag(std::string_view written) {
  const std::string text = lower_case_without_blanks(written);
  for (const char* word : {"1", "true", "yes", "on", "enabled"}) {
    if (text == word) return true;
  }
  for (const char* word : {"0", "false", "no", "off", "disabled"}) {
    if (text == word) return false;
  }
  return std::nullopt;
}

// A whole number, with an optional suffix K, M or G (also written KB or KiB) for powers of 1024.
inline std::optional<uint64_t> parse_number(std::string_view written) {
  const std::string text = lower_case_without_blanks(written);
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return std::nullopt;
  const std::string_view unit(rest);
  if (unit.empty()) return number;

  const size_t prefix = std::string_view("kmg").find(unit[0]);
  const std::string_view tail = unit.substr(1);
  if (prefix == std::string_view::npos || !(tail.empty() || tail == "b" || tail == "ib")) return std::nullopt;
  if (__builtin_mul_overflow(number, uint64_t{1} << (10 * (prefix + 1)), &number)) return std::nullopt;
  return number;
}

// A parameter's help ends with its sentence(), from which in_help() gets it back.
struct Allowed {
  static constexpr std::string_view kHeading = "Allowed: ";
  static constexpr std::string_view kFlag = "0 or 1 (false or true)";
  static constexpr std::string_view kLevel = " (false or true for 0 or 1)";

  bool is_flag = false;
  uint64_t least = 0;
  uint64_t most = 0;
  std::optional<uint64_t> exception = std::nullopt;  // A default below the range.

  static std::optional<Allowed> in_help(const std::string& help) {
    const size_t heading = help.rfind(kHeading);
    if (heading == std::string::npos) return std::nullopt;
    const std::string description = help.substr(heading + kHeading.size());
    if (description.starts_with(kFlag)) return Allowed{.is_flag = true};
    Allowed allowed{.is_flag = description.contains(kLevel)};
    std::istringstream words(description);
    std::string word;
    if (!(words >> allowed.least >> word >> allowed.most)) return std::nullopt;
    if (uint64_t exception = 0; !allowed.is_flag && words >> word >> word >> exception)
      allowed.exception = exception;
    return allowed;
  }

  std::string description() const {
    if (is_flag && most <= 1) return std::string(kFlag);
    const std::string range = std::to_string(least) + " to " + std::to_string(most);
    if (is_flag) return range + std::string(kLevel);
    return exception ? range + ", or " + std::to_string(*exception) : range;
  }
  std::string sentence() const { return std::string(kHeading) + description() + "."; }

  // Empty if the text is no allowed value.
  std::optional<uint64_t> parse(std::string_view text) const {
    if (is_flag && (most <= 1 || parse_flag(text))) return parse_flag(text);
    const std::optional<uint64_t> number = parse_number(text);
    return number && (number == exception || (*number >= least && *number <= most)) ? number : std::nullopt;
  }
};

}  // namespace sm_ll::mca
