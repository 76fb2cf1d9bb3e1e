#include "routing/text.hpp"

#include <algorithm>
#include <charconv>

namespace sm_ll::routing {

constexpr auto lower_case = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };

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

std::optional<Scanner> Lines::next() {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  while (!stream_.eof()) {
    stream_.getline(buffer_.data(), static_cast<std::streamsize>(buffer_.size()));
    if (stream_.bad()) fail(kNoLine, "cannot be read: {}", std::strerror(errno));
    const auto length = static_cast<std::size_t>(stream_.gcount());
    if (length == 0) break;
    ++number_;
    line_ = {buffer_.data(), stream_.good() ? length - 1 : length};
    if (line_.find('\0') != std::string_view::npos) fail(number_, "this is not ASCII or UTF-8 text");
    if (line_.find_first_not_of(" \t\r", line_.find('\r')) != std::string_view::npos) {
      fail(number_, "a carriage return without a line feed; save the file with LF or CRLF line ends");
    }
    if (stream_.fail()) fail(number_, "the line is longer than the limit of {} bytes", kMaxLength);
    bytes_ += length;
    if (bytes_ > max_mib_ << 20U) fail(number_, "the file is larger than the limit of {} MiB", max_mib_);

    Scanner line(line_);
    line.take(kByteOrderMark);
    // The InfiniBand tools' warnings land in the file when it is saved with 2>&1.
    if (!line.at_end() && !line.take("ibwarn:")) return line;
  }
  return std::nullopt;
}

void Lines::reject(std::string_view expected) const {
  constexpr std::size_t kShown = 80;
  fail(number_, "expected {} in \"{}\"{}", expected, printable(Scanner(line_).rest().substr(0, kShown)),
       stream_.eof() ? "; is the file cut off?" : "");
}

}  // namespace sm_ll::routing
