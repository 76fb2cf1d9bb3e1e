// The figures go to the first rank of each node, and from there to the first of the job. Only ranks whose
// record says so take part, so one with other settings or without sm_ll is not waited for.
#include "mca/runtime/summary.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <numeric>

#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/runtime/runtime.hpp"
#include "mca/runtime/summary_text.hpp"
#include "ompi/mca/hook/base/base.h"
#include "posix/checked.hpp"

namespace sm_ll::mca {
namespace {

constexpr int kSummaryTag = -5;  // Open MPI's own begin at -7.

Clock::time_point started;

Clock::duration total_wait() {
  const std::vector<Clock::duration> waited = Runtime::get()->waiter.waited();
  return std::reduce(waited.begin(), waited.end());
}

// A page that is only reserved does not count.
uint64_t touched_bytes(Node& node) {
  const auto page_bytes = static_cast<size_t>(getpagesize());
  std::vector<unsigned char> pages((node.plan().share_bytes + page_bytes - 1) / page_bytes);
  checked(mincore(&node.own_mailbox(), node.plan().share_bytes, pages.data()), "mincore");
  return page_bytes *
         static_cast<size_t>(std::ranges::count_if(pages, [](int page) { return (page & 1) != 0; }));
}

RankFigures own_figures() {
  Runtime& runtime = *Runtime::get();
  Node& node = runtime.node;
  const std::lock_guard guard(node.lock());
  const auto denies_cma = [&](Endpoint& peer) { return &peer != &node.self() && peer.cma.is_denied(); };
  return {.census = census,
          .counters = counters,
          .run = Clock::now() - started,
          .waited = total_wait(),
          .share_bytes = node.plan().share_bytes,
          .touched_bytes = touched_bytes(node),
          .pool_fragments = node.plan().pool.fragments,
          .rank = opal_proc_local_get()->proc_name.vpid,
          .has_lane = runtime.has_lane,
          .is_oversubscribed = node.is_oversubscribed(),
          .lacks_cma = std::ranges::any_of(node.endpoints(), denies_cma)};
}

bool takes_part(opal_vpid_t rank) {
  Runtime& runtime = *Runtime::get();
  const std::optional<ModexRecord> record = runtime.record_of({runtime.node.record().job, rank});
  return record && record->wants_summary && (record->joins_under_any_pml || selected_pml_uses_btls());
}

void check(int error) {
  if (error != OMPI_SUCCESS) fail("cannot collect the summary for btl_sm_ll_report 2");
}

template <class Item>
void send(const std::vector<Item>& items, opal_vpid_t to) {
  check(mca_pml.pml_send(items.data(), items.size() * sizeof(Item), MPI_BYTE, static_cast<int>(to),
                         kSummaryTag, MCA_PML_BASE_SEND_STANDARD, MPI_COMM_WORLD));
}

template <class Item>
std::vector<Item> receive(opal_vpid_t from) {
  const int source = static_cast<int>(from);
  ompi_status_public_t status{};
  check(mca_pml.pml_probe(source, kSummaryTag, MPI_COMM_WORLD, &status));
  std::vector<Item> items(status._ucount / sizeof(Item));
  check(
      mca_pml.pml_recv(items.data(), status._ucount, MPI_BYTE, source, kSummaryTag, MPI_COMM_WORLD, &status));
  return items;
}

// Empty on all but the first rank of the node.
std::vector<RankFigures> gather_node() {
  Runtime& runtime = *Runtime::get();
  std::vector<RankFigures> figures{own_figures()};
  std::vector<Clock::duration> waited = runtime.waiter.waited();
  std::vector<opal_vpid_t> ranks;
  for (const opal_process_name_t name : runtime.names_on_node()) {
    if (takes_part(name.vpid)) ranks.push_back(name.vpid);
  }
  std::ranges::sort(ranks);
  if (ranks.front() != figures.front().rank) {
    send(figures, ranks.front());
    send(waited, ranks.front());
    return {};
  }
  figures.front().is_first_of_node = 1;
  for (const opal_vpid_t rank : std::span(ranks).subspan(1)) {
    figures.push_back(receive<RankFigures>(rank).at(0));
    std::ranges::transform(waited, receive<Clock::duration>(rank), waited.begin(), std::plus());
  }
  for (RankFigures& its : figures) {
    const Endpoint* peer =
        runtime.local_endpoint({runtime.node.record().job, static_cast<opal_vpid_t>(its.rank)});
    if (peer != nullptr && peer->local_rank) its.was_awaited = waited[*peer->local_rank];
  }
  return figures;
}

void gather_and_print() {
  std::vector<RankFigures> figures = gather_node();
  if (figures.empty()) return;
  opal_vpid_t first = 0;
  while (!takes_part(first)) ++first;
  if (first != figures.front().rank) return send(figures, first);

  // The lowest rank that is not yet covered is the first of its node.
  std::vector<bool> is_covered(static_cast<size_t>(ompi_comm_size(MPI_COMM_WORLD)));
  for (size_t known = 0, rank = first; rank < is_covered.size(); ++rank) {
    for (; known < figures.size(); ++known) is_covered.at(figures[known].rank) = true;
    if (!is_covered[rank] && takes_part(static_cast<opal_vpid_t>(rank)))
      std::ranges::copy(receive<RankFigures>(static_cast<opal_vpid_t>(rank)), std::back_inserter(figures));
  }
  say(summary_text(figures, is_covered.size(), std::string(selected_pml())));
}

// MPI_Finalize deletes the attributes of MPI_COMM_SELF first, and the oldest last. So this one goes after all
// of the program's own messages, just before the ranks wait for each other anyway.
void after_init(int /*argc*/, char** /*argv*/, int /*requested*/, int* /*provided*/) {
  if (!guarded([] { return takes_part(opal_proc_local_get()->proc_name.vpid); })) return;
  const auto on_delete = [](MPI_Comm, int, void*, void*) {
    guarded(gather_and_print);
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr));
  check(PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr));
  check(PMPI_Comm_free_keyval(&key));
  guarded([] { Runtime::get()->waiter.time_waits(); });
  started = Clock::now();
}

}  // namespace

void prepare_summary() {
  census = {};
  count_sends();
  count_one_sided_calls();
  count_stock_collectives();
  static ompi_hook_base_component_t hooks{};
  hooks.hookm_mpi_init_bottom = after_init;
  check(ompi_hook_base_register_callbacks(&hooks));
}

}  // namespace sm_ll::mca
