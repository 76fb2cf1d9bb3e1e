#include "info/command.hpp"

#include <array>
#include <cstdio>
#include <sstream>
#include <system_error>

namespace sm_ll::info {

std::string Reply::first_line() const {
  for (const std::string& line : lines) {
    if (line.find_first_not_of("- ") != std::string::npos) return line;
  }
  return "";
}

std::string Reply::after(const std::string& start) const {
  for (const std::string& line : lines) {
    if (const size_t place = line.find(start); place != std::string::npos)
      return line.substr(place + start.size());
  }
  return "";
}

Reply run(const char* command) {
  FILE* pipe = popen(command, "r");  // NOLINT(bugprone-command-processor): the commands are constants.
  if (pipe == nullptr) throw std::system_error(errno, std::generic_category(), command);
  std::string output;
  std::array<char, 4096> block{};
  while (const size_t bytes = std::fread(block.data(), 1, block.size(), pipe))
    output.append(block.data(), bytes);
  return {pclose(pipe) == 0, split(output, '\n')};
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, separator);) {
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

}  // namespace sm_ll::info
