// Preloaded between the daemon and libibumad. Files in $SA_TAP_DIR steer it:
//   sent     gets a line for each packet to the SA: method, attribute and, for a path, its destination
//   table    if present, its records replace a cut table reply, handed over as the kernel does after RMPP
//   busy     if present, the SA's replies say so
//   silent   if present, they are lost
//   events   if present, a FIFO: the port has a verbs device, and each byte is one of its events
//   grh      if present, that device's port requires a GRH, and packets to the SA without its GID are lost
//   devices  if present, it names the host's devices. All but ibsim0 have a port that cannot be opened
//   patient  if present, the daemon's clock stands still while the SA owes a reply, so no query is repeated
//   skip     if present, its length is a number of seconds by which that clock is ahead
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/umad_sa.h>
#include <infiniband/verbs.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

constexpr std::size_t kHeaderBytes = offsetof(umad_sa_packet, data);

std::string path_of(const char* name) { return std::string(std::getenv("SA_TAP_DIR")) + "/" + name; }
bool present(const char* name) { return access(path_of(name).c_str(), F_OK) == 0; }

std::uint32_t id_of(const umad_hdr& header) { return static_cast<std::uint32_t>(be64toh(header.tid)); }

// It runs only while the daemon sleeps, so a busy machine cannot make the daemon miss a deadline.
class DaemonClock {
 public:
  void on_query(std::uint32_t id) {
    const std::scoped_lock lock(mutex_);
    if (present("patient")) owed_.insert(id);
  }
  void on_reply(std::uint32_t id) {
    const std::scoped_lock lock(mutex_);
    owed_.erase(id);
  }
  bool stands_still() {
    const std::scoped_lock lock(mutex_);
    return !owed_.empty();
  }
  void add(std::chrono::nanoseconds time) { slept_ += time; }
  std::chrono::nanoseconds now() const {
    struct stat skip{};
    return slept_ + std::chrono::seconds(stat(path_of("skip").c_str(), &skip) == 0 ? skip.st_size : 0);
  }

 private:
  std::mutex mutex_;  // guards owed_, which the receiving thread changes
  std::set<std::uint32_t> owed_;
  std::chrono::nanoseconds slept_ = std::chrono::hours(1);
} daemon_clock;

std::chrono::nanoseconds real_time() {
  timespec time{};
  REAL(clock_gettime)(CLOCK_MONOTONIC, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool has_grh_for_sa(const ib_mad_addr_t& address) {
  in6_addr sa{};
  inet_pton(AF_INET6, "fe80::200:0:0:2", &sa);
  return address.grh_present != 0 && std::memcmp(address.gid, &sa, sizeof sa) == 0;
}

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
    if (std::string(destination.data()) == "::") table_query = id_of(packet->mad_hdr);
    std::FILE* log = std::fopen(path_of("sent").c_str(), "a");
    std::fprintf(log, "%02x %02x %s\n", packet->mad_hdr.method, ntohs(packet->mad_hdr.attr_id),
                 destination.data());
    std::fclose(log);
    if (present("grh") && !has_grh_for_sa(*umad_get_mad_addr(umad))) return 0;
    if (timeout_ms > 0) daemon_clock.on_query(id_of(packet->mad_hdr));
  }
  return REAL(umad_send)(portid, agentid, umad, length, timeout_ms, retries);
}

EXPORT int umad_recv(int portid, void* umad, int* length, int timeout_ms) {
  if (!whole_table.empty()) return deliver_table(umad, length);
  static std::optional<std::uint32_t> last_reply;  // by now the daemon has queued it
  if (last_reply) daemon_clock.on_reply(*std::exchange(last_reply, {}));
  const int room = *length;
  const int result = REAL(umad_recv)(portid, umad, length, timeout_ms);
  umad_hdr& header = static_cast<umad_sa_packet*>(umad_get_mad(umad))->mad_hdr;
  if (result < 0 || header.mgmt_class != UMAD_CLASS_SUBN_ADM || header.method == UMAD_METHOD_REPORT)
    return result;

  last_reply = id_of(header);
  // In this order, no reply slips through while "busy" is renamed to "silent".
  if (present("busy")) {
    header.status = htons(UMAD_STATUS_BUSY);
  } else if (present("silent")) {
    return -(errno = ETIMEDOUT);
  } else if (id_of(header) == table_query && present("table")) {
    reassemble(umad);
    *length = room;
    return deliver_table(umad, length);
  }
  return result;
}

EXPORT int clock_gettime(clockid_t clock, timespec* time) {
  if (clock != CLOCK_MONOTONIC) return REAL(clock_gettime)(clock, time);
  const auto [seconds, nanoseconds] = std::ldiv(daemon_clock.now().count(), 1'000'000'000);
  *time = {seconds, nanoseconds};
  return 0;
}

EXPORT int epoll_wait(int epfd, epoll_event* events, int maxevents, int timeout) {
  const bool still = daemon_clock.stands_still();
  const std::chrono::nanoseconds start = real_time();
  const int count = REAL(epoll_wait)(epfd, events, maxevents, timeout);
  const std::chrono::nanoseconds limit = std::chrono::milliseconds(timeout);
  if (!still) daemon_clock.add(std::min(real_time() - start, limit));
  return count;
}

EXPORT int umad_get_cas_names(char cas[][UMAD_CA_NAME_LEN], int max) {
  std::ifstream names(path_of("devices"));
  if (!names) return REAL(umad_get_cas_names)(cas, max);
  int count = 0;
  while (count < max && names >> cas[count]) ++count;
  return count;
}
EXPORT int umad_get_ca(const char*, umad_ca_t* ca) { return REAL(umad_get_ca)("ibsim0", ca); }
EXPORT int umad_open_port(const char* ca_name, int portnum) {
  return ca_name == std::string("ibsim0") ? REAL(umad_open_port)(ca_name, portnum) : -EIO;
}

#undef ibv_query_port  // the header's inline function calls this one
EXPORT int ibv_query_port(ibv_context*, std::uint8_t, _compat_ibv_port_attr* port_attr) {
  reinterpret_cast<ibv_port_attr*>(port_attr)->flags = present("grh") ? IBV_QPF_GRH_REQUIRED : 0;
  return 0;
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
