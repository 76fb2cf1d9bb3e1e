// The file of path records that the daemon writes and ranks map read-only.
//
//   | header | shapes: 64 B each | entries: 16 B each | slots: 4 B each, an open-addressed index |
//
// A shape is what many records share: all but the destination's GUID and the two LIDs. Shapes and entries
// are only appended. The paths of a pair are adjacent entries, published or replaced by one store to a
// slot, so a reader neither waits nor retries. A full file is compacted into a new one.
//
//   field            writer                              reader
//   owner            the daemon; the kernel at its death every lookup
//   shapes, entries  the daemon, once, before the slot   whoever loaded that slot
//   slots            the daemon                          every lookup
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "paths/posix.hpp"
#include "paths/record.hpp"

namespace sm_ll::paths {

struct TableHeader {
  static constexpr std::uint64_t kMagic = 0x736d5f6c6c'500001;  // ends in the layout's version

  std::uint64_t magic;
  std::uint32_t shape_capacity;
  std::uint32_t entry_capacity;
  // A robust mutex that the daemon holds while the file is current. Nobody else takes it.
  alignas(64) pthread_mutex_t owner;

  // More slots than entries, so a probe always meets an empty one.
  std::uint32_t slot_count() const { return entry_capacity + entry_capacity / 2 + 1; }
  std::size_t file_bytes() const;
};
static_assert(sizeof(TableHeader) == 128);

struct TableEntry {
  std::uint64_t guid;
  std::uint16_t dlid_be;
  std::uint16_t slid_be;
  std::uint16_t pkey;  // the local port's own, which the SA was asked with
  std::uint16_t shape : 14;
  std::uint16_t last_of_pair : 1;
  // The port holds this partition's key in one membership only, so either spelling means this one.
  std::uint16_t either_membership : 1;
};
static_assert(sizeof(TableEntry) == 16);

inline std::size_t TableHeader::file_bytes() const {
  return sizeof(TableHeader) + shape_capacity * sizeof(PathRecord) + entry_capacity * sizeof(TableEntry) +
         slot_count() * sizeof(std::uint32_t);
}

class Table {
 public:
  using Paths = std::span<const TableEntry>;

  // Maps the table of `directory` read-only. Nothing unless it is whole, live and safe from other users.
  static std::optional<Table> open(const std::string& directory);

  // False once the daemon has died or has moved to a new file.
  bool live() const {
    // Relaxed: the word guards no data. A successor is found through the file system.
    return (__atomic_load_n(&header_->owner.__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK) != 0;
  }

  Paths find(const PathKey& key) const { return paths_at(probe(key).value); }

  PathRecord expand(const TableEntry& entry) const {
    PathRecord record = shapes_[entry.shape];
    record.destination.guid = entry.guid;
    record.dlid_be = entry.dlid_be;
    record.slid_be = entry.slid_be;
    return record;
  }
  std::vector<PathRecord> expand(Paths paths) const;

  PathKey key_of(const TableEntry& entry) const {
    const PathRecord record = expand(entry);
    return {record.source, record.destination, entry.pkey};
  }

  template <class Visit>
  void for_each_pair(Visit visit) const {
    for (std::uint32_t slot = 0; slot < slot_count_; ++slot) {
      if (const Paths paths = paths_at(load(slot)); !paths.empty()) visit(paths);
    }
  }

  // By source, destination and partition; the paths of a pair keep their order.
  std::vector<PathRecord> sorted_records() const;

  std::size_t bytes() const { return header_->file_bytes(); }

 private:
  friend class TableWriter;

  // A slot holds one of these, or kFirstEntry plus the number of a pair's first entry.
  static constexpr std::uint32_t kEmpty = 0;
  static constexpr std::uint32_t kErased = 1;
  static constexpr std::uint32_t kFirstEntry = 2;

  struct Probe {
    std::uint32_t slot;
    std::uint32_t value;
  };

  explicit Table(Mapping mapping);

  // Acquire: pairs with the release in TableWriter::File::point, so the entries and their shapes are whole.
  std::uint32_t load(std::uint32_t slot) const { return slots_[slot].load(std::memory_order_acquire); }

  // The key's slot, or the empty one where it would go.
  Probe probe(const PathKey& key) const {
    // GUIDs of one vendor differ in a few bits, often with a fixed stride: mix twice.
    constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
    std::uint64_t hash = (be64toh(key.destination.guid) ^ (key.source.guid + partition_of(key.pkey))) * kOdd;
    hash = (hash ^ (hash >> 32)) * kOdd;
    auto slot = static_cast<std::uint32_t>(((hash >> 32) * slot_count_) >> 32);
    for (;; slot = slot + 1 == slot_count_ ? 0 : slot + 1) {
      const std::uint32_t value = load(slot);
      if (value == kEmpty || (value != kErased && matches(entries_[value - kFirstEntry], key))) {
        return {slot, value};
      }
    }
  }

  bool matches(const TableEntry& entry, const PathKey& key) const {
    if (entry.guid != key.destination.guid) return false;
    const PathRecord& shape = shapes_[entry.shape];
    return shape.source == key.source && shape.destination.prefix == key.destination.prefix &&
           (entry.pkey == key.pkey || (entry.either_membership && (entry.pkey ^ key.pkey) == kFullMember));
  }

  Paths paths_at(std::uint32_t value) const {
    if (value < kFirstEntry) return {};
    const TableEntry* first = entries_ + (value - kFirstEntry);
    std::size_t count = 1;
    while (!first[count - 1].last_of_pair) ++count;
    return {first, count};
  }

  Mapping mapping_;
  TableHeader* header_;
  PathRecord* shapes_;
  TableEntry* entries_;
  std::atomic<std::uint32_t>* slots_;
  std::uint32_t slot_count_;
};

}  // namespace sm_ll::paths
