#include "paths/mad_channel.hpp"

#include <sys/eventfd.h>

namespace sm_ll::paths {
namespace {

// libibumad returns negated errno values.
int umad_checked(int result, const std::string& what) {
  if (result < 0) throw std::system_error(-result, std::generic_category(), what);
  return result;
}

}  // namespace

MadChannel::MadChannel(const PortName& name)
    : name_(name.text()),
      ready_(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd")),
      port_(umad_checked(umad_open_port(name.device.c_str(), name.number),
                         "cannot open " + name_ + " (it takes the ib_umad module and, as a rule, root)")) {}

MadChannel::~MadChannel() {
  receiver_ = {};  // stops and joins it
  umad_close_port(port_);
}

void MadChannel::start_receiving() {
  receiver_ = std::jthread([this](const std::stop_token& stop) { receive(stop); });
}

int MadChannel::register_class(int management_class) {
  if (management_class != UMAD_CLASS_SUBN_ADM) {
    return umad_checked(umad_register(port_, management_class, 1, 0, nullptr),
                        "cannot read the state of " + name_ + ", by verbs or by management datagram");
  }
  std::array<long, 16 / sizeof(long)> methods{1L << UMAD_METHOD_REPORT};
  return umad_checked(
      umad_register(port_, management_class, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, methods.data()),
      "cannot receive the SA's reports on " + name_ + " (only one program on a port can)");
}

void MadChannel::send_bytes(int agent, const ib_mad_addr_t& peer, Bytes mad, Duration limit) const {
  std::vector<std::uint8_t> buffer(umad_size() + mad.size());
  *umad_get_mad_addr(buffer.data()) = peer;
  std::memcpy(umad_get_mad(buffer.data()), mad.data(), mad.size());
  // No retries here: the caller decides, with back-off. A failure shows as silence.
  umad_send(port_, agent, buffer.data(), static_cast<int>(mad.size()),
            static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count()), 0);
}

void MadChannel::receive(const std::stop_token& stop) {
  constexpr int kWaitMs = 500;
  constexpr int kMadBytes = 256;
  constexpr int kMaxErrors = 100;            // in a row: the device is gone
  constexpr std::size_t kMaxQueued = 16384;  // the SA repeats a Report that is dropped
  int length = kMadBytes;
  for (int errors = 0; !stop.stop_requested() && errors < kMaxErrors;) {
    std::vector<std::uint8_t> buffer(umad_size() + static_cast<std::size_t>(length));
    const int room = length;
    const int result = umad_recv(port_, buffer.data(), &length, kWaitMs);
    // A reassembled table stays queued, and `length` says how much room it needs.
    if (result == -ENOSPC && length > room) continue;
    const int received = std::clamp(std::exchange(length, kMadBytes), 0, room);
    errors = result >= 0 || result == -ETIMEDOUT ? 0 : errors + 1;
    if (result < 0 && errors < kMaxErrors) continue;

    const std::scoped_lock lock(mutex_);
    const auto* mad = static_cast<const std::uint8_t*>(umad_get_mad(buffer.data()));
    if (result < 0) {
      error_ = result;
    } else if (received_.size() < kMaxQueued) {
      received_.push_back(
          {*umad_get_mad_addr(buffer.data()), umad_status(buffer.data()) != 0, {mad, mad + received}});
    }
    eventfd_write(ready_.get(), 1);
  }
}

std::vector<Packet> MadChannel::take() {
  eventfd_t count = 0;
  eventfd_read(ready_.get(), &count);
  const std::scoped_lock lock(mutex_);
  if (error_ != 0) umad_checked(error_, "cannot receive on " + name_);
  return std::exchange(received_, {});
}

}  // namespace sm_ll::paths
