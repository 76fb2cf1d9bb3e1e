// One-sided communication. On Debian, windows over a user's memory exist only if a BTL has atomics.
#include <cstring>

#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

enum class Flavor { kCreate, kAllocate, kDynamic };

// A window of zeroed bytes on every rank. That of kCreate and kDynamic starts at an odd address.
class Window {
 public:
  Window(Flavor flavor, int size) : flavor_(flavor), memory_(Payload::blank(size, 1)), base_(memory_.data()) {
    MPI_Aint start = 0;
    if (flavor == Flavor::kCreate) {
      MPI_Win_create(base_, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
    } else if (flavor == Flavor::kAllocate) {
      MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base_, &window_);
    } else {
      MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
      MPI_Win_attach(window_, base_, size);
      MPI_Get_address(base_, &start);
    }
    std::memset(base_, 0, static_cast<size_t>(size));
    MPI_Allgather(&start, 1, MPI_AINT, starts_.data(), 1, MPI_AINT, MPI_COMM_WORLD);
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {
    MPI_Barrier(MPI_COMM_WORLD);
    if (flavor_ == Flavor::kDynamic) MPI_Win_detach(window_, base_);
    MPI_Win_free(&window_);
    memory_.require_blank_from(memory_.size());
  }

  operator MPI_Win() const { return window_; }
  [[nodiscard]] MPI_Aint at(int rank, int offset) const {
    return starts_[static_cast<size_t>(rank)] + offset;
  }
  [[nodiscard]] std::span<std::byte> own(int offset, int size) const {
    return {base_ + offset, static_cast<size_t>(size)};
  }

  // Collective: the value on rank 0, once every rank has come here.
  template <typename Value>
  [[nodiscard]] Value final_value(int offset) const {
    MPI_Barrier(MPI_COMM_WORLD);
    Value value{};
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window_);
    MPI_Get(&value, sizeof value, MPI_BYTE, 0, at(0, offset), sizeof value, MPI_BYTE, window_);
    MPI_Win_unlock(0, window_);
    return value;
  }

 private:
  Flavor flavor_;
  Payload memory_;
  std::byte* base_;
  std::vector<MPI_Aint> starts_ = std::vector<MPI_Aint>(static_cast<size_t>(size_of()));
  MPI_Win window_ = MPI_WIN_NULL;
};

constexpr int kWindowBytes = 700'000;

void for_each_flavor(const std::function<void(const Window&)>& body) {
  for (const Flavor flavor : {Flavor::kCreate, Flavor::kAllocate, Flavor::kDynamic}) {
    begin_step(fmt::format("flavor {} of create, allocate, dynamic", static_cast<int>(flavor) + 1));
    body(Window(flavor, kWindowBytes));
  }
}

// Puts and gets back each typical size. `epoch` wraps the access in one kind of synchronisation.
void put_and_get(const std::function<void(const Window&, Ring, const std::function<void()>&)>& epoch) {
  for_each_flavor([&](const Window& window) {
    for (const Ring ring : rings()) {
      for (const int size : kTypicalSizes) {
        const MPI_Aint place = window.at(ring.to, 3);
        Payload out = Payload::filled(size, key_of(rank_in(), size), 5);
        epoch(window, ring,
              [&] { MPI_Put(out.data(), size, MPI_BYTE, ring.to, place, size, MPI_BYTE, window); });
        require_filled(window.own(3, size), key_of(ring.from, size));
        Payload in = Payload::blank(size, 7);
        epoch(window, ring,
              [&] { MPI_Get(in.data(), size, MPI_BYTE, ring.to, place, size, MPI_BYTE, window); });
        in.require_holds(key_of(rank_in(), size));
      }
    }
  });
}

TEST(Windows, Fence) {
  put_and_get([](const Window& window, Ring, const std::function<void()>& access) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    access();
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  });
}

TEST(Windows, Lock) {
  put_and_get([](const Window& window, Ring ring, const std::function<void()>& access) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, ring.to, 0, window);
    access();
    MPI_Win_unlock(ring.to, window);
    MPI_Barrier(MPI_COMM_WORLD);
  });
}

MPI_Group group_of(int rank) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 1, &rank, &group);
  MPI_Group_free(&world);
  return group;
}

TEST(Windows, PostStartCompleteWait) {
  put_and_get([](const Window& window, Ring ring, const std::function<void()>& access) {
    MPI_Group origin = group_of(ring.from);
    MPI_Group target = group_of(ring.to);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    access();
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
  });
}

TEST(Windows, ExclusiveLockLosesNoIncrement) {
  for_each_flavor([](const Window& window) {
    for (int round = 0; round < scaled(100); ++round) {
      int value = 0;
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
      MPI_Get(&value, 1, MPI_INT, 0, window.at(0, 0), 1, MPI_INT, window);
      MPI_Win_flush(0, window);
      ++value;
      MPI_Put(&value, 1, MPI_INT, 0, window.at(0, 0), 1, MPI_INT, window);
      MPI_Win_unlock(0, window);
    }
    EXPECT_EQ(window.final_value<int>(0), scaled(100) * size_of());
  });
}

// Every rank draws tickets from one counter, by adding or by swapping. No ticket is drawn twice.
template <typename Value>
void draw_tickets(const Window& window, MPI_Datatype type, int offset, bool by_swap) {
  const int rounds = scaled(40);
  const MPI_Aint place = window.at(0, offset);
  int64_t sum = 0;
  Value guess = 0;
  MPI_Win_lock_all(0, window);
  for (int drawn = 0; drawn < rounds;) {
    const Value operand = by_swap ? guess + 1 : 1;
    Value found = 0;
    if (by_swap) {
      MPI_Compare_and_swap(&operand, &guess, &found, type, 0, place, window);
    } else {
      MPI_Fetch_and_op(&operand, &found, type, 0, place, MPI_SUM, window);
    }
    MPI_Win_flush(0, window);
    if (!by_swap || found == guess) {
      sum += found;
      ++drawn;
    }
    guess = found;
  }
  MPI_Win_unlock_all(window);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  const int64_t tickets = int64_t{rounds} * size_of();
  const auto last = window.final_value<Value>(offset);
  require(last == tickets && sum == tickets * (tickets - 1) / 2,
          "{} tickets of {} bytes at offset {} left {} and add up to {}", tickets, sizeof(Value), offset,
          last, sum);
}

void draw_at_aligned_and_odd_addresses(bool by_swap) {
  for_each_flavor([&](const Window& window) {
    int line = 0;
    for (const int offset : {0, 7, 3, 61}) {
      draw_tickets<int32_t>(window, MPI_INT32_T, 128 * line++ + offset, by_swap);
      draw_tickets<int64_t>(window, MPI_INT64_T, 128 * line++ + offset, by_swap);
    }
  });
}

TEST(Windows, FetchAndAdd) { draw_at_aligned_and_odd_addresses(false); }
TEST(Windows, CompareAndSwap) { draw_at_aligned_and_odd_addresses(true); }

TEST(Windows, AccumulatesFromAllRanksAddUp) {
  for_each_flavor([](const Window& window) {
    constexpr int kCount = 5000;
    const std::vector<int64_t> terms(kCount, rank_in() + 1);
    MPI_Win_fence(0, window);
    for (int round = 0; round < scaled(5); ++round) {
      for (int target = 0; target < size_of(); ++target) {
        MPI_Accumulate(terms.data(), kCount, MPI_INT64_T, target, window.at(target, 7), kCount, MPI_INT64_T,
                       MPI_SUM, window);
      }
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    const std::vector<int64_t> totals(kCount, scaled(5) * size_of() * (size_of() + 1) / 2);
    require(std::ranges::equal(window.own(7, kCount * sizeof(int64_t)), std::as_bytes(std::span(totals))),
            "the totals are not all {}", totals[0]);
  });
}

}  // namespace
}  // namespace sm_ll::mpi_test
