#pragma once

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>
#include <string_view>

#include "routing/fabric.hpp"

namespace sm_ll::routing {

// Takes words and numbers off the front of one line. Blanks between them and letter case do not matter.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  std::string_view rest();
  bool at_end() { return rest().empty() || rest_.front() == '#'; }

  // Each consumes nothing but blanks if it fails.
  bool take(std::string_view literal);
  std::optional<std::uint64_t> decimal() { return number(10); }
  std::optional<std::uint64_t> hex();  // With or without 0x.
  std::optional<std::string_view> quoted();

  // Moves past the first occurrence, if there is one.
  bool skip_past(std::string_view literal);

 private:
  std::optional<std::uint64_t> number(int base);

  std::string_view rest_;
};

// The lines of a stream that hold more than a comment, in bounded memory. The InfiniBand tools' own errors,
// which land in a file that is saved with 2>&1, are taken out.
class Lines {
 public:
  static constexpr std::size_t kMaxLength = 4'096;

  Lines(std::istream& stream, std::uint64_t max_mib) : stream_(stream), max_mib_(max_mib) {}

  // Valid until the next call.
  std::optional<Scanner> next();
  LineNumber number() const { return number_; }
  LineNumber first_tool_error() const { return first_tool_error_; }

  // Throws: this line is not what it should be.
  [[noreturn]] void reject(std::string_view expected) const;

  template <class T>
  T require(std::optional<T> value, std::string_view expected) const {
    if (!value) reject(expected);
    return *value;
  }

 private:
  std::optional<std::string_view> read_line();

  std::istream& stream_;
  std::uint64_t max_mib_;
  std::uint64_t bytes_ = 0;
  LineNumber number_ = 0;
  LineNumber first_tool_error_ = kNoLine;
  std::string line_;
  std::array<char, kMaxLength + 1> buffer_{};
};

// Returns read(stream), and puts the file's name in front of any error.
template <class Read>
auto read_file(const std::string& path, Read read) {
  try {
    std::ifstream stream(path == "-" ? "/dev/stdin" : path, std::ios::binary);
    if (!stream) throw Error(std::strerror(errno));
    return read(stream);
  } catch (const Error& error) {
    fail(kNoLine, "{}: {}", path, error.what());
  }
}

}  // namespace sm_ll::routing
