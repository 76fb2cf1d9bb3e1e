#include "mca/runtime/wording.hpp"

#include <array>
#include <cstdio>

#include "mca/compat/communicator.hpp"

namespace sm_ll::mca {
namespace {

std::string with_decimals(double value, int decimals) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, value);
  return text.data();
}

std::string describe_peer(const ompi_communicator_t& communicator, int peer) {
  if (peer < 0 || peer >= ompi_group_size(communicator.c_remote_group)) return "any rank";
  const opal_process_name_t name = name_in(communicator.c_remote_group, peer);
  std::string text = "rank " + std::to_string(name.vpid);
  if (name.jobid != opal_proc_local_get()->proc_name.jobid) text += " of another job";
  if (name.vpid != static_cast<uint32_t>(peer)) text += " (" + std::to_string(peer) + " in the communicator)";
  return text;
}

}  // namespace

std::string in_bytes(uint64_t bytes) {
  constexpr std::array kUnits{" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  size_t unit = 0;
  auto value = static_cast<double>(bytes);
  for (; bytes >= 1024; bytes /= 1024, ++unit) value /= 1024;
  return with_decimals(value, unit != 0 && value < 10 ? 1 : 0) + kUnits[unit];
}

std::string in_seconds(Clock::duration time) {
  return with_decimals(std::chrono::duration<double>(time).count(), time < 100s ? 2 : 0) + " s";
}

std::string counted(uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string name_of(const ompi_communicator_t& communicator) {
  const char* name = communicator.c_name;
  return name != nullptr && *name != '\0' ? name : "communicator " + std::to_string(context_id(communicator));
}

std::string describe_envelope(const ompi_communicator_t& communicator, int peer, int tag) {
  const std::string its_tag = tag == MPI_ANY_TAG ? "any tag"
                              : tag < 0          ? "within a collective"
                                                 : "tag " + std::to_string(tag);
  return describe_peer(communicator, peer) + ", " + its_tag + ", on " + name_of(communicator);
}

}  // namespace sm_ll::mca
