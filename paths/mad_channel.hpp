// Sends and receives the MADs of one local port through libibumad.
#pragma once

#include <infiniband/umad.h>

#include <mutex>
#include <thread>
#include <vector>

#include "paths/mad.hpp"

namespace sm_ll::paths {

struct PortName {
  std::string device;
  int number = 0;

  std::string text() const { return device + ":" + std::to_string(number); }
  std::strong_ordering operator<=>(const PortName&) const = default;
};

struct Packet {
  ib_mad_addr_t peer{};
  bool undelivered = false;  // one of ours, handed back after its time limit
  std::vector<std::uint8_t> mad;
};

// A thread receives, because a simulator's libibumad descriptors cannot be polled together with real ones.
class MadChannel {
 public:
  explicit MadChannel(const PortName& name);
  ~MadChannel();
  MadChannel(const MadChannel&) = delete;
  MadChannel& operator=(const MadChannel&) = delete;

  // Takes the class's replies and, for the SA's class, its Reports. Gives the agent to send with.
  int register_class(int management_class);
  void start_receiving();

  // With a time limit, a reply is expected.
  template <class Mad>
  void send(int agent, const ib_mad_addr_t& peer, const Mad& mad, Duration limit = {}) {
    send_bytes(agent, peer, Bytes(reinterpret_cast<const std::uint8_t*>(&mad), sizeof mad), limit);
  }

  // Readable when take() has something. take() throws if the device is gone.
  int descriptor() const { return ready_.get(); }
  std::vector<Packet> take();

 private:
  void send_bytes(int agent, const ib_mad_addr_t& peer, Bytes mad, Duration limit) const;
  void receive(const std::stop_token& stop);

  std::string name_;
  FileDescriptor ready_;
  int port_;
  std::mutex mutex_;  // guards the next two
  std::vector<Packet> received_;
  int error_ = 0;
  std::jthread receiver_;
};

}  // namespace sm_ll::paths
