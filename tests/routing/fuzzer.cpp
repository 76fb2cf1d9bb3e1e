#include "tests/routing/any_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sm_ll::routing::testing::check_any_input({data, data + size});
  return 0;
}
