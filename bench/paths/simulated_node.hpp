// The daemon's own policy and table against a stand-in SA, on simulated time.
#pragma once

#include <cstdlib>
#include <functional>
#include <utility>

#include "bench/paths/shared_sa.hpp"
#include "paths/port_cache.hpp"

namespace sm_ll::paths {

inline Gid host_gid(std::size_t host) {
  return {htobe64(0xfe80ULL << 48), htobe64(0x0002c90300000001 + 16 * host)};
}
inline std::size_t host_of(const Gid& gid) { return (be64toh(gid.guid) - be64toh(host_gid(0).guid)) / 16; }

inline PathRecord make_record(const PathKey& key, std::size_t dlid, std::size_t slid = 1) {
  return {.destination = key.destination,
          .source = key.source,
          .dlid_be = htobe16(static_cast<std::uint16_t>(dlid)),
          .slid_be = htobe16(static_cast<std::uint16_t>(slid)),
          .reversible_and_count = 0x80,
          .pkey_be = htobe16(key.pkey),
          .selector_and_mtu = 0x84,
          .selector_and_rate = 0x83,
          .selector_and_lifetime = 0x92};
}

// Empty again once the daemon's parts are gone.
class ScratchDirectory {
 public:
  ScratchDirectory() { checked(mkdtemp(path_.data()) == nullptr ? -1 : 0, path_); }
  ~ScratchDirectory() { rmdir(path_.c_str()); }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/sm_ll-paths-XXXXXX";
};

// Host h has the LIDs from (h + 1) << LMC. A reply is made when the query is sent. It arrives `delay` later,
// and after its turn at the shared SA if there is one.
class SimulatedNode : private SaLink {
 public:
  SimulatedNode(std::size_t host, std::size_t hosts, std::uint8_t lmc = 0)
      : cache(writer, *this, [this](auto& who, auto& message) { answers.emplace_back(who, message); }, host) {
    for (std::size_t other = 0; other < hosts; ++other) lids.push_back((other + 1) << lmc);
    port = {.gid = host_gid(host),
            .lid = static_cast<std::uint16_t>(lids[host]),
            .sm_lid = static_cast<std::uint16_t>(lids[0]),
            .lmc = lmc,
            .active = true,
            .pkeys = {kDefaultPkey}};
    cache.on_port_state(port, now);
  }

  PathKey key_to(std::size_t host, std::uint16_t pkey = kDefaultPkey) const {
    return {port.gid, host_gid(host), pkey};
  }

  // Does what is due, and says when anything happens next.
  Time next_event() {
    const Time due = cache.advance(now);
    return std::max(now, std::min(due, awaits_reply() ? replies_.begin()->first : kNever));
  }
  void move_to(Time time) {
    now = time;
    while (awaits_reply() && replies_.begin()->first <= now) {
      cache.on_reply(replies_.extract(replies_.begin()).mapped(), now);
    }
  }
  bool awaits_reply() const { return !replies_.empty(); }

  // Runs up to the next event, but not past `end`.
  void step(Time end) { move_to(std::min(next_event(), end)); }
  void run_for(Duration time) {
    for (const Time end = now + time; now < end;) step(end);
    cache.advance(now);
  }

  // The fabric and the SA's behaviour.
  std::vector<std::size_t> lids;  // 0 for a host that is down
  PortState port;
  bool subscribed = false;
  SharedSa* shared_sa = nullptr;
  std::size_t table_cut = SIZE_MAX;
  Duration delay = std::chrono::microseconds(100);
  std::function<std::optional<Reply::Status>(const Query&)> fault = [](auto&) { return std::nullopt; };

  // What happened.
  Time now = Time() + std::chrono::hours(1);
  std::vector<std::pair<Time, Query>> queries;
  std::size_t packets = 0;  // both ways
  std::vector<std::pair<Requester, Message>> answers;

  ScratchDirectory directory;
  TableWriter writer{directory.path()};
  PortCache cache;

 private:
  void add_paths(std::size_t host, const Query& query, std::vector<PathRecord>& records) const {
    if (host >= lids.size() || lids[host] == 0) return;
    for (unsigned path = 0; path < TableChoice::paths_of_pair(port.lmc); ++path) {
      records.push_back(make_record(key_to(host, query.key.pkey), lids[host] + path % (1U << port.lmc),
                                    port.lid + (path >> port.lmc)));
    }
  }

  Reply answer(const Query& query) {
    Reply reply{.status = Reply::Status::kOk, .records = {}};
    if (query.kind == Query::Kind::kTable) {
      for (std::size_t host = 0; host < lids.size(); ++host) add_paths(host, query, reply.records);
      reply.records.resize(std::min(reply.records.size(), table_cut));
    } else if (query.about_paths()) {
      add_paths(host_of(query.key.destination), query, reply.records);
    }
    subscribed |= query.kind == Query::Kind::kSubscribe;
    if (query.about_paths() ? reply.records.empty() : !subscribed) reply.status = Reply::Status::kNoRecords;
    return reply;
  }

  QueryId send(const Query& query) override {
    queries.emplace_back(now, query);
    const std::optional<Time> served = shared_sa != nullptr ? shared_sa->accept(query, now) : now;
    const std::optional<Reply::Status> failure = served ? fault(query) : Reply::Status::kSilent;
    Reply reply = failure ? Reply{.status = *failure, .records = {}} : answer(query);
    const bool single = query.kind == Query::Kind::kPath || query.kind == Query::Kind::kSubscribe;
    packets += single ? 2 : table_packets(reply.records.size());
    reply.id = ++last_id_;
    if (reply.status != Reply::Status::kSilent && *served + delay < now + kMaxReplyTime) {
      replies_.emplace(*served + delay, std::move(reply));
    }
    return last_id_;
  }

  QueryId last_id_ = 0;
  std::multimap<Time, Reply> replies_;
};

}  // namespace sm_ll::paths
