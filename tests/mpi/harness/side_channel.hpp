#pragma once

#include <atomic>

#include "tests/mpi/harness/job.hpp"
#include "tests/mpi/harness/process.hpp"

namespace sm_ll::mpi_test {

// Lets the ranks of a node signal each other without calling MPI, through a word of shared memory each.
class SideChannel {
 public:
  explicit SideChannel(MPI_Comm node) : node_(node) {
    int* own = nullptr;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, node, &own, &window_);
    *own = 0;
    words_ = own - rank_;
    MPI_Barrier(node);
  }
  SideChannel(const SideChannel&) = delete;
  SideChannel& operator=(const SideChannel&) = delete;
  ~SideChannel() {
    MPI_Barrier(node_);
    MPI_Win_free(&window_);
  }

  void wake(int rank) { ++std::atomic_ref(words_[rank]); }
  void stay_outside_until_woken() {
    while (std::atomic_ref(words_[rank_]) == 0) sleep_for(0.00005 * (4 + ranks_));
    --std::atomic_ref(words_[rank_]);
  }

 private:
  MPI_Comm node_;
  int rank_ = rank_in(node_);
  int ranks_ = size_of(node_);
  MPI_Win window_ = MPI_WIN_NULL;
  int* words_ = nullptr;
};

}  // namespace sm_ll::mpi_test
