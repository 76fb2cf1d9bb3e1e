// Preloaded into ranks on the guests, to stand in for hardware and for its faults. Variables steer it:
//   PRELOAD_GID, PRELOAD_PKEYS  Soft-RoCE shows as an InfiniBand port with this GID and this P_Key table. The
//                               guest must have the GID as an IPv6 address, over which the connections then
//                               run.
//   PRELOAD_DEAD_LID            a route to this LID leads nowhere
//   PRELOAD_BUSY_SECONDS        the first rdma_accept takes this long
//   PRELOAD_SHOW_PINS           each registration prints its kind
//   PRELOAD_FAULTS              words, each for a fault that happens once:
//     reject       a request is rejected without a word from the rank, as the kernel does a stale one
//     unreachable  a rejected call ends as if the callee's backlog had been full throughout
//     lose         a call is never heard of again
//     withdrawn    an acceptance comes too late
//     ibv_alloc_pd, ibv_create_comp_channel, rdma_listen    that call is refused
// With forbid_throw.c, it also ends a rank at its first C++ exception.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <infiniband/ib.h>
#include <infiniband/sa.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

unsigned long number(const char* name) { return std::strtoul(variable(name).c_str(), nullptr, 0); }

bool is_infiniband() { return !variable("PRELOAD_GID").empty(); }

std::vector<uint16_t> pkeys() {
  std::vector<uint16_t> table;
  std::istringstream words(variable("PRELOAD_PKEYS"));
  for (uint16_t pkey = 0; words >> std::hex >> pkey;) table.push_back(pkey);
  return table;
}

bool strikes(const std::string& fault) {
  static std::set<std::string> spent;
  if (!variable("PRELOAD_FAULTS").contains(fault) || !spent.insert(fault).second) return false;
  std::fprintf(stderr, "preload: fault %s\n", fault.c_str());
  return true;
}

bool refuses(const char* call) {
  if (!strikes(call)) return false;
  errno = EPERM;
  return true;
}

decltype(verbs_context::query_port) real_query_port = nullptr;

int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attributes, size_t bytes) {
  const int status = real_query_port(context, port, attributes, bytes);
  attributes->link_layer = IBV_LINK_LAYER_INFINIBAND;
  attributes->pkey_tbl_len = static_cast<uint16_t>(pkeys().size());
  return status;
}

uint16_t last_pkey = 0xffff;
bool asked_the_kernel = false;

// The IPv6 address that stands for an AF_IB one. Any other is passed on as it is.
class Translated {
 public:
  explicit Translated(sockaddr* given) : result_(given) {
    if (given == nullptr || given->sa_family != AF_IB) return;
    const auto& native = *reinterpret_cast<sockaddr_ib*>(given);
    if (ib_addr_any(&native.sib_addr)) return;  // librdmacm tries whether the kernel knows AF_IB.
    const uint64_t service = be64toh(native.sib_sid & native.sib_sid_mask);
    if ((service & RDMA_IB_IP_PS_MASK) != RDMA_IB_IP_PS_TCP) std::abort();  // The kernel would refuse it.
    last_pkey = be16toh(native.sib_pkey);
    address_.sin6_port = htobe16(static_cast<uint16_t>(service));
    std::memcpy(&address_.sin6_addr, &native.sib_addr, sizeof address_.sin6_addr);
    result_ = reinterpret_cast<sockaddr*>(&address_);
  }

  sockaddr* get() const { return result_; }

 private:
  sockaddr_in6 address_{AF_INET6};
  sockaddr* result_;
};

}  // namespace

EXPORT ibv_context** rdma_get_devices(int* count) {
  ibv_context** contexts = REAL(rdma_get_devices)(count);
  if (is_infiniband() && real_query_port == nullptr) {
    real_query_port = std::exchange(verbs_get_ctx(contexts[0])->query_port, query_port);
  }
  return contexts;
}

EXPORT int ibv_query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
  if (!is_infiniband()) return REAL(ibv_query_gid)(context, port, index, gid);
  return index == 0 && inet_pton(AF_INET6, variable("PRELOAD_GID").c_str(), gid) == 1 ? 0 : -1;
}

EXPORT int ibv_query_pkey(ibv_context* context, uint8_t port, int index, __be16* pkey) {
  if (!is_infiniband()) return REAL(ibv_query_pkey)(context, port, index, pkey);
  *pkey = htobe16(pkeys().at(static_cast<size_t>(index)));
  return 0;
}

EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t bytes, uint64_t address,
                                unsigned access) {
  if (number("PRELOAD_SHOW_PINS") != 0) {
    std::fprintf(stderr, "preload: pins %s %s\n",
                 (access & IBV_ACCESS_REMOTE_WRITE) != 0 ? "window" : "local",
                 (access & IBV_ACCESS_RELAXED_ORDERING) != 0 ? "relaxed" : "strict");
  }
  return REAL(ibv_reg_mr_iova2)(domain, start, bytes, address, access);
}

EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return refuses("ibv_alloc_pd") ? nullptr : REAL(ibv_alloc_pd)(context);
}

EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return refuses("ibv_create_comp_channel") ? nullptr : REAL(ibv_create_comp_channel)(context);
}

EXPORT int rdma_listen(rdma_cm_id* id, int backlog) {
  return refuses("rdma_listen") ? -1 : REAL(rdma_listen)(id, backlog);
}

EXPORT int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  return REAL(rdma_bind_addr)(id, Translated(address).get());
}

EXPORT int rdma_resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int milliseconds) {
  asked_the_kernel = false;
  return REAL(rdma_resolve_addr)(id, Translated(source).get(), Translated(destination).get(), milliseconds);
}

// The route that comes back is in the default partition, as one from ibacm may be.
EXPORT int rdma_resolve_route(rdma_cm_id* id, int milliseconds) {
  asked_the_kernel = true;
  std::fprintf(stderr, "preload: rdma_cm is asked for a route\n");
  return REAL(rdma_resolve_route)(id, milliseconds);
}

EXPORT int rdma_set_option(rdma_cm_id* id, int level, int name, void* value, size_t bytes) {
  if (level != RDMA_OPTION_IB) return REAL(rdma_set_option)(id, level, name, value, bytes);
  ibv_path_data route = *static_cast<ibv_path_data*>(value);
  const unsigned lid = be16toh(route.path.dlid);
  std::fprintf(stderr, "preload: route dlid=%u pkey=%#x sl=%u\n", lid, be16toh(route.path.pkey),
               be16toh(route.path.qosclass_sl) & 0xfU);
  if (lid != 0 && lid == number("PRELOAD_DEAD_LID")) route.path.dgid.raw[15] ^= 0x80U;
  route.path.pkey = 0xffff;  // all that Soft-RoCE has
  return REAL(rdma_set_option)(id, level, name, &route, sizeof route);
}

EXPORT int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  return strikes("lose") ? 0 : REAL(rdma_connect)(id, parameters);
}

EXPORT int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  static bool first = true;
  if (std::exchange(first, false)) sleep(static_cast<unsigned>(number("PRELOAD_BUSY_SECONDS")));
  if (!strikes("withdrawn")) return REAL(rdma_accept)(id, parameters);
  errno = EINVAL;
  return -1;
}

EXPORT int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** result) {
  if (REAL(rdma_get_cm_event)(channel, result) != 0) return -1;
  rdma_cm_event& event = **result;
  const auto turn_into = [&](rdma_cm_event_type type, int error) {
    event.event = type;
    event.status = -error;
  };
  if (event.event == RDMA_CM_EVENT_ROUTE_RESOLVED && asked_the_kernel && (last_pkey & 0x8000U) == 0) {
    turn_into(RDMA_CM_EVENT_ROUTE_ERROR, EINVAL);  // Two limited members have no path.
  } else if (event.event == RDMA_CM_EVENT_REJECTED && strikes("unreachable")) {
    turn_into(RDMA_CM_EVENT_UNREACHABLE, ETIMEDOUT);
  } else if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST && strikes("reject")) {
    rdma_cm_id* id = event.id;
    rdma_ack_cm_event(&event);
    rdma_destroy_id(id);
    errno = EAGAIN;
    return -1;
  }
  return 0;
}
