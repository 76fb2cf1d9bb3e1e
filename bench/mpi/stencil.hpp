// The halo exchange of a 3D periodic grid: 6 faces, 12 edges and 8 corners, written before and read after.
#pragma once

#include <array>
#include <vector>

#include "bench/mpi/buffer.hpp"
#include "bench/mpi/trial.hpp"

namespace sm_ll::bench {

constexpr std::array kStencilFaces{8 * 8 * 8, 28 * 28 * 8, 96 * 96 * 8};  // bytes

class Stencil {
 public:
  Stencil(const Trial& trial, int face_bytes);

  // Writes and posts everything. The caller completes the requests, and then calls read().
  std::span<MPI_Request> post();
  bool read() const;

 private:
  struct Direction {
    int to;
    int from;
    int bytes;
    Buffer out;
    Buffer in;
  };
  std::uint64_t stamp(int sender, int direction) const;

  const Trial& trial_;
  std::vector<Direction> directions_;
  std::vector<MPI_Request> requests_;
  std::uint64_t steps_ = 0;
};

}  // namespace sm_ll::bench
