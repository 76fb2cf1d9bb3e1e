#include "mca/runtime/agreement.hpp"

#include "mca/compat/communicator.hpp"
#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"
#include "mca/runtime/runtime.hpp"

namespace sm_ll::mca {
namespace {

// Up to here, reading every rank's record is cheaper than opening connections for a vote.
constexpr int kMaxRanksWithoutVote = 32;
constexpr int kVoteTag = -12;  // That of Open MPI's allreduce, which nobody can have called yet.

struct PartName {
  bool ModexRecord::* is_wanted;
  const char* work;
  const char* other_causes;
};
constexpr PartName kLane{&ModexRecord::wants_lane, "this node's messages",
                         "has pml_sm_ll_enable off, is monitored, or does not load pml sm_ll"};
constexpr PartName kCollectives{&ModexRecord::wants_collectives, "the collectives",
                                "has coll_sm_ll_enable off, or does not load coll sm_ll"};

// Empty if that rank wants the part.
std::string objection(const PartName& part, opal_process_name_t name) {
  const std::optional<ModexRecord> record = Runtime::get()->record_of(name);
  if (record && *record.*part.is_wanted) return {};
  const std::string cause = !record            ? "runs without sm_ll"
                            : record->uses_gpu ? "uses a GPU"
                                               : part.other_causes;
  const bool is_own_job = name.jobid == Runtime::get()->node.record().job;
  return "Open MPI serves " + std::string(part.work) + ", because rank " + std::to_string(name.vpid) +
         (is_own_job ? " " : " of a connected job ") + cause + ".";
}

// The first rank that wants the part speaks for all.
bool all_want(const PartName& part, std::span<const opal_process_name_t> names, bool may_speak) {
  std::string first_objection;
  std::optional<bool> is_speaker;
  for (const opal_process_name_t name : names) {
    const std::string its = objection(part, name);
    if (first_objection.empty()) first_objection = its;
    if (its.empty() && !is_speaker) is_speaker = is_own_name(name);
    if (!first_objection.empty() && is_speaker) break;
  }
  if (may_speak && !first_objection.empty() && is_speaker.value_or(false)) say(first_objection);
  return first_objection.empty();
}

// An allreduce of objections on a binomial tree. A rank that does not want collectives cannot be asked to
// take part, so its neighbours read that in its record. It cuts the tree, and each piece learns of the cut.
bool vote_on_collectives(ompi_communicator_t& world) {
  const int rank = ompi_comm_rank(&world);
  int objector = -1;
  const auto takes_part = [&](int neighbour) {
    const bool is_willing = objection(kCollectives, name_in(world.c_local_group, neighbour)).empty();
    if (!is_willing) objector = neighbour;
    return is_willing;
  };
  const auto hear = [&](int from) {
    int heard = -1;
    if (mca_pml.pml_recv(&heard, 1, MPI_INT, from, kVoteTag, &world, MPI_STATUS_IGNORE) != OMPI_SUCCESS)
      fail("cannot hear rank " + std::to_string(from) + " at start-up");
    objector = std::max(objector, heard);
  };
  const auto tell = [&](int to) {
    if (mca_pml.pml_send(&objector, 1, MPI_INT, to, kVoteTag, MCA_PML_BASE_SEND_STANDARD, &world) !=
        OMPI_SUCCESS)
      fail("cannot reach rank " + std::to_string(to) + " at start-up");
  };

  std::vector<int> children;
  for (int bit = 1; (rank & bit) == 0 && rank + bit < ompi_comm_size(&world); bit <<= 1) {
    if (takes_part(rank + bit)) children.push_back(rank + bit);
  }
  std::ranges::for_each(children, hear);
  if (const int parent = rank & (rank - 1); rank != 0 && takes_part(parent)) {
    tell(parent);
    hear(parent);
  } else if (objector >= 0) {
    say_once_per_node(objection(kCollectives, name_in(world.c_local_group, objector)));
  }
  std::ranges::for_each(children, tell);
  return objector < 0;
}

std::vector<opal_process_name_t> names_in(const ompi_communicator_t& communicator) {
  std::vector<opal_process_name_t> names;
  names.reserve(static_cast<size_t>(ompi_group_size(communicator.c_local_group)));
  const auto add = [&](ompi_group_t* group) {
    for (int rank = 0; rank < ompi_group_size(group); ++rank) names.push_back(name_in(group, rank));
  };
  add(communicator.c_local_group);
  if (OMPI_COMM_IS_INTER(&communicator)) add(communicator.c_remote_group);
  return names;
}

}  // namespace

bool lane_is_agreed() { return all_want(kLane, Runtime::get()->names_on_node(), true); }

bool offer_collectives() {
  return guarded([] {
    Runtime* runtime = Runtime::get();
    if (runtime != nullptr) runtime->join_at_first_add_procs();
    return runtime != nullptr && runtime->node.record().wants_collectives;
  });
}

bool collectives_are_agreed(ompi_communicator_t& communicator) {
  Runtime& runtime = *Runtime::get();
  std::optional<bool>& verdict = runtime.world_has_collectives;
  if (&communicator == MPI_COMM_WORLD) {
    verdict = job_spans_nodes() && ompi_comm_size(&communicator) > kMaxRanksWithoutVote
                  ? vote_on_collectives(communicator)
                  : all_want(kCollectives, names_in(communicator), true);
    return *verdict;
  }
  const std::vector<opal_process_name_t> names = names_in(communicator);
  const auto is_of_own_job = [&](opal_process_name_t name) {
    return name.jobid == runtime.node.record().job;
  };
  if (verdict && std::ranges::all_of(names, is_of_own_job)) return *verdict;
  // A session, or a connected job.
  const bool is_agreed = all_want(kCollectives, names, !runtime.has_declined_collectives);
  if (!is_agreed) runtime.has_declined_collectives = true;
  return is_agreed;
}

}  // namespace sm_ll::mca
