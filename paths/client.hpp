// A rank's end of the path cache. Link sm_ll_paths_client.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "paths/record.hpp"

namespace sm_ll::paths {

inline constexpr const char* kDefaultDirectory = "/run/sm_ll";

enum class Outcome : std::uint8_t {
  kHit,
  kPending,  // The daemon has been asked. This ends within about a minute, even if the daemon hangs.
  kNoPath,   // The SA said so, or the source port is not in that partition.
  kNoCache,  // No live daemon, not its port or subnet, or the SA did not answer: use rdma_cm.
};

struct Lookup {
  Outcome outcome = Outcome::kNoCache;
  PathRecord record;  // set on a hit
};

// Not thread-safe: keep one per thread, or call it under a lock. Only wait() blocks, and nothing throws
// but std::bad_alloc. The daemon may start, die and restart at any time in a client's life.
class Client {
 public:
  explicit Client(std::string directory = kDefaultDirectory);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  // A hit takes no lock and no system call. A miss asks the daemon, once however often it is repeated.
  // Where a pair has several paths (LMC > 0), `choice` picks one, modulo their number; 0 is the SA's first.
  Lookup lookup(const PathKey& key, unsigned choice = 0);

  // Like lookup(), but sleeps while it is pending. Gives kPending if `limit` passes first.
  Lookup wait(const PathKey& key, std::chrono::milliseconds limit, unsigned choice = 0);

  // Every cached path of the pair. Asks nobody.
  std::vector<PathRecord> cached_paths(const PathKey& key);

  // Says that a connection over this path failed. The daemon asks the SA again, and this client's
  // lookups of the key are pending until it has.
  void report_failure(const PathKey& key);

  // For an event loop: readable when a pending lookup may have ended; -1 with no daemon. Fetch it anew
  // for each poll, wake at least once a second while something is pending, and on waking call progress(),
  // then look the pending keys up again.
  int descriptor() const;
  void progress();

  // Whether a live daemon serves the directory.
  bool available();

 private:
  class Session;
  Session* session();

  std::string directory_;
  std::unique_ptr<Session> session_;
  std::chrono::steady_clock::time_point shunned_until_;
};

}  // namespace sm_ll::paths
