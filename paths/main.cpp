// sm_ll-paths: the daemon, and the operator's view of it.
#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "paths/client.hpp"
#include "paths/protocol.hpp"
#include "paths/serve.hpp"
#include "paths/status.hpp"
#include "paths/table.hpp"
#include "paths/text.hpp"

namespace sm_ll::paths {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kExitNoPath = 1;
constexpr int kExitUsage = 2;
constexpr int kExitFailure = 3;

struct Options {
  std::string directory = kDefaultDirectory;
  std::string destination;
  std::string source;
  std::string pkey = "0xffff";
  bool wait = false;
  bool all = false;
  bool refresh = false;
  bool json = false;
};

std::string pkey_text(unsigned pkey) {
  std::array<char, 8> text{};
  std::snprintf(text.data(), text.size(), "0x%04x", pkey);
  return text.data();
}

Json fields(const PathRecord& record) {
  Json out;
  out["dlid"] = record.dlid();
  out["sl"] = record.sl();
  out["mtu"] = record.mtu_bytes();
  out["rate"] = record.rate_code();
  out["slid"] = record.slid();
  out["pkey"] = pkey_text(record.pkey());
  out["lifetime"] = record.lifetime_code();
  out["preference"] = record.preference;
  out["reversible"] = record.reversible() ? 1 : 0;
  out["qos_class"] = record.qos_class();
  out["traffic_class"] = record.traffic_class;
  out["flow_label"] = record.flow_label();
  out["hop_limit"] = record.hop_limit();
  out["dgid"] = to_text(record.destination);
  out["sgid"] = to_text(record.source);
  return out;
}

Json fields(const PortStatus& port) {
  Json out;
  out["port"] = port.name.data();
  out["gid"] = to_text(port.gid);
  out["lid"] = port.lid;
  out["lmc"] = port.lmc;
  out["sm_lid"] = port.sm_lid;
  out["active"] = port.active;
  out["subscribed"] = port.subscribed;
  out["pending"] = port.pending;
  const Counters& count = port.counters;
  out["requests"] = count.requests;
  out["failure_reports"] = count.failure_reports;
  out["unanswered"] = count.unanswered;
  out["path_queries"] = count.path_queries;
  out["table_queries"] = count.table_queries;
  out["subscriptions"] = count.subscriptions;
  out["sm_checks"] = count.sm_checks;
  out["traps"] = count.traps;
  out["full_refreshes"] = count.full_refreshes;
  out["busy_replies"] = count.busy_replies;
  out["timeouts"] = count.timeouts;
  out["stale_replies"] = count.stale_replies;
  return out;
}

// An object is one line of name=value; its arrays follow, a line for each element.
void print_text(const Json& value) {
  const char* separator = "";
  for (const auto& [name, field] : value.items()) {
    if (field.is_structured()) continue;
    std::cout << std::exchange(separator, " ") << name << '='
              << (field.is_string() ? field.get<std::string>() : field.dump());
  }
  if (*separator != '\0') std::cout << '\n';
  for (const Json& field : value) {
    if (field.is_structured()) print_text(field);
  }
}

void print(const Json& value, const Options& options) {
  if (options.json) {
    std::cout << value.dump() << '\n';
  } else {
    print_text(value);
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
}

template <class Item>
Json array_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(fields(item));
  return array;
}

// A bare GUID lies in the port's own subnet.
Gid seen_from(const PortStatus& port, Gid gid) {
  if (gid.prefix == 0) gid.prefix = port.gid.prefix;
  return gid;
}

std::vector<PortStatus> ports_to_try(const Options& options) {
  const std::optional<Gid> source =
      options.source.empty() ? std::nullopt : std::optional(parse_gid(options.source));
  std::vector<PortStatus> ports = ask_status(options.directory);
  if (ports.empty()) throw std::runtime_error("the daemon has no port to serve; its log says why");
  std::erase_if(ports,
                [&](const PortStatus& port) { return source && seen_from(port, *source) != port.gid; });
  if (ports.empty()) throw std::invalid_argument(options.source + " is not a port of this host");
  std::erase_if(ports, [](const PortStatus& port) { return !port.active; });
  if (ports.empty())
    throw std::runtime_error("the local port is not active: check its link and the subnet manager");
  return ports;
}

int get(const Options& options) {
  const Gid destination = parse_gid(options.destination);
  const std::uint16_t pkey = parse_pkey(options.pkey);
  Client client(options.directory);
  bool unanswered = false;
  bool in_subnet = false;
  for (const PortStatus& port : ports_to_try(options)) {
    const PathKey key{port.gid, seen_from(port, destination), pkey};
    if (key.destination.prefix != port.gid.prefix) continue;
    in_subnet = true;
    if (options.refresh) client.report_failure(key);
    const Lookup result = client.wait(key, kAnswerLimit + kSilenceLimit);
    if (result.outcome == Outcome::kHit) {
      print(options.all ? array_of(client.cached_paths(key)) : fields(result.record), options);
      return 0;
    }
    unanswered |= result.outcome != Outcome::kNoPath;
  }
  if (unanswered) {
    throw std::runtime_error(
        "no answer for " + to_text(destination) +
        ": the subnet administrator is silent, busy or refuses, or this user's allowance of"
        " queries is spent. See `sm_ll-paths stats`");
  }
  std::cerr << "sm_ll-paths: no path to " << to_text(destination)
            << (in_subnet ? " with P_Key " + pkey_text(pkey) : ": it is outside the local subnet") << '\n';
  return kExitNoPath;
}

// `list` and `stats`.
void show(const Options& options, bool each_record) {
  const std::vector<PortStatus> ports = ask_status(options.directory);
  const std::optional<Table> table = Table::open(options.directory);
  if (!table)
    throw std::runtime_error(options.directory + "/table is missing, dead or not the daemon's alone");
  const std::vector<PathRecord> records = table->sorted_records();
  if (each_record) return print(array_of(records), options);
  Json stats;
  stats["records"] = records.size();
  stats["table_bytes"] = table->bytes();
  stats["ports"] = array_of(ports);
  print(stats, options);
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Caches InfiniBand path records for the MPI ranks of this node.", "sm_ll-paths");
  app.set_version_flag("--version", SM_LL_VERSION);
  app.require_subcommand(1);
  CLI::App* serve_command = app.add_subcommand("serve", "Run the cache in the foreground");
  CLI::App* get_command = app.add_subcommand("get", "Print the path to one port, fetching it if need be");
  CLI::App* list_command = app.add_subcommand("list", "Print every cached record");
  CLI::App* stats_command = app.add_subcommand("stats", "Print the table's size and each port's counters");
  for (CLI::App* command : {serve_command, get_command, list_command, stats_command}) {
    command->add_option("--dir", options.directory, "The cache's directory")->capture_default_str();
    if (command != serve_command) command->add_flag("--json", options.json, "Print JSON");
  }
  serve_command->add_flag("--wait", options.wait, "Keep running if no port can be opened yet, as at boot");
  get_command->add_option("GID", options.destination, "The destination's GID or port GUID")->required();
  get_command->add_option("--source", options.source,
                          "The local port's GID (default: the first with a path)");
  get_command->add_option("--pkey", options.pkey, "The partition, in hexadecimal")->capture_default_str();
  get_command->add_flag("--all", options.all, "Print every path of the pair");
  get_command->add_flag("--refresh", options.refresh, "Report the path as failed first, as a rank would");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }

  if (options.directory.empty()) throw std::invalid_argument("--dir is empty");
  if (get_command->parsed()) return get(options);
  if (serve_command->parsed()) {
    serve(options.directory, options.wait);
  } else {
    show(options, list_command->parsed());
  }
  return 0;
}

}  // namespace
}  // namespace sm_ll::paths

int main(int argc, char** argv) {
  using namespace sm_ll::paths;
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "sm_ll-paths: " << error.what() << '\n';
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? kExitUsage : kExitFailure;
  }
}
