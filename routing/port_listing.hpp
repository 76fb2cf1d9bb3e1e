// The form of `ibnetdiscover -p`, which has one line for each port:
// SW   142 36 0x0008f10500108c9e 4x QDR - CA   139  1 0x0002c903004e26b1 ( 'leaf 1' - 'node 7' )
#pragma once

#include "routing/node_records.hpp"

namespace sm_ll::routing {

bool is_port_listing(Scanner line);
void read_listed_port(Scanner line, const Lines& lines, NodeRecords& records);

// This form does not give the LMC. Throws unless the LIDs show that it is 0.
void require_single_lids(const Fabric& fabric);

}  // namespace sm_ll::routing
