// Usage: deny_single_copy PROGRAM ARGUMENTS...
// Runs a program that may not read or write other processes' memory, as container profiles arrange.
#include <seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

int main(int argc, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  const auto deny = [&](int call) { return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0) == 0; };
  if (argc > 1 && deny(SCMP_SYS(process_vm_readv)) && deny(SCMP_SYS(process_vm_writev)) &&
      seccomp_load(filter) == 0) {
    execvp(argv[1], argv + 1);
  }
  std::perror("deny_single_copy");
  return 1;
}
