// The host's InfiniBand ports, which come, fail and return one by one.
#pragma once

#include <map>

#include "paths/listener.hpp"
#include "paths/local_port.hpp"

namespace sm_ll::paths {

class PortSet {
 public:
  PortSet(TableWriter& writer, Listener& listener) : writer_(writer), listener_(listener) {}

  // Opens the ports that are not yet served, at most once in a few seconds. No timer calls this, so that
  // an idle node stays quiet.
  void open_new_ports(Time now);

  // Drops a port that fails. Says when to call again.
  Time advance(Time now);

  bool empty() const { return ports_.empty(); }
  PortCache* cache_of(const Gid& source);
  std::vector<PortStatus> statuses() const;

 private:
  void complain(const std::string& port, const std::string& cause);

  TableWriter& writer_;
  Listener& listener_;
  std::map<PortName, LocalPort> ports_;
  std::map<std::string, std::string> complaints_;  // the last one logged for each port
  Time next_search_;
};

}  // namespace sm_ll::paths
