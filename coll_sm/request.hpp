// A non-blocking or persistent collective, as Open MPI sees it.
#pragma once

#include "coll_sm/operation.hpp"

namespace sm_ll::coll {

struct Queue;

struct Work {
  Algorithm algorithm = nullptr;  // Null if there is nothing to do.
  Call call;
  bool is_numbered = true;   // See Team::unnumbered_call.
  bool is_internal = false;  // See internal_calls.hpp.
};

// Open MPI's bindings take every collective's request for one of their own, and keep references behind it.
struct BindingsRequest : ompi_request_t {
  std::array<void*, 24> bindings_part;
};

class Request : public BindingsRequest {
 public:
  Request();

  // Copies the arrays, and holds on to the communicator, the datatypes and the operation.
  void set_up(Queue& its_queue, const Work& its_work, bool is_persistent);
  void release_references();
  void activate();
  // The caller holds no lock, since callbacks may run.
  void complete();

  Operation operation;
  Work work;
  CallId id{};
  std::optional<uint64_t> persistent_tag;
  Queue* queue = nullptr;
  Request* next_finished = nullptr;

 private:
  struct Arrays {
    std::vector<int> counts;
    std::vector<int> displacements;
    std::vector<MPI_Aint> wide_displacements;
    std::vector<ompi_datatype_t*> types;
  };
  void keep(Blocks& blocks, Arrays& arrays);
  void keep(ompi_datatype_t* type);

  std::array<Arrays, 2> arrays_;
  std::vector<opal_object_t*> references_;
};

}  // namespace sm_ll::coll
