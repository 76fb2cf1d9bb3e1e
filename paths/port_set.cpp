#include "paths/port_set.hpp"

#include "paths/log.hpp"

namespace sm_ll::paths {

void PortSet::open_new_ports(Time now) {
  constexpr std::chrono::seconds kSearchPeriod{5};
  if (now < next_search_) return;
  next_search_ = now + kSearchPeriod;
  const auto answer = [this](const Requester& who, const Message& message) {
    listener_.answer(who, message);
  };
  for (const PortName& name : infiniband_ports()) {
    try {
      const auto [port, is_new] = ports_.try_emplace(name, name, writer_, answer);
      if (!is_new) continue;
      for (const int descriptor : port->second.descriptors()) listener_.watch(descriptor);
      complaints_.erase(name.text());
      log_line("serving " + name.text() + " in " + listener_.directory());
    } catch (const std::runtime_error& error) {
      complain(name.text(), error.what());
    }
  }
}

Time PortSet::advance(Time now) {
  Time next = kNever;
  for (auto port = ports_.begin(); port != ports_.end();) {
    try {
      next = std::min(next, port->second.advance(now));
      ++port;
    } catch (const std::runtime_error& error) {
      complain(port->first.text(), error.what());
      port->second.cache().on_port_state({}, now);  // withdraws its records, and answers those who wait
      port = ports_.erase(port);
    }
  }
  return next;
}

PortCache* PortSet::cache_of(const Gid& source) {
  for (auto& [name, port] : ports_) {
    if (port.cache().port().gid == source) return &port.cache();
  }
  return nullptr;
}

std::vector<PortStatus> PortSet::statuses() const {
  std::vector<PortStatus> all;
  all.reserve(ports_.size());
  for (const auto& [name, port] : ports_) all.push_back(port.status());
  return all;
}

void PortSet::complain(const std::string& port, const std::string& cause) {
  if (std::exchange(complaints_[port], cause) != cause) log_line("leaving " + port + " to rdma_cm: " + cause);
}

}  // namespace sm_ll::paths
