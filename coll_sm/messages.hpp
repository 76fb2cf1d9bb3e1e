// The point-to-point messages of one communicator's collectives.
#pragma once

#include <vector>

#include "mca/runtime/datatype.hpp"
#include "mca/runtime/runtime.hpp"

namespace sm_ll::coll {

// An error for the communicator's handler.
struct MpiError {
  int code;
};

inline void check(int code) {
  if (code != OMPI_SUCCESS) throw MpiError{code};
}

class Messages {
 public:
  explicit Messages(ompi_communicator_t& communicator) : communicator_(&communicator) {}

  void start_send(const mca::TypedBuffer& buffer, int rank,
                  mca_pml_base_send_mode_t mode = MCA_PML_BASE_SEND_STANDARD);
  void start_receive(const mca::TypedBuffer& buffer, int rank);
  // Waits for all that were started.
  void finish() {
    while (!started_.empty()) finish_last();
  }

  void send(const mca::TypedBuffer& buffer, int rank) {
    start_send(buffer, rank);
    finish_last();
  }
  void receive(const mca::TypedBuffer& buffer, int rank) {
    start_receive(buffer, rank);
    finish_last();
  }

  bool has_one_from(int rank) const;

 private:
  void finish_last();

  ompi_communicator_t* communicator_;
  std::vector<ompi_request_t*> started_;
};

}  // namespace sm_ll::coll
