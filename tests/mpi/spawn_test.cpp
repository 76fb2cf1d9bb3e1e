// Jobs that meet at run time. The other job is a copy of this program, in serve_parent().
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "tests/mpi/harness/spawned.hpp"
#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr int kChildren = 2;

// Where the children connect next; nowhere if it is empty.
using Port = std::array<char, MPI_MAX_PORT_NAME>;

void talk_and_disconnect(MPI_Comm inter, bool is_parent) {
  int remote_size = 0;
  MPI_Comm_remote_size(inter, &remote_size);
  Transfers transfers(inter);
  for (int peer = 0; peer < remote_size; ++peer) {
    for (const int size : kTypicalSizes) {
      transfers.send(size, key_of(rank_in(), peer, size), peer);
      transfers.receive(size, key_of(peer, rank_in(), size), peer);
    }
  }
  transfers.finish();

  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Intercomm_merge(inter, is_parent ? 0 : 1, &merged);
  for (const Collective kind : {Collective::kBcast, Collective::kAllreduce, Collective::kAlltoall}) {
    run_checked({.kind = kind, .count = 300}, merged);
  }
  // One wildcard receive must serve peers of both jobs.
  for (int other = 1; rank_in(merged) == 0 && other < size_of(merged); ++other) {
    receive_checked(100, 1, MPI_ANY_SOURCE, 0, merged);
  }
  if (rank_in(merged) != 0) send_checked(100, 1, 0, 0, merged);
  MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&inter);
}

void serve_children(MPI_Comm inter, Port next) {
  MPI_Bcast(next.data(), sizeof next, MPI_CHAR, rank_in() == 0 ? MPI_ROOT : MPI_PROC_NULL, inter);
  talk_and_disconnect(inter, true);
}

MPI_Comm spawn_children(std::vector<std::string> command = {}) {
  std::array<char, PATH_MAX> program{};
  require(readlink("/proc/self/exe", program.data(), program.size() - 1) > 0, "cannot find this program");
  command.emplace_back(program.data());
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_spawn(words[0], &words[1], kChildren, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                 MPI_ERRCODES_IGNORE);
  return inter;
}

// Open MPI tells a transport nothing of a disconnect, so segments go only after a moment without traffic.
void poll_until_mappings_are(int mappings) {
  begin_step("waiting for the other jobs' segments to go");
  while (segment_mappings() > mappings) signal_arrives_within(0.01);
}

void require_no_growth(int mappings, int rounds, const std::function<void()>& round) {
  round();
  const int descriptors = open_descriptors();
  const uint64_t segment_bytes = counter("segment_bytes");
  const int64_t memory = private_bytes();
  for (int done = 1; done < rounds; ++done) round();
  // A peer that is still running may not have closed its last few yet.
  EXPECT_LE(segment_mappings(), mappings + 20);
  poll_until_mappings_are(mappings);
  EXPECT_LE(counter("segment_bytes"), segment_bytes);
  EXPECT_LE(private_bytes(), memory + 8 * kMiB);
  // Other transports keep a socket for each process that they have met.
  if (claims("guest_links")) {
    EXPECT_LE(open_descriptors(), descriptors);
  }
}

TEST(OtherJobs, SpawnedAgainAndAgain) {
  require_no_growth(segment_mappings(), 1 + scaled(5), [] { serve_children(spawn_children(), {}); });
}

// Each connection has its own port: with any transport, Open MPI 5.0.7 fails on one that is used again.
TEST(OtherJobs, ConnectedAgainAndAgain) {
  const int mappings = segment_mappings();
  const int connections = 1 + scaled(100);
  Port port{};
  auto renew_port = [&port, opened = 0, connections]() mutable {
    if (rank_in() != 0) return;
    if (opened != 0) MPI_Close_port(port.data());
    port = {};
    if (opened++ < connections) MPI_Open_port(MPI_INFO_NULL, port.data());
  };
  renew_port();
  serve_children(spawn_children(), port);
  require_no_growth(mappings, connections, [&] {
    MPI_Comm inter = MPI_COMM_NULL;
    MPI_Comm_accept(port.data(), MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    renew_port();
    serve_children(inter, port);
  });
}

// The launcher serves one user only. These children look to it like us, and to sm_ll like user 7.
TEST(OtherUsers, ShareNoMemory) {
  serve_children(
      spawn_children({"unshare", "--map-user=7", "--map-group=7", "unshare",
                      fmt::format("--map-user={}", geteuid()), fmt::format("--map-group={}", getegid())}),
      {});
  EXPECT_EQ(counter("guest_links"), 0U);
}

}  // namespace

void serve_parent(MPI_Comm parent) {
  begin_test("a spawned job");
  MPI_Comm inter = parent;
  while (true) {
    Port next{};
    MPI_Bcast(next.data(), sizeof next, MPI_CHAR, 0, inter);
    talk_and_disconnect(inter, false);
    if (next.front() == '\0') return;
    MPI_Comm_connect(next.data(), MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
  }
}

}  // namespace sm_ll::mpi_test
