// What sm_ll-info has found out about one topic.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

namespace sm_ll::info {

enum class Status : uint8_t {
  ok,
  note,     // Nothing is wrong with a job on this host alone.
  warning,  // A job runs, but may be slower than it could be.
  problem,  // A job would fail, or would run without sm_ll.
};

struct Finding {
  std::string topic;
  Status status = Status::ok;
  std::string text;
  std::string remedy;
  std::map<std::string, std::variant<std::string, uint64_t>> facts;  // For scripts.
};

}  // namespace sm_ll::info
