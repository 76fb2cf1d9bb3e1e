#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "routing/node_records.hpp"
#include "tests/routing/any_input.hpp"

namespace sm_ll::routing::testing {
namespace {

std::string sample(const std::string& name) {
  return read_file(SAMPLES "/" + name,
                   [](std::istream& stream) { return (std::ostringstream() << stream.rdbuf()).str(); });
}

std::string replaced(std::string text, std::string_view from, std::string_view to, bool all = true) {
  std::size_t at = text.find(from);
  EXPECT_NE(at, std::string::npos) << from;
  for (; at != std::string::npos; at = all ? text.find(from, at + to.size()) : std::string::npos) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string upper_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(c));
  return text;
}

Fabric topology(const std::string& text) {
  std::istringstream stream(text);
  return read_topology(stream);
}

Tables tables(const std::string& text) {
  std::istringstream stream(text);
  return read_tables(stream, sample_fabric());
}

std::vector<Guid> guids(const std::string& text) {
  std::istringstream stream(text);
  return read_guids(stream);
}

template <class Parse>
void expect_refusal(Parse parse, const std::string& text, std::string_view reason) {
  try {
    parse(text);
    ADD_FAILURE() << "accepted, but expected: " << reason;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(reason), std::string::npos) << error.what();
  }
}

// Changes that any of the files may have been through.
std::vector<std::string> resaved(const std::string& text) {
  return {replaced(text, "\n", "\r\n"),
          "\xEF\xBB\xBF" + text,
          upper_case(text),
          replaced(text, " ", "\xC2\xA0"),
          replaced(text, "\n", " \n\n# note\n  "),
          text.substr(0, text.find_last_not_of('\n') + 1),
          "ibwarn: [12] mad_rpc: timeout\n" + text,
          text.substr(0, text.size() / 2) + "ibwarn: [12] mad_rpc: timeout\n" + text.substr(text.size() / 2),
          "src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1,7 Attr 0x11:0) bad status 110\n" + text,
          text + "ibroute: iberror: failed: dump tables: not a switch\n"};
}

TEST(Topology, ReadsWhatIbnetdiscoverPrints) {
  const Fabric& fabric = sample_fabric();
  EXPECT_EQ(fabric.switch_count(), 6);
  EXPECT_EQ(fabric.hosts().size(), 9);
  EXPECT_EQ(fabric.neighbours(5).size(), 4);
  const Host& second_port = fabric.hosts().back();
  EXPECT_EQ(second_port.name, "H0-0-0");
  EXPECT_EQ(second_port.guid, fabric.hosts().front().guid);
  EXPECT_EQ(second_port.address.lmc, 1);
  EXPECT_EQ(fabric.owner(second_port.address.lid + 1), &second_port);
}

TEST(Topology, UntidyFilesGiveTheSameTables) {
  const std::string clean = sample("topology.txt");
  auto files = resaved(clean);
  files.insert(files.end(),
               {replaced(clean, "4xSDR", "8xZDR s=9 w=2 v=4"), replaced(clean, "\t", "  "),
                replaced(clean, "base port 0", "enhanced port 0"), replaced(clean, "Ca\t", "Rt\t"),
                replaced(clean, "[3]", "[3][ext 12]"),
                replaced(clean, "\nvendid",
                         "\nChassis 1 (guid 0x8f1)\nHostname: a\n\n# Spine Nodes\nNon-Chassis Nodes\nvendid"),
                replaced(clean, "\"L0-1\"", "\"a \"b\" lid 9 # [1] \" base port 0 lid 7 lmc 0 \xFF\""),
                replaced(clean, "\"H0-1-0\"", "\"\"")});
  for (const std::string& file : files) {
    EXPECT_TRUE(Router(topology(file)).route() == Router(sample_fabric()).route()) << file;
  }
}

TEST(Topology, AToolsErrorIsPassedOn) {
  EXPECT_TRUE(sample_fabric().warnings().empty());
  const Fabric fabric = topology("\n../libibnetdisc/query_smp.c:197; bad status\n" + sample("topology.txt"));
  ASSERT_EQ(fabric.warnings().size(), 1);
  EXPECT_TRUE(fabric.warnings()[0].starts_with("line 2: ibnetdiscover met an error"));
}

TEST(Topology, AHostWithNoLidIsLeftOutByName) {
  for (const std::string lid : {"lid 0 ", "lid 65535 "}) {
    const Fabric fabric = topology(replaced(sample("topology.txt"), "lid 22 ", lid));
    EXPECT_EQ(fabric.hosts().size(), 8);
    EXPECT_EQ(fabric.warnings(),
              std::vector<std::string>{"left out for want of a LID: \"H0-3-0\" (0x000000000010000d)"});
    EXPECT_TRUE(audit(fabric, Router(fabric).route()).flawless());
  }
}

TEST(Topology, AggregationNodesAreKnownByDeviceOrName) {
  const std::string clean = sample("topology.txt");
  const std::string host = "\nsysimgguid=0x10000d";
  for (const std::string& file :
       {replaced(clean, "vendid=0x0\ndevid=0x0" + host, "vendid=0x2c9\ndevid=0xcf09" + host),
        replaced(sample("ports.txt"), "H0-3-0", "Mellanox Technologies Aggregation Node")}) {
    const Fabric fabric = topology(file);
    ASSERT_EQ(fabric.aggregation_nodes().size(), 1);
    EXPECT_EQ(fabric.aggregation_nodes()[0].guid, 0x10000d);
  }
}

TEST(PortListing, ReadsAlikeHoweverItWasSaved) {
  const std::string clean = sample("ports.txt");
  const Fabric fabric = topology(clean);
  EXPECT_EQ(fabric.switch_count(), 6);
  ASSERT_EQ(fabric.hosts().size(), 8);
  EXPECT_EQ(fabric.hosts().back().name, "H0-3-1");
  auto files = resaved(clean);
  files.insert(files.end(),
               {replaced(clean, "4x SDR", "12x FDR10"), replaced(clean, "L0-1", "a - 'b' # (c)")});
  for (const std::string& file : files) {
    EXPECT_TRUE(Router(topology(file)).route() == Router(fabric).route()) << file;
  }
}

TEST(PortListing, CutsContradictionsAndAnUnknownLmcAreRefused) {
  const std::string leaf = "SW 1 1 0x1 4x EDR - CA 3 1 0x2 ( 'a' - 'h' )\n";
  const std::string clean = leaf + "CA 3 1 0x2 4x EDR - SW 1 1 0x1 ( 'h' - 'a' )\n";
  ASSERT_EQ(topology(clean).top_lid(), 3);
  for (std::size_t size = 1; size <= clean.find("'h' - "); ++size) {
    expect_refusal(topology, clean.substr(0, size), "line ");
  }
  expect_refusal(topology, clean + leaf, "line 3: port 1 is already listed on line 1");
  expect_refusal(topology, clean + "SW 5 2 0x1 4x ??? 'a'\n", "another kind or LID on line 1");
  expect_refusal(topology, replaced(clean, "CA 3", "CA 4", false), "has LID 4 here, but 3 on line 2");
  expect_refusal(topology, replaced(clean, "CA 3", "CA 4"), "run it without -p");
}

TEST(Topology, EveryCutIsRefusedOrLosesNothing) {
  const std::string clean = sample("topology.txt");
  const std::size_t needed = clean.rfind("lmc 1") + 4;
  for (std::size_t size = clean.find("vendid") + 80; size <= needed; ++size) {
    expect_refusal(topology, clean.substr(0, size), size < clean.find("\n[") + 2 ? "" : "line ");
  }
}

TEST(Topology, ContradictionsAreRefusedWithTheirLines) {
  const std::string leaf =
      "Switch 4 \"S-1\" # \"a\" base port 0 lid 1 lmc 0\n[1] \"H-2\"[1](3) # \"h\" lid 2\n";
  const std::string clean = leaf + "Ca 1 \"H-2\" # \"h\"\n[1](3) \"S-1\"[1] # lid 2 lmc 0\n";
  ASSERT_EQ(topology(clean).top_lid(), 2);
  expect_refusal(topology, clean + leaf, "line 5: node 0x0000000000000001 is already defined on line 1");
  expect_refusal(topology, leaf + "[1] \"H-2\"[1]\n", "line 3: port 1 is already listed on line 2");
  expect_refusal(topology, leaf + "[5] \"H-2\"[1]\n", "line 3: port 5 is beyond the 4 ports");
  expect_refusal(topology, replaced(clean, "\"S-1\"[1]", "\"S-1\"[2]"), "line 2: line 4 puts another cable");
  expect_refusal(topology, replaced(clean, "lid 2", "lid 3", false), "has LID 3 here, but 2 on line 4");
  expect_refusal(topology, replaced(clean, "(3)", "(4)", false), "another port GUID on line 4");
  expect_refusal(topology, replaced(clean, "lid 2", "lid 1"), "line 4: LID 1 belongs to both");
  expect_refusal(topology, replaced(clean, "lid 1", "lid 0"), "has no LID, nor has any other switch");
  expect_refusal(topology, replaced(clean, "lid 2", "lid 49152"), "the highest unicast LID is 49151");
  expect_refusal(topology, replaced(clean, "lmc 0", "lmc 8"), "line 1: \"a\" (0x0000000000000001) has LMC 8");
  expect_refusal(topology, "\x1B[32m" + clean, "without the terminal's colour codes");
  expect_refusal(topology, "", "no nodes found");
  expect_refusal(topology, std::string("\xFF\xFES\0w\0", 6), "line 1: this is not ASCII or UTF-8");
  EXPECT_EQ(topology(replaced(clean, "lid 2", "lid 49151")).top_lid(), kMaxLid);
}

TEST(Topology, InputBeyondTheLimitsIsRefused) {
  std::string nodes;
  for (std::size_t i = 0; i <= kMaxNodes; ++i) nodes += fmt::format("Ca 1 \"H-{:x}\"\n", i);
  expect_refusal(topology, nodes, "line 65537: more than 65536 nodes");
  expect_refusal(topology, std::string(Lines::kMaxLength + 1, '#'), "line 1: the line is longer");
}

TEST(TableFile, BothDumpFormatsAndOursReadAlike) {
  const Tables dumped = tables(sample("dump_fts.txt"));
  EXPECT_TRUE(audit(sample_fabric(), dumped).passed());
  std::ostringstream ours;
  write_tables(ours, sample_fabric(), dumped);
  for (const std::string& text : {sample("dump_fts.txt"), sample("opensm-lfts.dump"), ours.str()}) {
    for (const std::string& file : resaved(text)) EXPECT_TRUE(tables(file) == dumped) << file;
  }
}

TEST(TableFile, FollowsAPortToItsNewLidAndSkipsWhatIsGone) {
  const Address& host = sample_fabric().hosts().front().address;
  const Tables read = tables(
      fmt::format("Unicast lids guid 0x99\n0x0001 077\n"
                  "Unicast lids guid 0x200000\n0x0101 003 # portguid {:#x}\n0x0001 002 # portguid 0x77\n",
                  host.port_guid));
  EXPECT_EQ(read[host.lid + 1][0], 3);
  EXPECT_EQ(read.count_differences(Tables(sample_fabric())), 1);
}

TEST(TableFile, CutsAndContradictionsAreRefused) {
  const std::string dump = sample("dump_fts.txt");
  const std::string heading = "Unicast lids guid 0x200000\n";
  expect_refusal(tables, dump.substr(0, dump.rfind("0x00")), "cut off");
  expect_refusal(tables, dump.substr(0, dump.find("\n0x0004")), "cut off");
  expect_refusal(tables, dump + dump, "already has a table on line 1");
  expect_refusal(tables, replaced(dump, "0x0001 ", "# "), "rows, not");
  expect_refusal(tables, heading + "0x0001 037\n",
                 "line 2: switch \"L0-0\" (0x0000000000200000) has no port 37");
  expect_refusal(tables, heading + "0x0001 001\n0x0001 002\n", "line 3: LID 1 already has port 1");
  expect_refusal(tables, heading + "0xc000 001\n", "line 2: expected a unicast LID");
  expect_refusal(tables, "Unicast lids guid 0x9\n0 valid lids dumped\n", "none of its 1 switches");
  expect_refusal(tables, sample("topology.txt"), "line 6: expected");
}

TEST(GuidFile, TakesGuidsAsPeopleWriteThem) {
  for (const std::string& file :
       resaved("0x2c9ab \"spine\"\n000000000002c9ab#x\n182699\n0000000000200001\n")) {
    EXPECT_EQ(guids(file), (std::vector<Guid>{0x2c9ab, 0x2c9ab, 0x2c9ab, 0x200001}));
  }
  expect_refusal(guids, "0x1\nspine1\n", "line 2: expected a GUID");
  expect_refusal(guids, "0x1\r0x2\r", "line 1: a carriage return without a line feed");
  expect_refusal(guids, "0x1,0x2\n", "line 1: expected a GUID");
}

TEST(AnyInput, MutatedSamplesAreRefusedOrRouted) {
  std::mt19937 random(1);
  for (const char* name : {"topology.txt", "ports.txt", "dump_fts.txt", "roots.txt"}) {
    const std::string clean = sample(name);
    int accepted = 0;
    for (int round = 0; round < 3000; ++round) {
      std::string text = clean;
      for (auto edits = 1 + random() % 3; edits > 0; --edits) {
        const std::size_t at = random() % (text.size() + 1);
        const std::size_t cut = random() % 4;
        const std::size_t from = random() % clean.size();
        text.replace(at, cut, clean, from, random() % 4);
      }
      ASSERT_NO_THROW(accepted += check_any_input(text)) << text;
    }
    EXPECT_GT(accepted, 100) << name << ": the mutations should also get past the parser";
  }
}

}  // namespace
}  // namespace sm_ll::routing::testing
