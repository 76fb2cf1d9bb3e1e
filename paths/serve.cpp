#include "paths/serve.hpp"

#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <list>

#include "paths/listener.hpp"
#include "paths/local_port.hpp"

namespace sm_ll::paths {
namespace {

// Call it before any thread starts, so that all inherit the mask.
FileDescriptor take_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return FileDescriptor(checked(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
}

void make_directories(const std::string& directory) {
  umask(022);  // ranks of every user must get in
  for (std::size_t end = 0; end != std::string::npos;) {
    end = directory.find('/', end + 1);
    const std::string part = directory.substr(0, end);
    if (mkdir(part.c_str(), 0755) != 0 && errno != EEXIST) checked(-1, "cannot create " + part);
  }
}

// The directory is ours while the result is open.
FileDescriptor claim(const std::string& directory) {
  make_directories(directory);
  struct stat status {};
  checked(stat(directory.c_str(), &status), "cannot use " + directory);
  if ((status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH) {
    throw std::runtime_error("any user could replace the table in " + directory + ": chmod o-w it");
  }
  const std::string name = directory + "/lock";
  FileDescriptor lock(
      checked(open(name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600), "cannot create " + name));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
    throw std::runtime_error("another daemon serves " + directory);
  return lock;
}

class Daemon {
 public:
  Daemon(const std::string& directory, const std::vector<PortName>& names)
      : writer_(std::in_place, directory), listener_(directory) {
    for (const PortName& name : names) {
      const LocalPort& port = ports_.emplace_back(
          name, *writer_, [this](const Requester& who, const Message& message) { answer(who, message); });
      for (const int descriptor : port.descriptors()) listener_.watch(descriptor);
      std::fprintf(stderr, "sm_ll-paths: serving %s in %s\n", name.text().c_str(), directory.c_str());
    }
  }

  // The table dies before the sockets close, or clients would think that they had been turned away.
  ~Daemon() { writer_.reset(); }

  void run_until(const FileDescriptor& stop) {
    listener_.watch(stop.get());
    for (signalfd_siginfo signal{}; read(stop.get(), &signal, sizeof signal) < 0;) {
      Time next = kNever;
      for (LocalPort& port : ports_) next = std::min(next, port.advance(Clock::now()));
      listener_.wait(next, [this](const Requester& who, const Message& request) { handle(who, request); });
    }
  }

 private:
  void answer(const Requester& who, const Message& message) {
    listener_.answer(who, std::as_bytes(std::span(&message, 1)));
  }

  void handle(const Requester& who, const Message& request) {
    if (request.verb == Verb::kStatus) {
      std::vector<PortStatus> statuses;
      for (const LocalPort& port : ports_) statuses.push_back(port.status());
      return listener_.answer(who, std::as_bytes(std::span(statuses)));
    }
    for (LocalPort& port : ports_) {
      if (port.cache().port().gid == request.source)
        return port.cache().on_request(who, request, Clock::now());
    }
    answer(who, Message(Verb::kUnavailable, request.key()));
  }

  std::optional<TableWriter> writer_;
  Listener listener_;
  std::list<LocalPort> ports_;
};

}  // namespace

void serve(const std::string& directory) {
  const FileDescriptor stop = take_stop_signals();
  const std::vector<PortName> names = infiniband_ports();
  if (names.empty()) {
    throw std::runtime_error(
        "this host has no InfiniBand port. RoCE has no subnet manager and needs no cache");
  }
  const FileDescriptor lock = claim(directory);
  Daemon(directory, names).run_until(stop);
}

}  // namespace sm_ll::paths
