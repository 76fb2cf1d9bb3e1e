#include "allocator/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

namespace sm_ll {
namespace {

[[noreturn]] void throw_no_memory(size_t bytes, const char* call, int error) {
  throw std::runtime_error("cannot get " + std::to_string(bytes) + " bytes of shared memory (" + call + ": " +
                           std::strerror(error) +
                           "). Raise the job's limits (memory, ulimit -v, ulimit -f), or lower "
                           "btl_sm_ll_memory_per_rank.");
}

}  // namespace

Segment Segment::create(size_t bytes) {
  // Growing a file past this limit raises SIGXFSZ rather than failing.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < bytes) {
    throw_no_memory(bytes, "ulimit -f", EFBIG);
  }
  FileDescriptor file(memfd_create("sm_ll", MFD_CLOEXEC));
  if (!file) throw_no_memory(bytes, "memfd_create", errno);
  if (fchmod(file.get(), S_IRUSR | S_IWUSR) != 0) throw_no_memory(bytes, "fchmod", errno);
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) throw_no_memory(bytes, "ftruncate", errno);
  return {std::move(file), bytes};
}

Segment::Segment(FileDescriptor file, size_t bytes) : file_(std::move(file)) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (start == MAP_FAILED) throw_no_memory(bytes, "mmap", errno);
  bytes_ = {static_cast<std::byte*>(start), bytes};
  madvise(start, bytes, MADV_DONTFORK);  // A rank's children must not keep it alive.
}

Segment::~Segment() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void Segment::reserve(std::span<std::byte> part) const {
  while (fallocate(file_.get(), 0, part.data() - bytes_.data(), static_cast<off_t>(part.size())) != 0) {
    if (errno != EINTR) throw_no_memory(bytes_.size(), "fallocate", errno);
  }
}

}  // namespace sm_ll
