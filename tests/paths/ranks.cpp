// ranks DIRECTORY COUNT SOURCE DESTINATION...
// Starts COUNT processes at once that each look up every destination, as a job's ranks do.
// Writes the 64-byte records if all processes got the same ones.
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <span>

#include "paths/client.hpp"
#include "paths/posix.hpp"
#include "paths/text.hpp"

using namespace sm_ll::paths;
using sm_ll::checked;

namespace {

bool look_up_all(const char* directory, const std::vector<PathKey>& keys, std::span<PathRecord> records) {
  Client client(directory);
  for (const PathKey& key : keys) client.lookup(key);
  for (std::size_t index = 0; index < keys.size(); ++index) {
    const Lookup result = client.wait(keys[index], std::chrono::minutes(1));
    if (result.outcome != Outcome::kHit) {
      std::fprintf(stderr, "outcome %d for %s\n", static_cast<int>(result.outcome),
                   to_text(keys[index].destination).c_str());
      return false;
    }
    records[index] = result.record;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t ranks = std::stoul(argv[2]);
  std::vector<PathKey> keys;
  for (int index = 4; index < argc; ++index) keys.push_back({parse_gid(argv[3]), parse_gid(argv[index])});

  const std::size_t bytes = ranks * keys.size() * sizeof(PathRecord);
  auto* shared = static_cast<PathRecord*>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto records_of = [&](std::size_t rank) {
    return std::span(shared + rank * keys.size(), keys.size());
  };

  std::array<int, 2> gate{};
  checked(pipe(gate.data()), "pipe");
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (checked(fork(), "fork") != 0) continue;
    close(gate[1]);
    char nothing = 0;
    _exit(read(gate[0], &nothing, 1) == 0 && look_up_all(argv[1], keys, records_of(rank)) ? 0 : 1);
  }
  close(gate[1]);

  bool good = true;
  for (int status = 0; wait(&status) > 0;) good &= status == 0;
  for (std::size_t rank = 1; good && rank < ranks; ++rank) {
    good = std::ranges::equal(records_of(0), records_of(rank));
    if (!good) std::fprintf(stderr, "rank %zu has other records than rank 0\n", rank);
  }
  if (good) std::fwrite(shared, sizeof(PathRecord), keys.size(), stdout);
  return good ? 0 : 1;
}
