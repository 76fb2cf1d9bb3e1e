// MCA variables with a checked range.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

struct mca_base_component_2_1_0_t;

namespace sm_ll::mca {

struct Allowed;

// Registered as text and parsed here, because Open MPI reads "lots" as the number 0 without a word.
// Open MPI keeps a pointer into a declared parameter, so give it static storage.
class Parameter {
 public:
  static Parameter number(const char* name, const char* fallback, uint64_t least, uint64_t most,
                          const char* help) {
    return {name, fallback, least, most, help, false};
  }
  static Parameter flag(const char* name, bool fallback, const char* help) {
    return {name, fallback ? "true" : "false", 0, 1, help, true};
  }
  // A flag, off by default, that has higher values too.
  static Parameter level(const char* name, uint64_t most, const char* help) {
    return {name, "0", 0, most, help, true};
  }

  // Call from the component's register function.
  void declare(const mca_base_component_2_1_0_t& component);

  // A bad value ends the job with the name, the value and the range. The default may lie below the range.
  uint64_t value() const;
  bool is_on() const { return value() != 0; }

 private:
  Parameter(const char* name, const char* fallback, uint64_t least, uint64_t most, const char* help,
            bool is_flag)
      : name_(name), fallback_(fallback), least_(least), most_(most), help_(help), is_flag_(is_flag) {}

  Allowed allowed() const;

  const char* name_;
  const char* fallback_;
  uint64_t least_;
  uint64_t most_;
  const char* help_;
  bool is_flag_;
  std::string full_name_;
  char* storage_ = nullptr;  // Open MPI frees it when the component closes.
  std::string text_;
};

}  // namespace sm_ll::mca
