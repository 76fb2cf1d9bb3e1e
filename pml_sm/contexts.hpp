// What the lane knows of each communicator, by context id.
#pragma once

#include "channel/progress/deadlock.hpp"
#include "pml_sm/receive.hpp"

namespace sm_ll::lane {

// Each source uses the lane or ob1, never both, so its messages keep their order.
enum class Reach : uint8_t { none, some, all };

struct Context {
  Reach reach = Reach::none;
  std::vector<Endpoint*> peers;  // By rank in the remote group. Null: ob1's.
  Matcher matcher;

  Endpoint* peer(int rank) const { return peers[static_cast<size_t>(rank)]; }

  // How much of what a receive from this source could match comes by the lane.
  Reach reach_of(int source) const {
    if (source == kAny) return reach;
    return peer(source) != nullptr ? Reach::all : Reach::none;
  }

  Awaited awaited(int rank) const {
    if (reach_of(rank) != Reach::all) return Awaited::unknown;
    return rank == kAny ? Awaited::any_local_rank : Awaited{*peer(rank)->local_rank};
  }
};

class Contexts {
 public:
  static constexpr size_t kMax = 65536;  // ob1's limit.

  // Needs no lock for a communicator that exists.
  static Context& at(uint32_t id) { return *table_[id]; }

  // A message may arrive before its communicator exists here.
  static Context& find_or_add(uint32_t id) {
    if (table_[id] == nullptr) [[unlikely]]
      table_[id] = new Context;
    return *table_[id];
  }

  static std::unique_ptr<Context> remove(uint32_t id) {
    return std::unique_ptr<Context>(std::exchange(table_[id], nullptr));
  }

  static void clear() {
    for (uint32_t id = 0; id < kMax; ++id) {
      if (table_[id] != nullptr) remove(id);
    }
  }

 private:
  // Static, so that its pages are untouched until used and it never moves under a reader.
  static inline std::array<Context*, kMax> table_{};
};

}  // namespace sm_ll::lane
