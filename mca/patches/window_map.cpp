#include "mca/patches/window_map.hpp"

#include <string_view>
#include <utility>
#include <vector>

#include "mca/compat/messages.hpp"
#include "mca/compat/open_mpi.hpp"
#include "mca/patches/dynamic_windows.hpp"
#include "ompi/mca/osc/base/base.h"

namespace sm_ll::mca {
namespace {

constexpr int kLastFaultyRelease = 4;  // 4.1.5 reads where it stores, and has working dynamic windows.

// As osc/rdma lays an entry out. A node's leader is its lowest rank, and nodes are in their leaders' order.
struct Place {
  int node = 0;
  int index_on_node = 0;
};

ompi_osc_base_component_select_fn_t stock_select = nullptr;
thread_local void* first_registered = nullptr;

void require(int status) {
  if (status != MPI_SUCCESS) fail("cannot find out which nodes a window's ranks are on");
}

// Collective. Here `node` is the rank of the node's leader.
std::vector<Place> gather_places(MPI_Comm all) {
  Place own{ompi_comm_rank(all), 0};
  MPI_Comm node = nullptr;
  require(PMPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
  own.index_on_node = ompi_comm_rank(node);
  require(PMPI_Bcast(&own.node, 1, MPI_INT, 0, node));
  require(PMPI_Comm_free(&node));
  std::vector<Place> places(static_cast<size_t>(ompi_comm_size(all)));
  require(PMPI_Allgather(&own, 2, MPI_INT, places.data(), 2, MPI_INT, all));
  return places;
}

// Turns leaders' ranks into node numbers, and returns how many there are.
size_t number_nodes(std::vector<Place>& places) {
  int nodes = 0;
  for (Place& place : places) {
    place.node = place.index_on_node == 0 ? nodes++ : places[static_cast<size_t>(place.node)].node;
  }
  return static_cast<size_t>(nodes);
}

// Collective. `map` is null if another BTL carries the window.
void mend(MPI_Comm all, Place* map) {
  std::vector<Place> places = gather_places(all);
  const size_t size = places.size();
  const size_t nodes = number_nodes(places);
  if (nodes < 3 || size % nodes == 0) return;
  const Place own = places[static_cast<size_t>(ompi_comm_rank(all))];
  if (own.index_on_node == 0 && map != nullptr) {
    const size_t entries = (size + nodes - 1) / nodes;
    for (size_t rank = 0; rank < size; ++rank) {
      if (std::cmp_equal(rank * nodes / size, own.node)) map[rank % entries] = places[rank];
    }
  }
  require(PMPI_Barrier(all));
}

// A template, because the type of `info` differs between releases.
template <class Info>
int select_and_mend(ompi_win_t* window, void** base, size_t bytes, int unit, MPI_Comm all, Info* info,
                    int flavor, int* model) {
  first_registered = nullptr;
  note_creating_dynamic_window(flavor == MPI_WIN_FLAVOR_DYNAMIC);
  const int status = stock_select(window, base, bytes, unit, all, info, flavor, model);
  note_creating_dynamic_window(false);
  auto* map = static_cast<Place*>(first_registered);
  if (status == OMPI_SUCCESS && ompi_comm_size(all) > 3 && ompi_group_have_remote_peers(all->c_local_group)) {
    guarded([&] { mend(all, map); });
  }
  return status;
}

bool is_faulty(const mca_base_component_t& component) {
  return std::string_view(component.mca_component_name) == "rdma" &&
         component.mca_component_major_version == 4 &&
         component.mca_component_release_version <= kLastFaultyRelease;
}

}  // namespace

void mend_window_maps() {
  mca_base_component_list_item_t* item = nullptr;
  OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components, mca_base_component_list_item_t) {
    if (!is_faulty(*item->cli_component)) continue;
    auto* component =
        reinterpret_cast<ompi_osc_base_component_t*>(const_cast<mca_base_component_t*>(item->cli_component));
    if (stock_select == nullptr) stock_select = component->osc_select;
    component->osc_select = select_and_mend;
  }
}

void note_window_memory(void* start) {
  if (first_registered == nullptr) first_registered = start;
}

}  // namespace sm_ll::mca
