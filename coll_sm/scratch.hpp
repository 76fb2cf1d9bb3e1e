// Working memory for one operation at a time. It is never filled, so only what is used becomes resident.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace sm_ll::coll {

class Scratch {
 public:
  struct GiveBack {
    void operator()(std::byte* data) const { give_back(data); }
  };
  using Buffer = std::unique_ptr<std::byte[], GiveBack>;

  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { trim(0); }

  Buffer take(size_t bytes) {
    const auto size_class = static_cast<size_t>(std::bit_width((bytes - (bytes != 0 ? 1 : 0)) | 63));
    used_classes_ |= uint64_t{1} << size_class;
    Block* block = spare_[size_class];
    if (block != nullptr) [[likely]] {
      spare_[size_class] = block->next;
    } else {
      block =
          new (::operator new(sizeof(Block) + (size_t{1} << size_class))) Block{nullptr, &spare_[size_class]};
      bytes_ += size_t{1} << size_class;
    }
    return Buffer(reinterpret_cast<std::byte*>(block + 1));
  }

  static void give_back(void* data) {
    Block* block = static_cast<Block*>(data) - 1;
    block->next = std::exchange(*block->list, block);
  }

  // Frees spare buffers, the largest first.
  void trim(size_t max_bytes) {
    for (size_t size_class = spare_.size(); bytes_ > max_bytes && size_class-- > 0;) {
      while (spare_[size_class] != nullptr && bytes_ > max_bytes) free_one(size_class);
    }
  }

  // Frees the spare buffers of each size that was not asked for since the last call.
  void free_unused() {
    for (size_t size_class = 0; size_class < spare_.size(); ++size_class) {
      while (spare_[size_class] != nullptr && (used_classes_ >> size_class & 1) == 0) free_one(size_class);
    }
    used_classes_ = 0;
  }

 private:
  struct alignas(std::max_align_t) Block {
    Block* next;
    Block** list;
  };

  void free_one(size_t size_class) {
    ::operator delete(std::exchange(spare_[size_class], spare_[size_class]->next));
    bytes_ -= size_t{1} << size_class;
  }

  size_t bytes_ = 0;
  uint64_t used_classes_ = 0;
  std::array<Block*, 64> spare_{};  // By the logarithm of their size.
};

}  // namespace sm_ll::coll
