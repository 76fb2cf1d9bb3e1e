#include "info/job.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <thread>

#include "channel/progress/wait_graph.hpp"
#include "posix/checked.hpp"

namespace sm_ll::info {
namespace {

namespace fs = std::filesystem;

using Segments = std::map<ino_t, Segment>;

// The kernel shows a process's descriptors only to its user and to root.
std::error_code add_segments_of(pid_t process, Segments& segments) {
  std::error_code error;
  for (fs::directory_iterator entry("/proc/" + std::to_string(process) + "/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code link_error;
    const fs::path target = fs::read_symlink(*entry, link_error);
    if (link_error == std::errc::permission_denied) return link_error;
    if (target != "/memfd:sm_ll (deleted)") continue;
    FileDescriptor file(checked(open(entry->path().c_str(), O_RDWR | O_CLOEXEC), entry->path()));
    struct stat facts{};
    checked(fstat(file.get(), &facts), entry->path());
    if (facts.st_size != 0)
      segments.try_emplace(facts.st_ino, std::move(file), static_cast<size_t>(facts.st_size));
  }
  return error;
}

std::vector<pid_t> descendants_of(pid_t process) {
  std::multimap<pid_t, pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const auto child = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (child == 0) continue;
    std::ifstream status(entry.path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("PPid:")) children.emplace(std::stoi(line.substr(5)), child);
    }
  }
  std::vector<pid_t> found{process};
  for (size_t index = 0; index < found.size(); ++index) {
    for (auto child = children.extract(found[index]); child; child = children.extract(found[index]))
      found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

Segments segments_under(pid_t process) {
  Segments segments;
  const std::string name = "process " + std::to_string(process);
  const std::error_code error = add_segments_of(process, segments);
  if (error == std::errc::no_such_file_or_directory) throw std::runtime_error("there is no " + name);
  if (error) throw std::system_error(error, "only its user or root can ask " + name);
  if (segments.empty()) {
    // One that has ended meanwhile, or is another user's, is no rank of this job.
    for (const pid_t descendant : descendants_of(process))
      std::ignore = add_segments_of(descendant, segments);
  }
  return segments;
}

WaitGraph ask(const NodeStatus& status) {
  constexpr auto kPatience = 2s;
  constexpr auto kPause = 60ms;  // Longer than a nap, so that each thread of a rank has its say.
  const uint32_t question = status.ask();
  const Clock::time_point deadline = Clock::now() + kPatience;
  while (!std::ranges::all_of(status.read(question), &RankStatus::has_answered) && Clock::now() < deadline)
    std::this_thread::sleep_for(kPause);
  std::this_thread::sleep_for(kPause);
  return WaitGraph(status.read(question));
}

}  // namespace

bool print_job(pid_t process) {
  int jobs = 0;
  bool is_deadlocked = false;
  for (const auto& [inode, segment] : segments_under(process)) {
    const std::optional<NodeStatus> status = NodeStatus::attach(segment.bytes());
    if (!status) continue;
    const WaitGraph graph = ask(*status);
    std::cout << (jobs++ != 0 ? "\nAnother job:\n" : "") << graph.describe_all();
    is_deadlocked = is_deadlocked || graph.has_deadlock();
  }
  if (jobs == 0) {
    throw std::runtime_error("neither process " + std::to_string(process) +
                             " nor any that it started is a rank that uses this release of sm_ll");
  }
  return is_deadlocked;
}

}  // namespace sm_ll::info
