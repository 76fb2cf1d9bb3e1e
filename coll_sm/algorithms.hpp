// The algorithms. Each serves the blocking, the non-blocking and the persistent call.
#pragma once

#include "coll_sm/operation.hpp"

namespace sm_ll::coll {

Task barrier(Operation& op, const Call& call);
Task bcast(Operation& op, const Call& call);
// These four also serve their v and w forms.
Task gather(Operation& op, const Call& call);
Task scatter(Operation& op, const Call& call);
Task allgather(Operation& op, const Call& call);
Task alltoall(Operation& op, const Call& call);
// With kEveryRank for its root, allreduce.
Task reduce(Operation& op, const Call& call);
Task reduce_scatter(Operation& op, const Call& call);
Task scan(Operation& op, const Call& call);
Task exscan(Operation& op, const Call& call);

}  // namespace sm_ll::coll
