// Working memory for one operation at a time. It is never filled, so only what is used becomes resident.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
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
      for (Block*& first = spare_[size_class]; first != nullptr && bytes_ > max_bytes;) {
        ::operator delete(std::exchange(first, first->next));
        bytes_ -= size_t{1} << size_class;
      }
    }
  }

 private:
  struct alignas(std::max_align_t) Block {
    Block* next;
    Block** list;
  };

  size_t bytes_ = 0;
  std::array<Block*, 64> spare_{};  // By the logarithm of their size.
};

}  // namespace sm_ll::coll
