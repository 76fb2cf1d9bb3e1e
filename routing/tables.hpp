#pragma once

#include <span>
#include <vector>

#include "routing/fabric.hpp"

namespace sm_ll::routing {

// Every switch's way out for one LID.
using Column = std::span<PortNumber>;
using ConstColumn = std::span<const PortNumber>;

// All forwarding tables in one allocation, sized by the highest LID. They are stored by LID, not by
// switch, because routing and auditing both follow one destination through the fabric.
class Tables {
 public:
  explicit Tables(const Fabric& fabric)
      : switch_count_(fabric.switch_count()), ports_(switch_count_ * (fabric.top_lid() + 1), kNoPort) {}

  Column operator[](Lid lid) { return {&ports_[lid * switch_count_], switch_count_}; }
  ConstColumn operator[](Lid lid) const { return {&ports_[lid * switch_count_], switch_count_}; }
  bool operator==(const Tables&) const = default;

  std::size_t count_differences(const Tables& other) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < ports_.size(); ++i) count += ports_[i] != other.ports_[i] ? 1U : 0U;
    return count;
  }

 private:
  std::size_t switch_count_;
  std::vector<PortNumber> ports_;
};

}  // namespace sm_ll::routing
