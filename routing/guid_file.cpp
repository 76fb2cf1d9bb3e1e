#include "routing/guid_file.hpp"

#include "routing/text.hpp"

namespace sm_ll::routing {

constexpr std::uint64_t kMaxGuidFileMib = 16;

std::vector<Guid> read_guids(std::istream& stream) {
  constexpr std::size_t kGuidDigits = 16;
  std::vector<Guid> guids;
  Lines lines(stream, kMaxGuidFileMib);
  while (auto line = lines.next()) {
    const std::string_view word = line->rest().substr(0, line->rest().find_first_of(" \t\r#\xC2"));
    // OpenSM reads plain digits as a decimal number. Sixteen of them are a GUID that lost its 0x.
    const bool decimal =
        word.size() != kGuidDigits && word.find_first_not_of("0123456789") == std::string_view::npos;
    Scanner digits(word);
    const auto guid = decimal ? digits.decimal() : digits.hex();
    if (!guid || !digits.at_end()) lines.reject("a GUID such as 0x0002c90300a1b2c3");
    guids.push_back(*guid);
  }
  return guids;
}

void apply_guid_files(Fabric& fabric, const std::string& root_path, const std::string& compute_path) {
  if (!root_path.empty()) {
    read_file(root_path, [&](std::istream& stream) { fabric.set_roots(read_guids(stream)); });
  }
  if (!compute_path.empty()) {
    read_file(compute_path, [&](std::istream& stream) { fabric.set_compute_hosts(read_guids(stream)); });
  }
}

}  // namespace sm_ll::routing
