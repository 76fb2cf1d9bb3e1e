// The daemon's side of the table. See table.hpp for the layout.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "paths/table.hpp"

namespace sm_ll::paths {

struct PairTraits {
  bool either_membership = false;  // see TableEntry
  bool asked_for = false;          // by a rank, as against having come with a whole table
};

// The table is live until this object is destroyed or the thread that made it ends. Use it from that thread.
class TableWriter {
 public:
  static constexpr std::size_t kMaxRecords = 1 << 20;
  static constexpr std::size_t kMaxShapes = 1 << 14;

  explicit TableWriter(std::string directory);
  ~TableWriter();
  TableWriter(const TableWriter&) = delete;
  TableWriter& operator=(const TableWriter&) = delete;

  // Replaces the pair's paths, of which there is at least one. False if there is no room, here or on the
  // file system; the old paths are then erased. Invalidates table() and all that it gave out.
  bool publish(const PathKey& key, std::span<const PathRecord> paths, PairTraits traits);
  void erase(const PathKey& key);

  const Table& table() const;
  PairTraits traits(Table::Paths paths) const;

 private:
  struct File;
  bool compact(std::size_t extra_records);

  std::string directory_;
  std::unique_ptr<File> file_;
};

}  // namespace sm_ll::paths
