// What the lane knows of each communicator, by context id.
#pragma once

#include "channel/progress/deadlock.hpp"
#include "pml_sm/gate.hpp"

struct ompi_communicator_t;

namespace sm_ll::lane {

// Each source uses the lane or the network's PML, never both, so its messages keep their order.
enum class Reach : uint8_t { none, some, all };

// Open MPI gives a freed communicator's id to the next one, while messages may still be on their way. So an
// envelope holds, above the id, a generation: how many communicators with this id the two ranks have shared.
inline constexpr int kContextIdBits = 20;
inline constexpr uint32_t kMaxContextId = (1U << kContextIdBits) - 1;

struct Route {
  Endpoint* peer = nullptr;       // Null: the network's.
  uint32_t context = UINT32_MAX;  // For the envelopes of both directions. No communicator has this id.
};

struct Context {
  Reach reach = Reach::none;
  uint32_t size = 0;
  std::unique_ptr<Route[]> routes;  // By rank in the remote group.
  Matcher matcher;
  Gate gate;
  const ompi_communicator_t* communicator = nullptr;

  const Route& route(int rank) const { return routes[static_cast<size_t>(rank)]; }
  Endpoint* peer(int rank) const { return route(rank).peer; }

  bool is_addressed_by(const Envelope& envelope) const {
    const auto source = static_cast<uint32_t>(envelope.pattern().source());
    return source < size && routes[source].context == envelope.context;
  }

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
  // Needs no lock for a communicator that exists.
  static Context& at(uint32_t id) { return *table_[id]; }

  // Some are null.
  static std::span<Context* const> all() { return std::span(table_).first(used_); }

  // Where an arrival belongs.
  static Context& of(const Envelope& envelope) {
    Context* context = table_[envelope.context & kMaxContextId];
    if (context != nullptr && context->is_addressed_by(envelope)) [[likely]]
      return *context;
    if (context != nullptr && context->size == 0) return *context;
    has_strays_.store(true, std::memory_order_relaxed);
    return strays_;
  }

  // The messages of freed communicators, which are to be dropped. Only the first needs no lock.
  static bool has_strays() { return has_strays_.load(std::memory_order_relaxed); }
  static Matcher& take_strays() {
    has_strays_.store(false, std::memory_order_relaxed);
    return strays_.matcher;
  }

  // No rank sends on a new communicator before all have added it, except on MPI_COMM_WORLD. That one gets an
  // empty context at the start, which takes any message.
  static Context& find_or_add(uint32_t id) {
    used_ = std::max(used_, id + 1);
    if (table_[id] == nullptr) table_[id] = new Context;
    return *table_[id];
  }

  static std::unique_ptr<Context> remove(uint32_t id) {
    return std::unique_ptr<Context>(std::exchange(table_[id], nullptr));
  }

  static void clear() {
    while (used_ != 0) remove(--used_);
  }

 private:
  // Static, so that its pages are untouched until used and it never moves under a reader.
  static inline std::array<Context*, kMaxContextId + 1> table_{};
  static inline uint32_t used_ = 0;
  static inline std::atomic<bool> has_strays_ = false;
  static inline Context& strays_ = *new Context;  // Exit handlers may still call MPI.
};

}  // namespace sm_ll::lane
