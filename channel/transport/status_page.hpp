// Where a rank answers the question what it is doing. See channel/progress/node_status.hpp.
//
// | Field          | Writer                        | Reader                    |
// |----------------|-------------------------------|---------------------------|
// | directory      | the first rank, at start      | sm_ll-info                |
// | question       | whoever asks                  | every rank, cached        |
// | has_announced  | the first to prove a deadlock | the others that prove one |
// | pid, job_rank  | owner, at start               | whoever asks              |
// | version, words | owner, when asked             | whoever asks              |
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace sm_ll {

struct StatusPage {
  // Used in the first rank's page only.
  struct Directory {
    std::atomic<uint64_t> format;  // 0 in a segment between jobs.
    uint64_t share_bytes;
    uint32_t ranks;
  } directory;
  std::atomic<uint32_t> question;
  std::atomic<uint32_t> has_announced;

  std::atomic<int32_t> pid;
  std::atomic<uint32_t> job_rank;
  std::atomic<uint64_t> version;  // Odd while the words change.
  std::array<std::atomic<uint64_t>, 122> words;
};

}  // namespace sm_ll
