// All that a file of tests includes.
#pragma once

#include <gtest/gtest.h>

#include "tests/mpi/harness/counters.hpp"
#include "tests/mpi/harness/job.hpp"
#include "tests/mpi/harness/payload.hpp"
#include "tests/mpi/harness/process.hpp"

#define SM_LL_NEEDS(condition, what) \
  if (!(condition))                  \
  GTEST_SKIP() << testing::UnitTest::GetInstance()->current_test_info()->name() << " needs " << (what)

#define SM_LL_NEEDS_RANKS(count) SM_LL_NEEDS(size_of() >= (count), #count " ranks")
#define SM_LL_NEEDS_THREADS() SM_LL_NEEDS(options().thread_level == MPI_THREAD_MULTIPLE, "--thread-multiple")
