#include "paths/serve.hpp"

#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>

#include "paths/log.hpp"
#include "paths/port_set.hpp"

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
  struct stat status{};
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
  explicit Daemon(const std::string& directory)
      : writer_(std::in_place, directory), listener_(directory), ports_(*writer_, listener_) {
    ports_.open_new_ports(Clock::now());
  }

  // The table dies before the sockets close, or clients would think that they had been turned away.
  ~Daemon() { writer_.reset(); }

  bool has_ports() const { return !ports_.empty(); }

  void run_until(const FileDescriptor& stop) {
    listener_.watch(stop.get());
    for (signalfd_siginfo signal{}; read(stop.get(), &signal, sizeof signal) < 0;) {
      listener_.wait(ports_.advance(Clock::now()),
                     [this](const Requester& who, const Message& request) { handle(who, request); });
    }
  }

 private:
  void handle(const Requester& who, const Message& request) {
    const Time now = Clock::now();
    const bool status = request.verb == Verb::kStatus;
    if (status || ports_.cache_of(request.source) == nullptr) ports_.open_new_ports(now);
    if (status) return listener_.answer(who, ports_.statuses());
    if (PortCache* cache = ports_.cache_of(request.source)) return cache->on_request(who, request, now);
    listener_.answer(who, Message(Verb::kUnavailable, request.key()));
  }

  std::optional<TableWriter> writer_;
  Listener listener_;
  PortSet ports_;
};

}  // namespace

void serve(const std::string& directory, bool wait_for_ports) {
  const FileDescriptor stop = take_stop_signals();
  if (!wait_for_ports && infiniband_ports().empty()) {
    throw std::runtime_error(
        "this host has no InfiniBand port. RoCE has no subnet manager and needs no cache");
  }
  const FileDescriptor lock = claim(directory);
  Daemon daemon(directory);
  if (!daemon.has_ports()) {
    if (!wait_for_ports) throw std::runtime_error("no InfiniBand port could be opened");
    log_line("no InfiniBand port yet; a rank's first lookup will open it");
  }
  daemon.run_until(stop);
}

}  // namespace sm_ll::paths
