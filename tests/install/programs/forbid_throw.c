// Preloaded, ends a process at its first C++ exception, even one that would be caught. ASan does the same to
// a C or Fortran program.
#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default"))) void __cxa_throw(void) {
  fputs("an exception was thrown\n", stderr);
  abort();
}
