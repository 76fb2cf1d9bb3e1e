#include "mca/runtime/report.hpp"

#include "mca/compat/counter.hpp"
#include "mca/compat/messages.hpp"
#include "mca/runtime/runtime.hpp"

namespace sm_ll::mca {
namespace {

struct Entry {
  const char* name;
  uint64_t Counters::* value;
  const char* help;
  CounterClass counter_class = CounterClass::count;
};

constexpr Entry kEntries[] = {
    {"btl_messages", &Counters::btl_messages, "Messages sent for ob1."},
    {"lane_messages", &Counters::lane_messages, "MPI messages sent by the node-local lane."},
    {"box_sends", &Counters::box_sends, "Pieces sent through a fast box."},
    {"list_sends", &Counters::list_sends, "Pieces sent through another rank's fragment list."},
    {"self_sends", &Counters::self_sends, "Pieces that this rank sent to itself."},
    {"single_copy_bytes", &Counters::single_copy_bytes, "Bytes that this rank had the kernel copy."},
    {"pipelined_bytes", &Counters::pipelined_bytes, "Bytes of large messages sent through shared memory."},
    {"streamed_bytes", &Counters::streamed_bytes, "The pipelined bytes written with streaming stores."},
    {"pool_exhaustions", &Counters::pool_exhaustions, "Times that no fragment was free after taking acks."},
    {"ack_drains", &Counters::ack_drains, "Times that fragments were taken back from the ack list."},
    {"deferred_controls", &Counters::deferred_controls, "Control messages that had to wait for room."},
    {"naps", &Counters::naps, "Times that a waiting thread slept."},
    {"ceiling_raises", &Counters::ceiling_raises, "Times that the ceiling on unexpected data gave way."},
    {"shared_collectives", &Counters::shared_collectives, "Collectives done in shared memory."},
    {"message_collectives", &Counters::message_collectives, "Blocking collectives done over messages."},
    {"guest_links", &Counters::guest_links, "Segments opened to other jobs."},
    {"peak_fragments", &Counters::peak_fragments, "Most fragments in use at once.", CounterClass::peak},
    {"segment_bytes", &Counters::segment_bytes, "Bytes of shared memory mapped, for all ranks of the node.",
     CounterClass::size},
};

}  // namespace

void declare_counters(const mca_base_component_t& component) {
  for (const Entry& entry : kEntries) {
    declare_counter(component, entry.name, entry.help, entry.counter_class, counters.*entry.value);
  }
}

void print_report() {
  std::string text = "rank " + std::to_string(opal_proc_local_get()->proc_name.vpid) + ":";
  for (const Entry& entry : kEntries) {
    text += std::string(" ") + entry.name + "=" + std::to_string(counters.*entry.value);
  }
  say(text);
}

}  // namespace sm_ll::mca
