#include "coll_sm/persistent_tags.hpp"

namespace sm_ll::coll {
namespace {

constexpr uint64_t kWordBits = 64;

uint64_t bit_of(uint64_t index) { return uint64_t{1} << (index % kWordBits); }

}  // namespace

std::optional<uint64_t> PersistentTags::take(const Team& team) {
  if (!find_next(team.tags()) && !(begin_round(team) && find_next(team.tags()))) return std::nullopt;
  const std::lock_guard guard(mutex_);
  held_.insert(next_);
  return next_++;
}

void PersistentTags::give_back(uint64_t index) {
  const std::lock_guard guard(mutex_);
  held_.erase(index);
}

bool PersistentTags::find_next(uint64_t tags) {
  while (next_ < tags && !left_out_.empty() && (left_out_[next_ / kWordBits] & bit_of(next_)) != 0) ++next_;
  return next_ < tags;
}

// MPI lets the call that makes a persistent collective wait for the other ranks.
bool PersistentTags::begin_round(const Team& team) {
  left_out_.assign((team.tags() + kWordBits - 1) / kWordBits, 0);
  {
    const std::lock_guard guard(mutex_);
    for (const uint64_t index : held_) left_out_[index / kWordBits] |= bit_of(index);
  }
  const mca_coll_base_comm_coll_t& table = *team.communicator->c_coll;
  if (table.coll_allreduce(MPI_IN_PLACE, left_out_.data(), static_cast<int>(left_out_.size()), MPI_UINT64_T,
                           MPI_BOR, team.communicator, table.coll_allreduce_module) != MPI_SUCCESS)
    return false;
  next_ = 0;
  return true;
}

}  // namespace sm_ll::coll
