// Preloaded between OpenSM or a tool and libibumad. While the file `booting` in the working directory holds
// a LID, the port that has it reports LID 0, as one does that has not yet taken its own.
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>

#include <fstream>

extern "C" [[gnu::visibility("default")]] int umad_recv(int portid, void* umad, int* length, int timeout_ms) {
  constexpr std::size_t kLidInPortInfo = 16;
  const auto real = reinterpret_cast<decltype(&umad_recv)>(dlsym(RTLD_NEXT, "umad_recv"));
  const int result = real(portid, umad, length, timeout_ms);
  auto& reply = *static_cast<umad_smp*>(umad_get_mad(umad));
  if (result < 0 || reply.mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE ||
      be16toh(reply.attr_id) != UMAD_SM_ATTR_PORT_INFO) {
    return result;
  }
  std::uint8_t* lid = &reply.data[kLidInPortInfo];
  if (int booting = 0; std::ifstream("booting") >> booting && booting == lid[0] * 256 + lid[1])
    lid[0] = lid[1] = 0;
  return result;
}
