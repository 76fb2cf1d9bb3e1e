// Partitioned communication, which Open MPI builds from the PML's persistent requests.
#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
#include <numeric>

#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr int kParts = 6;
constexpr int kRounds = 4;

// Each rank sends to its neighbour, the last partition first.
void pass_around(int per_part, bool polls) {
  const Ring ring = rings().front();
  std::vector<int> out(static_cast<size_t>(kParts * per_part));
  std::vector<int> in(out.size());
  std::vector<int> expected(out.size());
  std::vector<MPI_Request> requests(2);
  MPI_Precv_init(in.data(), kParts, per_part, MPI_INT, ring.from, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                 requests.data());
  MPI_Psend_init(out.data(), kParts, per_part, MPI_INT, ring.to, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                 &requests[1]);
  for (int round = 0; round < kRounds; ++round) {
    std::iota(out.begin(), out.end(), 1000 * round + rank_in());
    std::iota(expected.begin(), expected.end(), 1000 * round + ring.from);
    MPI_Startall(2, requests.data());
    for (int part = kParts; part-- > 0;) MPI_Pready(part, requests[1]);
    for (int part = 0; polls && part < kParts; ++part) {
      for (int arrived = 0; arrived == 0;) MPI_Parrived(requests[0], part, &arrived);
      const auto last = static_cast<size_t>((part + 1) * per_part - 1);
      ASSERT_EQ(in[last], expected[last]);
    }
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    ASSERT_TRUE(in == expected) << per_part << " per partition, round " << round;
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(Partitioned, Waited) {
  for (const int per_part : {1, 900, 5000, 300'000}) pass_around(per_part, false);
}

TEST(Partitioned, Polled) {
  for (const int per_part : {1, 900, 5000, 300'000}) pass_around(per_part, true);
}

}  // namespace
}  // namespace sm_ll::mpi_test
#endif
