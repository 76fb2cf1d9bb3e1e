#include "paths/table_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

namespace sm_ll::paths {
namespace {

PathRecord shape_of(PathRecord record) {
  record.destination.guid = 0;
  record.dlid_be = 0;
  record.slid_be = 0;
  return record;
}

Mapping create_file(const std::string& name, std::size_t shapes, std::size_t entries) {
  const TableHeader header{.magic = TableHeader::kMagic,
                           .shape_capacity = static_cast<std::uint32_t>(shapes),
                           .entry_capacity = static_cast<std::uint32_t>(entries),
                           .owner = {}};
  const std::string what = "cannot create " + name;
  unlink(name.c_str());
  const FileDescriptor file(checked(open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0), what));
  checked(fchmod(file.get(), 0444), what);
  // Reserved now, so that a full file system is an error here and not SIGBUS later.
  errno = posix_fallocate(file.get(), 0, static_cast<off_t>(header.file_bytes()));
  Mapping mapping = errno == 0 ? map_shared(file, header.file_bytes(), PROT_READ | PROT_WRITE) : nullptr;
  checked(mapping ? 0 : -1, what);
  new (mapping.get()) TableHeader(header);
  return mapping;
}

}  // namespace

// One file of fixed capacity, live while this object is.
struct TableWriter::File {
  File(const std::string& directory, std::size_t shape_room, std::size_t entry_room)
      : name(directory + "/table"), table(create_file(name + ".new", shape_room, entry_room)) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    errno = pthread_mutex_init(&table.header_->owner, &attributes);
    checked(-errno, "cannot make a robust mutex, by which ranks would notice the daemon's death");
    pthread_mutex_lock(&table.header_->owner);
  }
  ~File() { pthread_mutex_unlock(&table.header_->owner); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  void make_current() const {
    checked(std::rename((name + ".new").c_str(), name.c_str()), "cannot replace " + name);
  }

  bool append(const PathKey& key, std::span<const PathRecord> paths, PairTraits traits) {
    const std::size_t first = asked_for.size();
    if (first + paths.size() > table.header_->entry_capacity) return false;
    for (std::size_t index = 0; const PathRecord& path : paths) {
      const std::optional<std::size_t> shape = intern(shape_of(path));
      if (!shape) return false;
      ++index;
      table.entries_[first + index - 1] = {.guid = path.destination.guid,
                                           .dlid_be = path.dlid_be,
                                           .slid_be = path.slid_be,
                                           .pkey = key.pkey,
                                           .shape = static_cast<std::uint16_t>(*shape % kMaxShapes),
                                           .last_of_pair = index == paths.size(),
                                           .either_membership = traits.either_membership};
    }
    asked_for.resize(first + paths.size(), traits.asked_for);
    records += paths.size();
    point(key, Table::kFirstEntry + static_cast<std::uint32_t>(first));
    return true;
  }

  void point(const PathKey& key, std::uint32_t value) {
    const Table::Probe probe = table.probe(key);
    records -= table.paths_at(probe.value).size();
    // Release: pairs with the acquire in Table::load.
    table.slots_[probe.slot].store(value, std::memory_order_release);
  }

  std::optional<std::size_t> intern(const PathRecord& shape) {
    if (const auto known = shapes.find(shape); known != shapes.end()) return known->second;
    const std::size_t index = shapes.size();
    if (index == table.header_->shape_capacity) return {};
    table.shapes_[index] = shape;
    shapes.emplace(shape, index);
    return index;
  }

  std::size_t number_of(Table::Paths paths) const {
    return static_cast<std::size_t>(paths.data() - table.entries_);
  }

  std::string name;
  Table table;
  std::map<PathRecord, std::size_t> shapes;
  std::vector<bool> asked_for;  // one for each entry appended
  std::size_t records = 0;      // entries that are still reachable
};

namespace {
constexpr std::size_t kMinShapes = 16;
constexpr std::size_t kMinEntries = 128;
}  // namespace

TableWriter::TableWriter(std::string directory)
    : directory_(std::move(directory)), file_(std::make_unique<File>(directory_, kMinShapes, kMinEntries)) {
  file_->make_current();
}

TableWriter::~TableWriter() { unlink(file_->name.c_str()); }

const Table& TableWriter::table() const { return file_->table; }

PairTraits TableWriter::traits(Table::Paths paths) const {
  if (paths.empty()) return {};
  return {paths.front().either_membership != 0, file_->asked_for[file_->number_of(paths)]};
}

bool TableWriter::publish(const PathKey& key, std::span<const PathRecord> paths, PairTraits traits) {
  const Table::Paths old = table().find(key);
  traits.asked_for |= this->traits(old).asked_for;
  if (std::ranges::equal(table().expand(old), paths)) {
    file_->asked_for[file_->number_of(old)] = traits.asked_for;
    return true;
  }
  if (file_->append(key, paths, traits)) return true;
  if (compact(paths.size()) && file_->append(key, paths, traits)) return true;
  erase(key);
  return false;
}

void TableWriter::erase(const PathKey& key) {
  if (!table().find(key).empty()) file_->point(key, Table::kErased);
}

bool TableWriter::compact(std::size_t extra_records) {
  const std::size_t records = file_->records + extra_records;
  const bool nothing_to_free = file_->records == file_->asked_for.size();
  if (records > kMaxRecords || (file_->shapes.size() == kMaxShapes && nothing_to_free)) return false;

  std::vector<bool> shape_in_use(file_->shapes.size());
  table().for_each_pair([&](Table::Paths paths) {
    for (const TableEntry& entry : paths) shape_in_use[entry.shape] = true;
  });
  const auto shapes = static_cast<std::size_t>(std::ranges::count(shape_in_use, true)) + extra_records;
  try {
    // Half as much again: 33 bytes a record when new, 22 when full.
    auto next = std::make_unique<File>(directory_, std::clamp(2 * shapes, kMinShapes, kMaxShapes),
                                       std::max(records + records / 2, kMinEntries));
    table().for_each_pair([&](Table::Paths paths) {
      next->append(table().key_of(paths[0]), table().expand(paths), traits(paths));
    });
    next->make_current();
    file_ = std::move(next);  // retires the old file only now that its successor can be found
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace sm_ll::paths
