#include "mca/runtime/settings.hpp"

#include "mca/compat/parameter.hpp"
#include "mca/runtime/report.hpp"

namespace sm_ll::mca {
namespace {

Parameter memory_per_rank = Parameter::number(
    "memory_per_rank", "0", kMinBytesPerRank, kMaxBytesPerRank,
    "Bytes of shared memory per rank, for messages and collectives together. 0 means 448 KiB, or more above "
    "256 ranks.");
Parameter fast_boxes = Parameter::number("fast_boxes", "32", 0, kMaxBoxes,
                                         "The most peers that get a ring of their own to a rank.");
Parameter single_copy =
    Parameter::flag("single_copy", true, "Let the kernel copy between ranks where it is allowed and faster.");
Parameter report = Parameter::level(
    "report", 2, "At MPI_Finalize, 1 prints each rank's counters, and 2 one summary for the job.");

}  // namespace

const mca_base_component_t& runtime_identity() {
  static const mca_base_component_t identity{MCA_BTL_DEFAULT_VERSION("sm_ll")};
  return identity;
}

void declare_settings() {
  for (Parameter* parameter : {&memory_per_rank, &fast_boxes, &single_copy, &report})
    parameter->declare(runtime_identity());
  declare_counters(runtime_identity());
}

Settings read_settings() {
  Settings settings{{}, single_copy.is_on(), static_cast<Report>(report.value())};
  settings.node.bytes_per_rank = memory_per_rank.value();
  settings.node.boxes = static_cast<uint32_t>(fast_boxes.value());
  return settings;
}

}  // namespace sm_ll::mca
