#include "paths/client.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <deque>
#include <map>

#include "paths/protocol.hpp"
#include "paths/table.hpp"

namespace sm_ll::paths {

// A connection to one daemon, with its current table and the requests that are under way.
class Client::Session {
 public:
  Session(FileDescriptor socket, Table table) : socket_(std::move(socket)), table_(std::move(table)) {}

  const Table& table() const { return table_; }

  // A lookup of one key may have read the answer for another that the caller had just seen pending.
  // The caller must then not sleep on the drained socket.
  int descriptor() { return std::exchange(news_, false) ? always_readable_.get() : socket_.get(); }

  // Moves on to the daemon's newest file. False if there is none, or if it is another daemon's.
  bool follow_table(const std::string& directory) {
    std::optional<Table> next = Table::open(directory);
    if (next) table_ = std::move(*next);
    return next && exchange();
  }

  bool awaits(const PathKey& key) const { return !requests_.empty() && requests_.contains(key); }

  void ask(Verb verb, const PathKey& key) {
    Request& request = requests_[key];
    if (request.unanswered > 0 && request.verb == verb) return;
    request.verb = verb;
    ++request.unanswered;
    unsent_.emplace_back(verb, key);
  }

  // Hands out, once, how a request ended other than in the table.
  std::optional<Outcome> take_outcome(const PathKey& key) {
    const auto found = requests_.find(key);
    if (found == requests_.end()) return {};
    const Request request = found->second;
    if (request.unanswered > 0) return Outcome::kPending;
    requests_.erase(found);
    if (Clock::now() - request.answered > kSilenceLimit) return {};  // too old to be believed
    return request.verb == Verb::kNoPath ? Outcome::kNoPath : Outcome::kNoCache;
  }

  // Reads answers, then sends more. False if the daemon is gone or silent.
  bool exchange() {
    const Time now = Clock::now();
    Message message;
    while (true) {
      const ssize_t bytes = recv(socket_.get(), &message, sizeof message, 0);
      if (bytes < 0 && errno == EAGAIN) break;
      if (bytes != sizeof message) return false;
      last_heard_ = now;
      if (message.verb != Verb::kHeartbeat && settle(message, now)) --in_flight_;
    }
    return flush() && (in_flight_ == 0 || now - last_heard_ < kSilenceLimit);
  }

  // Sends what the window allows. False if the daemon is gone.
  bool flush() {
    if (in_flight_ == 0) last_heard_ = Clock::now();
    for (; !unsent_.empty() && in_flight_ < kRequestWindow; unsent_.pop_front()) {
      const Message& request = unsent_.front();
      if (request.verb == Verb::kResolve && !table_.find(request.key()).empty()) {
        settle(Message(Verb::kPublished, request.key()), Clock::now());  // it came while it waited its turn
        continue;
      }
      if (!send_message(socket_, request)) return errno == EAGAIN && in_flight_ > 0;
      ++in_flight_;
    }
    return true;
  }

 private:
  struct Request {
    Verb verb{};  // the last one, sent or received
    unsigned unanswered = 0;
    Time answered;
  };

  // False if no request waits for this answer.
  bool settle(const Message& answer, Time now) {
    const auto found = requests_.find(answer.key());
    if (found == requests_.end() || found->second.unanswered == 0) return false;
    news_ = true;
    if (--found->second.unanswered > 0) return true;
    found->second = {answer.verb, 0, now};
    if (answer.verb == Verb::kPublished) requests_.erase(found);
    return true;
  }

  FileDescriptor socket_;
  FileDescriptor always_readable_{eventfd(1, EFD_CLOEXEC)};
  bool news_ = false;
  Table table_;
  std::map<PathKey, Request> requests_;
  std::deque<Message> unsent_;
  std::size_t in_flight_ = 0;
  Time last_heard_;
};

Client::Client(std::string directory) : directory_(std::move(directory)) {}
Client::~Client() = default;

Client::Session* Client::session() {
  if (session_ && (session_->table().live() || session_->follow_table(directory_))) return session_.get();
  session_.reset();
  if (Clock::now() < shunned_until_) return nullptr;
  // The socket proves that the table is not left over from before a reboot.
  FileDescriptor socket = connect_to_daemon(directory_);
  std::optional<Table> table = socket ? Table::open(directory_) : std::nullopt;
  if (table) session_ = std::make_unique<Session>(std::move(socket), std::move(*table));
  return session_.get();
}

void Client::progress() {
  if (!session_ || session_->exchange()) return;
  // A daemon that lives but does not serve us must not cost each later miss the same wait.
  if (session_->table().live()) shunned_until_ = Clock::now() + 5 * kSilenceLimit;
  session_.reset();
}

Lookup Client::lookup(const PathKey& key, unsigned choice) {
  Session* current = session();
  if (current != nullptr && current->awaits(key)) [[unlikely]] {
    progress();
    current = session();
    if (const auto outcome = current != nullptr ? current->take_outcome(key) : std::nullopt) {
      return {*outcome, {}};
    }
  }
  if (current == nullptr) return {};

  if (const Table::Paths paths = current->table().find(key); !paths.empty()) [[likely]] {
    return {Outcome::kHit,
            current->table().expand(paths[choice < paths.size() ? choice : choice % paths.size()])};
  }
  current->ask(Verb::kResolve, key);
  if (current->flush()) return {Outcome::kPending, {}};
  session_.reset();
  return {};
}

Lookup Client::wait(const PathKey& key, std::chrono::milliseconds limit, unsigned choice) {
  using std::chrono::milliseconds;
  const Time start = Clock::now();
  while (true) {
    const Lookup result = lookup(key, choice);
    const milliseconds left = limit - std::chrono::duration_cast<milliseconds>(Clock::now() - start);
    if (result.outcome != Outcome::kPending || left.count() <= 0) return result;
    pollfd readable{descriptor(), POLLIN, 0};
    poll(&readable, 1, static_cast<int>(std::min(left, milliseconds(1000)).count()));
  }
}

std::vector<PathRecord> Client::cached_paths(const PathKey& key) {
  const Session* current = session();
  if (current == nullptr) return {};
  return current->table().expand(current->table().find(key));
}

void Client::report_failure(const PathKey& key) {
  progress();
  Session* current = session();
  if (current == nullptr) return;
  current->ask(Verb::kReportFailure, key);
  if (!current->flush()) session_.reset();
}

int Client::descriptor() const { return session_ ? session_->descriptor() : -1; }

bool Client::available() { return session() != nullptr; }

}  // namespace sm_ll::paths
