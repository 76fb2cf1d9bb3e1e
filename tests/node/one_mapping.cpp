// ThreadSanitizer follows addresses, so it would see nothing of ranks that map one segment at different
// places. The linker sends the segments' mmap and munmap here, where all ranks get the same mapping.
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

extern "C" {

void* __real_mmap(void* hint, size_t bytes, int protection, int flags, int file, off_t offset);

void* __wrap_mmap(void* hint, size_t bytes, int protection, int flags, int file, off_t offset) {
  static std::mutex mutex;
  static std::map<ino_t, void*> mappings;
  struct stat status{};
  fstat(file, &status);
  const std::lock_guard guard(mutex);
  void*& mapping = mappings[status.st_ino];
  if (mapping == nullptr) mapping = __real_mmap(hint, bytes, protection, flags, file, offset);
  return mapping;
}

int __wrap_munmap(void*, size_t) { return 0; }
}
