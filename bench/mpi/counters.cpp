#include "bench/mpi/counters.hpp"

namespace sm_ll::bench {
namespace {

// A counter starts from zero for each handle, so it shows only what happens during this object's life.
class Counters {
 public:
  Counters() {
    // In Open MPI 4.1 this call overwrites the job's thread level: ask for the one in force.
    int level = 0;
    MPI_Query_thread(&level);
    MPI_T_init_thread(level, &level);
    MPI_T_pvar_session_create(&session_);
    for (const char* name : {"btl_messages", "lane_messages", "shared_collectives", "message_collectives"}) {
      watch(name, MPI_T_PVAR_CLASS_COUNTER);
    }
    watch("segment_bytes", MPI_T_PVAR_CLASS_SIZE);
  }
  Counters(const Counters&) = delete;
  Counters& operator=(const Counters&) = delete;
  ~Counters() {
    MPI_T_pvar_session_free(&session_);
    MPI_T_finalize();
  }

  void record(Trial& trial) const {
    for (const auto& [name, handle] : handles_) {
      unsigned long long value = 0;
      if (MPI_T_pvar_read(session_, handle, &value) == MPI_SUCCESS)
        trial.record(name, static_cast<double>(value));
    }
  }

 private:
  void watch(const char* name, int kind) {
    int index = 0;
    int count = 0;
    MPI_T_pvar_handle handle{};
    if (MPI_T_pvar_get_index((std::string("btl_sm_ll_") + name).c_str(), kind, &index) == MPI_SUCCESS &&
        MPI_T_pvar_handle_alloc(session_, index, nullptr, &handle, &count) == MPI_SUCCESS && count == 1) {
      handles_.emplace_back(name, handle);
    }
  }

  MPI_T_pvar_session session_{};
  std::vector<std::pair<const char*, MPI_T_pvar_handle>> handles_;
};

void make_traffic(const Trial& trial) {
  for (int round = 0; round < 4; ++round) {
    int value = trial.rank;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, trial.next, 0, trial.previous, 0, trial.comm, MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, trial.comm);
    require_intact(reduce_all(value, MPI_MIN, trial.comm) == trial.ranks - 1);
  }
}

}  // namespace

void witness(Trial& trial) {
  if (trial.rank != 0) return make_traffic(trial);
  const Counters counters;
  make_traffic(trial);
  counters.record(trial);
}

}  // namespace sm_ll::bench
