#include "paths/table.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>

namespace sm_ll::paths {

Table::Table(Mapping mapping)
    : mapping_(std::move(mapping)),
      header_(reinterpret_cast<TableHeader*>(mapping_.get())),
      shapes_(reinterpret_cast<PathRecord*>(header_ + 1)),
      entries_(reinterpret_cast<TableEntry*>(shapes_ + header_->shape_capacity)),
      slots_(reinterpret_cast<std::atomic<std::uint32_t>*>(entries_ + header_->entry_capacity)),
      slot_count_(header_->slot_count()) {}

namespace {

std::optional<Mapping> map_if_sound(const std::string& directory) {
  const FileDescriptor file(::open((directory + "/table").c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  struct stat folder{};
  if (!file || fstat(file.get(), &status) != 0 || stat(directory.c_str(), &folder) != 0) return {};

  const bool trusted = status.st_uid == 0 || status.st_uid == geteuid() || status.st_uid == folder.st_uid;
  const auto bytes = static_cast<std::size_t>(status.st_size);
  if (!trusted || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 || bytes < sizeof(TableHeader)) return {};

  Mapping mapping = map_shared(file, bytes, PROT_READ);
  const auto* header = reinterpret_cast<const TableHeader*>(mapping.get());
  if (header == nullptr || header->magic != TableHeader::kMagic || header->file_bytes() != bytes) return {};
  return mapping;
}

}  // namespace

std::optional<Table> Table::open(const std::string& directory) {
  // The daemon may retire a file between our open and our look at it. Its successor is in place by then.
  constexpr int kAttempts = 4;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::optional<Mapping> mapping = map_if_sound(directory);
    if (!mapping) break;
    if (Table table(std::move(*mapping)); table.live()) return table;
  }
  return {};
}

std::vector<PathRecord> Table::expand(Paths paths) const {
  std::vector<PathRecord> records;
  records.reserve(paths.size());
  for (const TableEntry& entry : paths) records.push_back(expand(entry));
  return records;
}

std::vector<PathRecord> Table::sorted_records() const {
  std::map<std::array<std::uint64_t, 4>, Paths> pairs;
  for_each_pair([&](Paths paths) {
    const PathKey key = key_of(paths.front());
    pairs[{be64toh(key.source.guid), be64toh(key.destination.prefix), be64toh(key.destination.guid),
           key.pkey}] = paths;
  });
  std::vector<PathRecord> records;
  for (const auto& [order, paths] : pairs) {
    for (const TableEntry& entry : paths) records.push_back(expand(entry));
  }
  return records;
}

}  // namespace sm_ll::paths
