// Preloaded between the daemon and libibumad. Files in $SA_TAP_DIR steer it:
//   sent     gets a line for each packet to the SA: method, attribute and, for a path, its destination
//   table    if present, its records replace a cut table reply, handed over as the kernel does after RMPP
//   busy     if present, the SA's replies say so
//   silent   if present, they are lost
//   events   if present, a FIFO: the port has a verbs device, and each byte is one of its events
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/umad_sa.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

constexpr std::size_t kHeaderBytes = offsetof(umad_sa_packet, data);

std::string path_of(const char* name) { return std::string(std::getenv("SA_TAP_DIR")) + "/" + name; }
bool present(const char* name) { return access(path_of(name).c_str(), F_OK) == 0; }

std::atomic<std::uint32_t> table_query;
std::string whole_table;  // the libibumad header and the reply, while they wait for a large enough buffer

void reassemble(const void* umad) {
  whole_table.assign(static_cast<const char*>(umad), umad_size() + kHeaderBytes);
  std::FILE* file = std::fopen(path_of("table").c_str(), "rb");
  for (std::array<char, 64> record{}; std::fread(record.data(), record.size(), 1, file) == 1;) {
    whole_table.append(record.data(), record.size());
  }
  std::fclose(file);
}

int deliver_table(void* umad, int* length) {
  const int room = *length;
  *length = static_cast<int>(whole_table.size() - umad_size());
  if (room < *length) return -(errno = ENOSPC);
  whole_table.copy(static_cast<char*>(umad), whole_table.size());
  whole_table.clear();
  return 0;
}

ibv_device device;
ibv_context context;

}  // namespace

EXPORT int umad_send(int portid, int agentid, void* umad, int length, int timeout_ms, int retries) {
  const auto* packet = static_cast<const umad_sa_packet*>(umad_get_mad(umad));
  if (packet->mad_hdr.mgmt_class == UMAD_CLASS_SUBN_ADM) {
    const bool path = ntohs(packet->mad_hdr.attr_id) == UMAD_SA_ATTR_PATH_REC;
    std::array<char, INET6_ADDRSTRLEN> destination{};
    if (path) inet_ntop(AF_INET6, packet->data + 8, destination.data(), destination.size());
    if (std::string(destination.data()) == "::")
      table_query = static_cast<std::uint32_t>(be64toh(packet->mad_hdr.tid));
    std::FILE* log = std::fopen(path_of("sent").c_str(), "a");
    std::fprintf(log, "%02x %02x %s\n", packet->mad_hdr.method, ntohs(packet->mad_hdr.attr_id),
                 destination.data());
    std::fclose(log);
  }
  return REAL(umad_send)(portid, agentid, umad, length, timeout_ms, retries);
}

EXPORT int umad_recv(int portid, void* umad, int* length, int timeout_ms) {
  if (!whole_table.empty()) return deliver_table(umad, length);
  const int room = *length;
  const int result = REAL(umad_recv)(portid, umad, length, timeout_ms);
  umad_hdr& header = static_cast<umad_sa_packet*>(umad_get_mad(umad))->mad_hdr;
  if (result < 0 || header.mgmt_class != UMAD_CLASS_SUBN_ADM || header.method == UMAD_METHOD_REPORT)
    return result;

  // In this order, no reply slips through while "busy" is renamed to "silent".
  if (present("busy")) {
    header.status = htons(UMAD_STATUS_BUSY);
  } else if (present("silent")) {
    return -(errno = ETIMEDOUT);
  } else if (static_cast<std::uint32_t>(be64toh(header.tid)) == table_query && present("table")) {
    reassemble(umad);
    *length = room;
    return deliver_table(umad, length);
  }
  return result;
}

EXPORT ibv_device** ibv_get_device_list(int* num_devices) {
  static std::array<ibv_device*, 2> list{&device, nullptr};
  *num_devices = present("events") ? 1 : 0;
  return list.data();
}
EXPORT void ibv_free_device_list(ibv_device**) {}
EXPORT const char* ibv_get_device_name(ibv_device*) { return "ibsim0"; }
EXPORT int ibv_close_device(ibv_context*) { return 0; }
EXPORT void ibv_ack_async_event(ibv_async_event*) {}

EXPORT ibv_context* ibv_open_device(ibv_device*) {
  context.async_fd = open(path_of("events").c_str(), O_RDWR);
  return &context;
}

EXPORT int ibv_get_async_event(ibv_context*, ibv_async_event* event) {
  std::uint8_t type = 0;
  if (read(context.async_fd, &type, 1) != 1) return -1;
  event->event_type = static_cast<ibv_event_type>(type);
  event->element.port_num = 1;
  return 0;
}
