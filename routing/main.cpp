// sm_ll-route: routes a fabric from its ibnetdiscover output, or audits its tables.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <unordered_map>

#include "routing/guid_file.hpp"
#include "routing/layout.hpp"
#include "routing/report.hpp"
#include "routing/router.hpp"
#include "routing/table_file.hpp"
#include "routing/text.hpp"
#include "routing/topology_file.hpp"

namespace sm_ll::routing {
namespace {

constexpr int kAuditFailed = 1;
constexpr int kTrouble = 2;

struct Options {
  std::string topology;
  std::string output;
  std::string roots;
  std::string compute_hosts;
  std::string current;
  std::string audited;
  std::string shift_order;
  bool host_order = false;
  bool json = false;
  bool shift = false;
  std::size_t busiest = 5;
};

template <class Write>
void write_all(std::ostream& stream, std::string_view name, Write write) {
  if (stream) write(stream);
  if (!stream.flush()) fail(kNoLine, "cannot write {}: {}", name, std::strerror(errno));
}

// A running OpenSM may read the file at any moment, so it is replaced whole or not at all.
template <class Write>
void write_output(const std::string& path, Write write) {
  namespace fs = std::filesystem;
  if (path.empty() || path == "-") return write_all(std::cout, "to standard output", write);
  const fs::file_status old = fs::status(path);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    std::ofstream device(path);
    return write_all(device, path, write);
  }
  const fs::path target = fs::weakly_canonical(path);
  const fs::path draft = fmt::format("{}.{}.tmp", target.string(), getpid());
  try {
    std::ofstream stream(draft);
    write_all(stream, path, write);
    if (fs::exists(old)) fs::permissions(draft, old.permissions());
    fs::rename(draft, target);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

Tables load_tables(const std::string& path, const Fabric& fabric) {
  return read_file(path, [&](std::istream& stream) { return read_tables(stream, fabric); });
}

std::vector<const Host*> compute_hosts_in_tree_order(const Fabric& fabric) {
  auto order = hosts_in_tree_order(fabric, rank_switches(fabric));
  std::erase_if(order, [](const Host* host) { return !host->compute; });
  return order;
}

std::vector<const Host*> load_host_order(const std::string& path, const Fabric& fabric) {
  std::unordered_map<Guid, const Host*> unlisted;
  for (const Host& host : fabric.hosts()) unlisted.emplace(host.address.port_guid, &host);
  return read_file(path, [&](std::istream& stream) {
    std::vector<const Host*> order;
    for (const Guid guid : read_guids(stream)) {
      const auto entry = unlisted.extract(guid);
      if (!entry) fail(kNoLine, "{:#018x} is listed twice, or is no host's port GUID", guid);
      order.push_back(entry.mapped());
    }
    return order;
  });
}

int print_audit(const Options& options, const Fabric& fabric) {
  const Tables tables = load_tables(options.audited, fabric);
  Report report{fabric, audit(fabric, tables), std::nullopt, options.busiest};
  if ((options.shift || !options.shift_order.empty()) && report.audit.between_hosts.pairs == 0) {
    report.shift = measure_shifts(fabric, tables,
                                  options.shift_order.empty() ? compute_hosts_in_tree_order(fabric)
                                                              : load_host_order(options.shift_order, fabric));
  }
  write_output(options.output,
               [&](std::ostream& out) { out << (options.json ? as_json(report) : as_text(report)); });
  return report.audit.passed() ? 0 : kAuditFailed;
}

void print_host_order(const Options& options, const Fabric& fabric) {
  const auto order = compute_hosts_in_tree_order(fabric);
  write_output(options.output, [&](std::ostream& out) {
    for (const Host* host : order)
      out << fmt::format("{:#018x} # {}\n", host->address.port_guid, printable(host->name));
  });
}

void print_tables(const Options& options, const Fabric& fabric) {
  const Router router(fabric);
  std::optional<Tables> current;
  if (!options.current.empty()) current = load_tables(options.current, fabric);
  const Tables tables = current ? router.reroute(*current) : router.route();
  require_flawless(fabric, tables);
  write_output(options.output, [&](std::ostream& out) { write_tables(out, fabric, tables); });
  if (current) std::cerr << "sm_ll-route: " << tables.count_differences(*current) << " entries changed\n";
}

int run(const Options& options) {
  std::error_code absent;
  for (const auto& input :
       {options.topology, options.roots, options.compute_hosts, options.audited, options.shift_order}) {
    if (std::filesystem::equivalent(input, options.output, absent))
      fail(kNoLine, "the output would replace {}", input);
  }
  Fabric fabric = read_file(options.topology, read_topology);
  for (const std::string& warning : fabric.warnings()) std::cerr << "sm_ll-route: " << warning << '\n';
  apply_guid_files(fabric, options.roots, options.compute_hosts);
  if (!options.audited.empty()) return print_audit(options, fabric);
  if (options.host_order) {
    print_host_order(options, fabric);
  } else {
    print_tables(options, fabric);
  }
  return 0;
}

void declare(CLI::App& app, Options& options) {
  const auto file = [&](const char* name, std::string& path, const char* help) {
    // An unset shell variable must not turn an audit into a routing run.
    const auto named = [](const std::string& value) { return value.empty() ? "the file name is empty" : ""; };
    return app.add_option(name, path, help)->type_name("FILE")->check(named);
  };
  app.set_version_flag("--version", SM_LL_VERSION);
  file("TOPOLOGY", options.topology, "Output of ibnetdiscover; - is standard input")->required();
  file("-o,--output", options.output, "Write here instead of to standard output");
  file("-a,--root-guid-file,--root_guid_file", options.roots,
       "GUIDs of the top switches (default: found from the leaves)");
  file("-u,--cn-guid-file,--cn_guid_file", options.compute_hosts,
       "GUIDs of the compute hosts (default: all hosts)");
  auto* from =
      file("--from", options.current, "Keep what can be kept of these tables (default: full rebalance)");
  auto* audit = file("--audit", options.audited, "Audit these tables instead of routing")->excludes(from);
  app.add_flag("--host-order", options.host_order, "List the compute hosts in the best order for ranks")
      ->excludes(from)
      ->excludes(audit);
  app.add_flag("--json", options.json, "Print the audit as JSON")->needs(audit);
  app.add_option("--busiest", options.busiest, "How many of the busiest links to list")
      ->check(CLI::Range(0U, ~0U).description(""))
      ->capture_default_str()
      ->needs(audit);
  app.add_flag("--shift", options.shift, "Also measure congestion under shift traffic")->needs(audit);
  file("--shift-order", options.shift_order, "The same, with the hosts in this order of port GUIDs")
      ->needs(audit);
}

}  // namespace
}  // namespace sm_ll::routing

int main(int argc, char** argv) {
  using namespace sm_ll::routing;
  CLI::App app("Prints fat-tree forwarding tables for `opensm -R file -U FILE`, or audits any tables.",
               "sm_ll-route");
  Options options;
  try {
    declare(app, options);
    app.parse(argc, argv);
    return run(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kTrouble;
  } catch (const std::exception& error) {
    std::cerr << "sm_ll-route: " << error.what() << '\n';
    return kTrouble;
  }
}
