// A communicator's ranks as the algorithms see them. It forms without any exchange. Blocking and
// non-blocking calls have a team each, since Open MPI starts some of the latter at any moment, from progress.
// One thread at a time uses a team.
#pragma once

#include <optional>
#include <unordered_map>

#include "coll_sm/collective_buffer.hpp"
#include "coll_sm/pacer.hpp"
#include "coll_sm/tree.hpp"

namespace sm_ll::coll {

inline constexpr LocalRank kNotLocal = UINT16_MAX;

enum class CallMode : uint8_t { blocking, nonblocking, persistent, apart };

struct Roster {
  int rank = 0;
  std::vector<int> node_leaders;       // For each rank, the lowest one on its node.
  std::vector<LocalRank> local_ranks;  // For each rank; kNotLocal outside our segment.
  std::span<const Domains> places;     // For each local rank. The node is ignored.
  bool is_oversubscribed = false;
  bool has_unexpected_limit = false;  // On every edge.
  int max_tag = 0;
};

// What tells one call's frames and messages from all others of its communicator.
struct CallId {
  uint64_t number;
  int frame_tag;

  int message_tag() const { return frame_tag - 1; }
};

class Team {
 public:
  Team(ompi_communicator_t* its_communicator, CallMode mode, Roster roster, CollectiveBuffer& its_buffer,
       Pacer& its_pacer);

  int rank() const { return roster_.rank; }
  int size() const { return static_cast<int>(plan.shape.ranks); }
  int node_leader(int rank) const { return roster_.node_leaders[static_cast<size_t>(rank)]; }
  LocalRank local_rank(int rank) const { return roster_.local_ranks[static_cast<size_t>(rank)]; }
  // The same, but kNotLocal also if the budget leaves no room for slots.
  LocalRank slot_owner(int rank) const { return has_slots_ ? local_rank(rank) : kNotLocal; }
  bool has_unexpected_limit() const { return roster_.has_unexpected_limit; }

  // Follows the caches and sockets. Ranks of other nodes do not know its order.
  const Tree& by_place() { return by_place_ ? *by_place_ : build_by_place(); }
  // Depends only on which ranks share a node.
  const Tree& by_node() { return by_node_ ? *by_node_ : build_by_node(); }
  // The best of which all ranks know the order.
  const Tree& by_common_order() { return plan.shape.is_on_one_node ? by_place() : by_node(); }
  const Tree& by_rank();

  CallId next_call() { return call_id(++calls_, mode_); }
  // Persistent requests may start in any order, so each counts its own runs from this number.
  CallId next_persistent_call(uint64_t tag_index);
  // A sequence of its own, for calls that may fall between the others differently on each rank.
  CallId next_call_apart();
  // For calls that not all ranks make: their messages match in the order of the calls.
  CallId unnumbered_call() const { return {0, tag_at(0, mode_)}; }
  uint64_t tags() const { return tag_mask_ + 1; }  // For each mode.
  int key_tag() const { return tag_at(1, mode_); }
  int window_tag() const { return key_tag() - 1; }

  // A writer tells each reader its key once, in a message beside the first frame.
  struct LocalEdge {
    uint64_t writers_key = 0;
    ompi_request_t* key_receive = nullptr;
    bool has_writers_key = false;
    bool has_our_key = false;
  };
  LocalEdge& edge(LocalRank peer) { return edges_[peer]; }
  const std::shared_ptr<PacedEdge>& paced_edge(int peer);

  ompi_communicator_t* const communicator;
  CollectiveBuffer& buffer;
  Pacer& pacer;
  const CollectivePlan plan;
  const uint64_t key;

 private:
  static constexpr uint64_t kFixedTags = 2;

  int tag_at(uint64_t index, CallMode mode) const {
    return first_tag_ - static_cast<int>(index * 8 + static_cast<uint64_t>(mode) * 2);
  }
  CallId call_id(uint64_t number, CallMode mode) const {
    return {number, tag_at(kFixedTags + (number & tag_mask_), mode)};
  }
  std::vector<Domains> nodes() const;
  const Tree& build_by_place();
  const Tree& build_by_node();

  CallMode mode_;
  bool has_slots_ = buffer.max_body() != 0;
  int first_tag_;
  uint64_t tag_mask_;
  uint64_t calls_ = 0;
  uint64_t persistent_calls_ = 0;
  uint64_t calls_apart_ = 0;
  Roster roster_;
  std::vector<LocalEdge> edges_;
  std::optional<Tree> by_place_;
  std::optional<Tree> by_node_;
  std::optional<Tree> by_rank_;
  std::unordered_map<int, std::shared_ptr<PacedEdge>> paced_edges_;
};

}  // namespace sm_ll::coll
