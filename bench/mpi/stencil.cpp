#include "bench/mpi/stencil.hpp"

#include <algorithm>
#include <cmath>

#include "bench/mpi/catalog.hpp"

namespace sm_ll::bench {
namespace {

using Triple = std::array<int, 3>;

int neighbour(int rank, const Triple& grid, const Triple& offset, int sign) {
  int found = 0;
  int stride = 1;
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    found += (rank / stride + grid[axis] + sign * offset[axis]) % grid[axis] * stride;
    stride *= grid[axis];
  }
  return found;
}

void time_stencil(Trial& trial) {
  Stencil stencil(trial, trial.bytes);
  bool intact = true;
  const auto step = [&] {
    const std::span<MPI_Request> requests = stencil.post();
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    intact &= stencil.read();
  };
  trial.time(1, step, [&] { return intact; });
}

}  // namespace

Stencil::Stencil(const Trial& trial, int face_bytes) : trial_(trial) {
  constexpr int kCell = sizeof(double);
  const int edge_bytes = static_cast<int>(std::sqrt(static_cast<double>(face_bytes) / kCell)) * kCell;
  const Triple bytes_by_zeros{kCell, edge_bytes, face_bytes};
  Triple grid{};
  MPI_Dims_create(trial.ranks, 3, grid.data());
  for (int index = 0; index < 27; ++index) {
    const Triple offset{index % 3 - 1, index / 3 % 3 - 1, index / 9 - 1};
    const auto zeros = static_cast<std::size_t>(std::ranges::count(offset, 0));
    if (zeros == offset.size()) continue;
    const int bytes = bytes_by_zeros[zeros];
    directions_.push_back({neighbour(trial.rank, grid, offset, 1), neighbour(trial.rank, grid, offset, -1),
                           bytes, Buffer(bytes), Buffer(bytes)});
  }
}

std::uint64_t Stencil::stamp(int sender, int direction) const {
  return steps_ << 32U | static_cast<std::uint64_t>(sender * 32 + direction);
}

std::span<MPI_Request> Stencil::post() {
  ++steps_;
  requests_.clear();
  for (int tag = 0; const Direction& way : directions_) {
    MPI_Irecv(way.in.at(), way.bytes, MPI_BYTE, way.from, tag++, trial_.comm, &requests_.emplace_back());
  }
  for (int tag = 0; const Direction& way : directions_) {
    way.out.write_all(stamp(trial_.rank, tag));
    MPI_Isend(way.out.at(), way.bytes, MPI_BYTE, way.to, tag++, trial_.comm, &requests_.emplace_back());
  }
  return requests_;
}

bool Stencil::read() const {
  bool intact = true;
  for (int tag = 0; const Direction& way : directions_) intact &= way.in.read_all(stamp(way.from, tag++));
  return intact;
}

void add_stencil(Catalog& catalog) {
  catalog.push_back(
      {"stencil/stencil", Ranks::kAll, {kStencilFaces.begin(), kStencilFaces.end()}, time_stencil});
}

}  // namespace sm_ll::bench
