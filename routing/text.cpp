#include "routing/text.hpp"

#include <algorithm>
#include <charconv>

namespace sm_ll::routing {

namespace {

constexpr auto lower_case = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };

// "ibwarn: ...", "ibroute: iberror: ..." or libibnetdisc's "src/query_smp.c:195; ...".
bool is_tool_error(Scanner line) {
  const std::string_view text = line.rest();
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos || text.find_first_of(" \t#") < colon) return false;
  Scanner after(text.substr(colon + 1));
  return line.take("ibwarn:") || line.take("ibpanic:") || after.take("iberror:") ||
         (after.decimal() && after.take(";"));
}

}  // namespace

std::string_view Scanner::rest() {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";  // In text that was pasted from a web page.
  while (!rest_.empty()) {
    if (rest_.front() == ' ' || rest_.front() == '\t' || rest_.front() == '\r') {
      rest_.remove_prefix(1);
    } else if (rest_.starts_with(kNoBreakSpace)) {
      rest_.remove_prefix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return rest_;
}

bool Scanner::take(std::string_view literal) {
  if (!std::ranges::equal(rest().substr(0, literal.size()), literal, {}, lower_case, lower_case))
    return false;
  rest_.remove_prefix(literal.size());
  return true;
}

bool Scanner::skip_past(std::string_view literal) {
  const auto found = std::ranges::search(rest_, literal, {}, lower_case, lower_case);
  if (!found.empty()) rest_ = {found.end(), rest_.end()};
  return !found.empty();
}

std::optional<std::uint64_t> Scanner::number(int base) {
  const std::string_view text = rest();
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc{}) return std::nullopt;
  rest_ = {end, text.end()};
  return value;
}

std::optional<std::uint64_t> Scanner::hex() {
  Scanner ahead = *this;
  ahead.take("0x");
  const auto value = ahead.number(16);
  if (value) *this = ahead;
  return value;
}

std::optional<std::string_view> Scanner::quoted() {
  const std::string_view text = rest();
  const std::size_t close = text.find('"', 1);
  if (!text.starts_with('"') || close == std::string_view::npos) return std::nullopt;
  rest_.remove_prefix(close + 1);
  return text.substr(1, close - 1);
}

std::optional<std::string_view> Lines::read_line() {
  if (stream_.eof()) return std::nullopt;
  stream_.getline(buffer_.data(), static_cast<std::streamsize>(buffer_.size()));
  if (stream_.bad()) fail(kNoLine, "cannot be read: {}", std::strerror(errno));
  const auto length = static_cast<std::size_t>(stream_.gcount());
  if (length == 0) return std::nullopt;
  ++number_;
  const std::string_view line(buffer_.data(), stream_.good() ? length - 1 : length);
  if (line.contains('\0')) fail(number_, "this is not ASCII or UTF-8 text");
  if (line.find_first_not_of(" \t\r", line.find('\r')) != std::string_view::npos) {
    fail(number_, "a carriage return without a line feed; save the file with LF or CRLF line ends");
  }
  if (stream_.fail() || line_.size() + line.size() > kMaxLength) {
    fail(number_, "the line is longer than the limit of {} bytes", kMaxLength);
  }
  bytes_ += length;
  if (bytes_ > max_mib_ << 20U) fail(number_, "the file is larger than the limit of {} MiB", max_mib_);
  return line;
}

std::optional<Scanner> Lines::next() {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  line_.clear();
  while (const auto text = read_line()) {
    // The tools buffer their output but not their warnings, so one can split a line in two.
    const std::size_t warning = text->find("ibwarn: [");
    line_ += text->substr(0, warning);
    Scanner line(line_);
    line.take(kByteOrderMark);
    const bool whole = warning == std::string_view::npos;
    const bool error = !whole || is_tool_error(line);
    if (error && first_tool_error_ == kNoLine) first_tool_error_ = number_;
    if (!error && !line.at_end()) return line;
    if (whole) line_.clear();
  }
  if (!Scanner(line_).at_end()) reject("the rest of the line that a warning split");
  return std::nullopt;
}

void Lines::reject(std::string_view expected) const {
  constexpr std::size_t kShown = 80;
  const bool coloured = line_.contains("\x1B[");
  fail(number_, "expected {} in \"{}\"{}", expected, printable(Scanner(line_).rest().substr(0, kShown)),
       coloured        ? "; save the file without the terminal's colour codes"
       : stream_.eof() ? "; is the file cut off?"
                       : "");
}

}  // namespace sm_ll::routing
