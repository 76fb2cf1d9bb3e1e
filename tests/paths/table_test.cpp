// The table, the client and the decoding of replies.
#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <deque>
#include <thread>

#include "bench/paths/simulated_node.hpp"
#include "paths/client.hpp"
#include "paths/listener.hpp"
#include "paths/mad.hpp"

namespace sm_ll::paths {
namespace {

PathKey key_to(std::size_t host) { return {host_gid(0), host_gid(host)}; }

// A daemon whose answers the test gives.
struct Served {
  explicit Served(const std::string& directory) : writer(directory), listener(directory) {}

  bool publish(std::size_t host, std::size_t lid) {
    return writer.publish(key_to(host), std::array{make_record(key_to(host), lid)}, {});
  }
  std::size_t receive() {
    for (int round = 0; round < 3; ++round) {
      listener.wait({},
                    [&](const Requester& who, const Message& request) { open.emplace_back(who, request); });
    }
    return open.size();
  }
  void answer(Verb verb) {
    receive();
    for (auto [who, message] : std::exchange(open, {})) {
      message.verb = verb;
      listener.answer(who, message);
    }
  }

  TableWriter writer;
  Listener listener;
  std::vector<std::pair<Requester, Message>> open;
};

class Cache : public testing::Test {
 protected:
  Outcome outcome(std::size_t host) { return client.lookup(key_to(host)).outcome; }

  ScratchDirectory directory;
  std::optional<Served> daemon{directory.path()};
  Client client{directory.path()};
};

TEST_F(Cache, HoldsEveryRecordInAtMost40BytesEach) {
  for (std::size_t host = 1; host <= 20000; ++host) {
    ASSERT_TRUE(daemon->publish(host, host));
    ASSERT_LE(daemon->writer.table().bytes(), 40 * std::max<std::size_t>(host, 648));
  }
  for (std::size_t host = 1; host <= 20000; ++host) {
    ASSERT_EQ(client.lookup(key_to(host)).record, make_record(key_to(host), host));
  }
}

TEST_F(Cache, KeepsEveryBitOfEveryPath) {
  std::mt19937_64 random(1);
  std::vector<PathRecord> paths;
  for (unsigned path = 0; path < kMaxPathsOfPair; ++path) {
    std::array<std::uint64_t, 8> noise{};
    std::ranges::generate(noise, std::ref(random));
    PathRecord& record = paths.emplace_back(std::bit_cast<PathRecord>(noise));
    record.source = host_gid(0);
    record.destination = host_gid(1);
  }
  ASSERT_TRUE(daemon->writer.publish(key_to(1), paths, {}));
  EXPECT_EQ(client.cached_paths(key_to(1)), paths);
  EXPECT_EQ(client.lookup(key_to(1), kMaxPathsOfPair + 2).record, paths[2]);
  EXPECT_TRUE(client.cached_paths({host_gid(2), host_gid(1)}).empty());
  EXPECT_TRUE(client.cached_paths({host_gid(0), {1, host_gid(1).guid}}).empty());
}

TEST_F(Cache, AReaderNeverSeesHalfARecordNorAGap) {
  const auto version = [](std::size_t host, std::size_t number) {
    PathRecord record = make_record(key_to(host), number, number);
    record.traffic_class = static_cast<std::uint8_t>(number);
    return record;
  };
  const auto publish = [&](std::size_t host, std::size_t number) {
    daemon->writer.publish(key_to(host), std::array{version(host, number), version(host, number)}, {});
  };
  constexpr std::size_t kHosts = 500;
  for (std::size_t host = 0; host < kHosts; ++host) publish(host, 0);

  std::atomic<std::size_t> reads = 0;
  std::atomic<std::size_t> wrong = 0;
  const std::jthread reader([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++reads) {
      const std::size_t host = reads % kHosts;
      const std::vector<PathRecord> paths = client.cached_paths(key_to(host));
      if (paths.size() != 2 || paths[0] != version(host, paths[0].dlid()) || paths[1] != paths[0]) ++wrong;
    }
  });
  for (std::size_t write = 0; write < 100000 || reads < 100000; ++write)
    publish(write % kHosts, write % 65521);
  EXPECT_EQ(wrong, 0U);
}

TEST_F(Cache, AHitMakesNoSystemCall) {
  daemon->publish(1, 2);
  ASSERT_EQ(outcome(1), Outcome::kHit);
  if (fork() == 0) {
    const bool confined = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0;
    syscall(SYS_exit, confined && outcome(1) == Outcome::kHit ? 0 : 1);
  }
  int status = -1;
  wait(&status);
  EXPECT_EQ(status, 0);
}

TEST_F(Cache, AKilledDaemonsTableIsNotTrustedAndItsSuccessorIsFound) {
  daemon.reset();
  EXPECT_EQ(outcome(1), Outcome::kNoCache);
  const pid_t child = fork();
  if (child == 0) {
    daemon.emplace(directory.path()).publish(1, 2);
    raise(SIGSTOP);
  }
  waitpid(child, nullptr, WUNTRACED);
  EXPECT_EQ(outcome(1), Outcome::kHit);
  EXPECT_EQ(outcome(2), Outcome::kPending);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_EQ(outcome(1), Outcome::kNoCache);
  EXPECT_EQ(outcome(2), Outcome::kNoCache);
  EXPECT_FALSE(Client(directory.path()).available());

  daemon.emplace(directory.path()).publish(1, 3);
  EXPECT_EQ(client.lookup(key_to(1)).record.dlid(), 3);
}

TEST_F(Cache, ATableThatOthersCouldWriteIsNotTrusted) {
  const std::string name = directory.path() + "/table";
  struct stat status{};
  stat(name.c_str(), &status);
  EXPECT_EQ(status.st_mode & 0777, 0444U);
  chmod(name.c_str(), 0666);
  EXPECT_FALSE(client.available());
}

TEST_F(Cache, ATableThatCannotGrowKeepsItsRecordsButNoStaleOne) {
  const std::string obstacle = directory.path() + "/table.new";
  mkdir(obstacle.c_str(), 0700);
  std::size_t hosts = 0;
  while (hosts < 1000 && daemon->publish(hosts, 2)) ++hosts;
  EXPECT_FALSE(daemon->publish(0, 3));
  EXPECT_EQ(outcome(0), Outcome::kPending);
  EXPECT_EQ(outcome(hosts - 1), Outcome::kHit);
  rmdir(obstacle.c_str());
  EXPECT_TRUE(daemon->publish(0, 3));
}

TEST_F(Cache, AsksOnceAndWithinItsWindow) {
  for (std::size_t lookup = 0; lookup < 300; ++lookup) ASSERT_EQ(outcome(lookup % 100), Outcome::kPending);
  EXPECT_EQ(daemon->receive(), kRequestWindow);
  daemon->answer(Verb::kNoPath);
  EXPECT_EQ(outcome(0), Outcome::kNoPath);
  EXPECT_EQ(daemon->receive(), 100 - kRequestWindow);
  daemon->answer(Verb::kUnavailable);
  EXPECT_EQ(outcome(99), Outcome::kNoCache);
}

TEST_F(Cache, AMissThatIsPublishedBeforeItsTurnIsNeverSent) {
  for (std::size_t host = 1; host <= 500; ++host) ASSERT_EQ(outcome(host), Outcome::kPending);
  for (std::size_t host = 1; host <= 500; ++host) daemon->publish(host, host);
  daemon->answer(Verb::kPublished);
  for (std::size_t host = 1; host <= 500; ++host) ASSERT_EQ(outcome(host), Outcome::kHit);
  EXPECT_EQ(daemon->receive(), 0U);
}

TEST_F(Cache, RanksThatConnectTogetherAreHeardTogether) {
  std::deque<Client> ranks;
  for (int rank = 0; rank < 100; ++rank) ranks.emplace_back(directory.path()).lookup(key_to(1));
  EXPECT_EQ(daemon->receive(), 100U);
}

TEST_F(Cache, AnAnswerReadByAnotherLookupStillWakesThePoller) {
  outcome(1);
  daemon->answer(Verb::kNoPath);
  outcome(2);
  outcome(2);
  pollfd readable{client.descriptor(), POLLIN, 0};
  EXPECT_EQ(poll(&readable, 1, 0), 1);
  readable.fd = client.descriptor();
  EXPECT_EQ(poll(&readable, 1, 0), 0);
}

TEST_F(Cache, AReportedPathIsPendingUntilItIsRefreshed) {
  daemon->publish(1, 2);
  client.report_failure(key_to(1));
  EXPECT_EQ(outcome(1), Outcome::kPending);
  daemon->publish(1, 3);
  daemon->answer(Verb::kPublished);
  EXPECT_EQ(client.lookup(key_to(1)).record.dlid(), 3);
}

TEST_F(Cache, AReportIsReadThoughItsSenderHasGone) {
  {
    Client rank(directory.path());
    rank.lookup(key_to(1));
    daemon->receive();
    rank.report_failure(key_to(2));
    const auto [who, message] = std::exchange(daemon->open, {}).at(0);
    daemon->listener.answer(who, message);
  }
  ASSERT_EQ(daemon->receive(), 1U);
  EXPECT_EQ(daemon->open[0].second.verb, Verb::kReportFailure);
}

// Takes kSilenceLimit, asleep.
TEST_F(Cache, AHungDaemonIsGivenUp) {
  daemon->publish(1, 2);
  EXPECT_EQ(client.wait(key_to(2), std::chrono::minutes(1)).outcome, Outcome::kNoCache);
  EXPECT_EQ(outcome(1), Outcome::kNoCache);
}

TEST(Replies, OfAnyLengthAndStatusAreDecodedSafely) {
  umad_sa_packet packet = encode_query({Query::Kind::kTable, key_to(1)}, 7);
  packet.mad_hdr.method = UMAD_SA_METHOD_GET_TABLE_RESP;
  const auto decode = [&](std::size_t length) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(&packet);
    return decode_reply(std::vector(bytes, bytes + length));
  };
  for (const int words : {0, 1, 8, 9, 65535}) {
    packet.attr_offset = htobe16(static_cast<std::uint16_t>(words));
    for (std::size_t length = 0; length <= sizeof packet; ++length) {
      const std::size_t data = length - std::min(length, kSaHeaderBytes);
      const std::size_t whole =
          words < 8 || data < 64 ? 0 : 1 + (data - 64) / (8 * static_cast<unsigned>(words));
      ASSERT_EQ(decode(length).records.size(), whole);
    }
  }
  using enum Reply::Status;
  for (const auto& [status, meaning] : {std::pair{0x0001, kBusy},
                                        {0x0100, kBusy},
                                        {0x0300, kNoRecords},
                                        {0x0200, kRefused},
                                        {0x0002, kRefused}}) {
    packet.mad_hdr.status = htobe16(static_cast<std::uint16_t>(status));
    EXPECT_EQ(decode(sizeof packet).status, meaning);
  }
}

}  // namespace
}  // namespace sm_ll::paths
