// Runs the chosen tests on every rank. A job that passes prints nothing.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <sstream>

#include "tests/mpi/harness/counters.hpp"
#include "tests/mpi/harness/job.hpp"
#include "tests/mpi/harness/process.hpp"
#include "tests/mpi/harness/spawned.hpp"

namespace sm_ll::mpi_test {
namespace {

void append_names(const std::string& list, std::vector<std::string>& names) {
  std::istringstream stream(list);
  for (std::string name; std::getline(stream, name, ',');) names.push_back(name);
}

double positive_number(const std::string& flag, const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  require(*end == '\0' && value > 0, "{} needs a positive number, not '{}'", flag, text);
  return value;
}

void parse_flag(const std::string& argument) {
  const size_t equals = argument.find('=');
  const std::string flag = argument.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : argument.substr(equals + 1);
  if (flag == "--seed") {
    options().seed = static_cast<uint64_t>(positive_number(flag, value));
  } else if (flag == "--scale") {
    options().scale = positive_number(flag, value);
  } else if (flag == "--soak") {
    options().soak_seconds = positive_number(flag, value);
  } else if (flag == "--watchdog") {
    options().watchdog_seconds = positive_number(flag, value);
  } else if (flag == "--start-file") {
    options().start_file = value;
  } else if (flag == "--nonzero") {
    append_names(value, options().nonzero_counters);
  } else if (flag == "--zero") {
    append_names(value, options().zero_counters);
  } else if (argument == "--thread-multiple") {
    options().thread_level = MPI_THREAD_MULTIPLE;
  } else if (argument == "--verbose") {
    options().verbose = true;
  } else {
    fail(fmt::format("unknown flag '{}'; tests/mpi/README.md lists the flags", argument));
  }
}

// Keeps the ranks in step, ends the job at the first failure, and adds up what the tests' bodies counted.
class JobListener : public testing::EmptyTestEventListener {
 public:
  void OnTestStart(const testing::TestInfo& test) override {
    begin_test(name_of(test));
    MPI_Barrier(MPI_COMM_WORLD);
    started_ = now();
    for (size_t index = 0; index < counted_.size(); ++index) counted_[index] -= claimed_counter(index);
  }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) {
      const char* file = result.file_name() != nullptr ? result.file_name() : "";
      fail(fmt::format("{}:{}: {}", file, result.line_number(), result.message()));
    }
    if (result.skipped() && rank_in() == 0) fmt::print("skipped: {}\n", result.message());
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    for (size_t index = 0; index < counted_.size(); ++index) counted_[index] += claimed_counter(index);
    MPI_Barrier(MPI_COMM_WORLD);
    if (options().verbose && rank_in() == 0) fmt::print("{:7.2f} s  {}\n", now() - started_, name_of(test));
    std::fflush(stdout);
  }

  void OnTestProgramEnd(const testing::UnitTest& tests) override {
    begin_test("the proof by counters");
    require(tests.test_to_run_count() > 0, "the filter chose no test");
    for (const std::string& name : options().zero_counters) {
      require(counter(name) == 0, "{} is {}, not 0", name, counter(name));
    }
    for (size_t index = 0; index < counted_.size(); ++index) {
      MPI_Allreduce(MPI_IN_PLACE, &counted_[index], 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
      const std::string& name = options().nonzero_counters[index];
      if (rank_in() == 0) require(counted_[index] > 0, "{} is absent or did not grow on any rank", name);
      if (rank_in() == 0 && options().verbose) fmt::print("{} grew by {}\n", name, counted_[index]);
    }
  }

 private:
  static std::string name_of(const testing::TestInfo& test) {
    return fmt::format("{}.{}", test.test_suite_name(), test.name());
  }
  static uint64_t claimed_counter(size_t index) { return counter(options().nonzero_counters[index]); }

  std::vector<uint64_t> counted_ = std::vector<uint64_t>(options().nonzero_counters.size());
  double started_ = 0;
};

int run_tests() {
  const std::string& start_file = options().start_file;
  while (rank_in() == 0 && !start_file.empty() && access(start_file.c_str(), F_OK) != 0) sleep_for(0.01);
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new JobListener);
  return RUN_ALL_TESTS();
}

// MPI_Init and MPI_Finalize poll with naps of 100 us. Hundreds of ranks doing so on a few cores starve
// mpirun.
void with_long_naps(const std::function<void()>& call) {
  prctl(PR_SET_TIMERSLACK, 20'000'000UL);
  call();
  prctl(PR_SET_TIMERSLACK, 0UL);
}

int run_rank() {
  start_watchdog();
  int level = 0;
  with_long_naps([&] { MPI_Init_thread(nullptr, nullptr, options().thread_level, &level); });
  require(level >= options().thread_level, "MPI gave thread level {}", level);
  // With the same level: in Open MPI, starting MPI_T changes the level of the whole library.
  open_counters(level);

  int status = 0;
  MPI_Comm parent = MPI_COMM_NULL;
  MPI_Comm_get_parent(&parent);
  if (parent == MPI_COMM_NULL) {
    status = run_tests();
  } else {
    serve_parent(parent);
  }

  begin_test("MPI_Finalize");
  close_counters();
  with_long_naps(MPI_Finalize);
  return status;
}

}  // namespace
}  // namespace sm_ll::mpi_test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  for (int index = 1; index < argc; ++index) sm_ll::mpi_test::parse_flag(argv[index]);
  return sm_ll::mpi_test::run_rank();
}
