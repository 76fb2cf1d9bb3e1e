// One rank's bounded supply of fragments. All of its book-keeping is in private memory.
#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "allocator/fragment.hpp"
#include "channel/plan/layout.hpp"

namespace sm_ll {

class Pool {
 public:
  Pool() = default;
  Pool(std::byte* memory, const Layout& layout) : held_(layout.members) {
    for (size_t index = 0; index < Layout::kSizeClasses; ++index) {
      const SizeClass& size_class = layout.classes[index];
      const size_t stride = sizeof(Fragment) + size_class.body_bytes;
      bins_[index] = {size_class.body_bytes, memory, stride, size_class.count, {}};
      memory += stride * size_class.count;
    }
  }

  // Null if the class that fits is empty, or the destination has its fair part of it.
  Fragment* take(size_t body_bytes, uint16_t destination, bool or_larger) {
    for (size_t index = 0; index < Layout::kSizeClasses; ++index) {
      Bin& bin = bins_[index];
      if (body_bytes > bin.body_bytes) continue;
      if (may_take(index, destination)) {
        Fragment* fragment = bin.pop();
        fragment->size_class = static_cast<uint8_t>(index);
        fragment->destination = destination;
        ++held_[destination][index];
        ++in_use_;
        return fragment;
      }
      // A larger one only for a destination that keeps up, or one that stops would take from every class.
      if (!or_larger || !is_idle(destination)) break;
    }
    return nullptr;
  }

  // Whether the destination has returned all that it was sent.
  bool is_idle(uint16_t destination) const { return held_[destination] == Holdings{}; }

  size_t held_by(uint16_t destination) const {
    return std::reduce(held_[destination].begin(), held_[destination].end(), size_t{0});
  }

  void give_back(Fragment& fragment) {
    bins_[fragment.size_class].returned.push_back(&fragment);
    --held_[fragment.destination][fragment.size_class];
    --in_use_;
  }

  size_t in_use() const { return in_use_; }

 private:
  struct Bin {
    size_t body_bytes = 0;
    std::byte* fresh = nullptr;  // Those never used yet, so start-up touches none.
    size_t stride = 0;
    size_t fresh_count = 0;
    std::vector<Fragment*> returned;

    size_t available() const { return fresh_count + returned.size(); }

    Fragment* pop() {
      if (returned.empty()) {
        --fresh_count;
        fresh += stride;
        return reinterpret_cast<Fragment*>(fresh - stride);
      }
      Fragment* fragment = returned.back();
      returned.pop_back();
      return fragment;
    }
  };
  using Holdings = std::array<uint16_t, Layout::kSizeClasses>;

  // A destination may hold as many as are left, so each that stops reading leaves half behind; of the few
  // largest, which a pipeline needs several of, twice as many. The last of a class is for an idle one.
  bool may_take(size_t index, uint16_t destination) const {
    const bool is_largest = index + 1 == Layout::kSizeClasses;
    const size_t available = bins_[index].available();
    if (available == 1) return is_idle(destination);
    return held_[destination][index] < (is_largest ? 2 : 1) * available;
  }

  std::array<Bin, Layout::kSizeClasses> bins_;
  std::vector<Holdings> held_;
  size_t in_use_ = 0;
};

}  // namespace sm_ll
