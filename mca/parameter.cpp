#include "mca/parameter.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "mca/messages.hpp"
#include "mca/open_mpi.hpp"

namespace sm_ll::mca {
namespace {

std::string lower_case_without_blanks(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    if (std::isspace(letter) == 0) result += static_cast<char>(std::tolower(letter));
  }
  return result;
}

std::optional<uint64_t> parse_flag(const std::string& text) {
  for (const char* word : {"1", "true", "yes", "on", "enabled"}) {
    if (text == word) return 1;
  }
  for (const char* word : {"0", "false", "no", "off", "disabled"}) {
    if (text == word) return 0;
  }
  return std::nullopt;
}

std::optional<uint64_t> parse_number(const std::string& text) {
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

}  // namespace

void Parameter::declare(const mca_base_component_2_1_0_t& component) {
  full_name_ = std::string(component.mca_type_name) + "_" + component.mca_component_name + "_" + name_;
  storage_ = const_cast<char*>(fallback_);
  const std::string help = std::string(help_) + " Allowed: " + allowed() + ".";
  mca_base_component_var_register(&component, name_, help.c_str(), MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
                                  mca_base_var_flag_t{}, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY,
                                  &storage_);
  text_ = storage_ != nullptr ? storage_ : "";
}

uint64_t Parameter::value() const {
  const auto parse = is_flag_ ? parse_flag : parse_number;
  const std::optional<uint64_t> parsed = parse(lower_case_without_blanks(text_));
  if (parsed && (parsed == parse(fallback_) || (*parsed >= least_ && *parsed <= most_))) return *parsed;
  fail_together(full_name_ + " is \"" + text_ + "\". Allowed: " + allowed() + ".");
}

std::string Parameter::allowed() const {
  if (is_flag_) return "0 or 1 (false or true)";
  const std::string range = std::to_string(least_) + " to " + std::to_string(most_);
  return parse_number(fallback_) < least_ ? range + ", or " + fallback_ : range;
}

}  // namespace sm_ll::mca
