// Runs another program and collects what it prints.
#pragma once

#include <string>
#include <vector>

namespace sm_ll::info {

struct Reply {
  bool has_succeeded = false;
  std::vector<std::string> lines;

  // The first line with words in it: Open MPI frames its messages with dashes.
  std::string first_line() const;
  // What follows `start` in the first line that holds it. Empty if none does.
  std::string after(const std::string& start) const;
};

// The command is text for the shell.
Reply run(const char* command);

// Leaves out empty items.
std::vector<std::string> split(const std::string& text, char separator);

}  // namespace sm_ll::info
