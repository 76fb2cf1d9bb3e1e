// Preloaded, makes Open MPI look like another one in the way that OTHER_OPEN_MPI names: size, package or
// release.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "opal/class/opal_object.h"

static bool is_asked(const char* difference) {
  const char* asked = getenv("OTHER_OPEN_MPI");
  return asked != NULL && strcmp(asked, difference) == 0;
}

__attribute__((constructor)) static void grow_class(void) {
  opal_class_t* class = dlsym(RTLD_DEFAULT, "opal_convertor_t_class");
  if (class != NULL && is_asked("size")) class->cls_sizeof += 16;
}

__attribute__((visibility("default"))) int PMPI_Get_library_version(char* banner, int* length) {
  const int status = ((int (*)(char*, int*))dlsym(RTLD_NEXT, "PMPI_Get_library_version"))(banner, length);
  if (is_asked("release")) strstr(banner, " v")[2] = '9';
  if (is_asked("package")) strstr(banner, "package: ")[9] = '?';
  return status;
}
