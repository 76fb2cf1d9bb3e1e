#include "paths/mad.hpp"

namespace sm_ll::paths {
namespace {

using Kind = Query::Kind;
using Status = Reply::Status;

// Component masks.
constexpr std::uint64_t kByDestination = 1 << 2;
constexpr std::uint64_t kBySource = 1 << 3;
constexpr std::uint64_t kByReversible = 1 << 11;
constexpr std::uint64_t kByPathCount = 1 << 12;
constexpr std::uint64_t kByPkey = 1 << 13;
constexpr std::uint64_t kBySubscriber = 1 << 0;

struct [[gnu::packed]] InformInfo {
  std::array<std::uint8_t, 16> issuer{};
  std::uint16_t first_lid_be = 0xffff;  // any issuer
  std::uint16_t last_lid_be = 0;
  std::uint16_t reserved = 0;
  std::uint8_t generic = 1;
  std::uint8_t subscribe = 0;
  std::uint16_t type_be = 0xffff;  // any
  std::uint16_t trap_be = 0;
  std::uint32_t qpn_and_response_time_be = htobe32(1 << 8 | 19);  // QP 1; about 2 s
  std::uint32_t producer_be = htobe32(4);                         // a class manager
};
static_assert(sizeof(InformInfo) == 36);
constexpr std::size_t kInformInfoInRecord = 24;

Status status_of(const umad_hdr& header) {
  const std::uint16_t status = be16toh(header.status);
  if ((status & UMAD_STATUS_BUSY) != 0) return Status::kBusy;
  switch (status) {
    case 0:
      return Status::kOk;
    case UMAD_SA_STATUS_NO_RESOURCES << 8:
      return Status::kBusy;
    case UMAD_SA_STATUS_NO_RECORDS << 8:
    case UMAD_SA_STATUS_INVALID_GID << 8:
      return Status::kNoRecords;
    default:
      return Status::kRefused;
  }
}

}  // namespace

QueryId id_of(const umad_hdr& header) {
  return static_cast<QueryId>(be64toh(header.tid));  // the kernel owns the upper half
}

umad_sa_packet encode_query(const Query& query, QueryId id) {
  umad_sa_packet packet{};
  packet.mad_hdr.base_version = UMAD_BASE_VERSION;
  packet.mad_hdr.mgmt_class = UMAD_CLASS_SUBN_ADM;
  packet.mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
  packet.mad_hdr.tid = htobe64(id);
  const auto fill = [&](int method, std::uint16_t attribute, std::uint64_t mask, const auto& payload) {
    packet.mad_hdr.method = static_cast<std::uint8_t>(method);
    packet.mad_hdr.attr_id = htobe16(attribute);
    packet.comp_mask = htobe64(mask);
    std::memcpy(packet.data, &payload, sizeof payload);
  };

  if (query.about_paths()) {
    const bool one = query.kind == Kind::kPath;
    // A connection uses its path both ways.
    const PathRecord wanted{
        .destination = query.key.destination,
        .source = query.key.source,
        .reversible_and_count = static_cast<std::uint8_t>(0x80 | (one ? 1 : kMaxPathsOfPair)),
        .pkey_be = htobe16(query.key.pkey)};
    fill(one ? int{UMAD_METHOD_GET} : int{UMAD_SA_METHOD_GET_TABLE}, UMAD_SA_ATTR_PATH_REC,
         kBySource | kByReversible | kByPathCount | kByPkey |
             (query.kind == Kind::kTable ? 0 : kByDestination),
         wanted);
  } else if (query.kind == Kind::kCheckSubscription) {
    fill(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_INFORM_INFO_REC, kBySubscriber, query.key.source);
  } else {
    fill(UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO, 0,
         InformInfo{.subscribe = query.kind == Kind::kSubscribe, .trap_be = htobe16(query.trap)});
  }
  return packet;
}

Reply decode_reply(Bytes mad) {
  const auto packet = read_at<umad_sa_packet>(mad);
  Reply reply{id_of(packet.mad_hdr), status_of(packet.mad_hdr), {}};
  if (mad.size() < kSaHeaderBytes) reply.status = Status::kRefused;
  const std::uint16_t attribute = be16toh(packet.mad_hdr.attr_id);
  if (reply.status != Status::kOk || attribute == UMAD_ATTR_INFORM_INFO) return reply;

  // Both kinds of record that we ask for are 64 bytes long.
  const bool table = packet.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE_RESP;
  const Bytes data = mad.subspan(kSaHeaderBytes);
  const std::size_t stride = table ? std::size_t{be16toh(packet.attr_offset)} * 8 : data.size();
  if (table && (data.empty() || stride == 0)) return {reply.id, Status::kNoRecords, {}};
  if (std::min(stride, data.size()) < sizeof(PathRecord)) return {reply.id, Status::kRefused, {}};

  bool subscribed = false;
  for (std::size_t offset = 0; offset + sizeof(PathRecord) <= data.size(); offset += stride) {
    if (attribute == UMAD_SA_ATTR_PATH_REC) {
      reply.records.push_back(read_at<PathRecord>(data, offset));
    } else {
      // Other programs on this port subscribe too; this trap is the last that we ask for.
      subscribed |=
          be16toh(read_at<InformInfo>(data, offset + kInformInfoInRecord).trap_be) == kTrapOutOfService;
    }
  }
  if (reply.records.empty() && !subscribed) reply.status = Status::kNoRecords;
  return reply;
}

Notice decode_notice(Bytes mad) {
  const bool generic = (read_at<std::uint8_t>(mad, kSaHeaderBytes) & 0x80) != 0;
  if (!generic) return {};
  return {be16toh(read_at<std::uint16_t>(mad, kSaHeaderBytes + 4)), read_at<Gid>(mad, kSaHeaderBytes + 16)};
}

umad_smp encode_local_get(std::uint16_t attribute, std::uint32_t modifier, QueryId id) {
  umad_smp packet{};
  packet.base_version = UMAD_BASE_VERSION;
  packet.mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE;
  packet.class_version = 1;
  packet.method = UMAD_METHOD_GET;
  packet.tid = htobe64(id);
  packet.attr_id = htobe16(attribute);
  packet.attr_mod = htobe32(modifier);
  packet.dr_slid = packet.dr_dlid = 0xffff;
  return packet;
}

void decode_port_info(const umad_smp& reply, PortState& state) {
  state.gid.prefix = read_at<std::uint64_t>(reply.data, 8);
  state.lid = be16toh(read_at<std::uint16_t>(reply.data, 16));
  state.sm_lid = be16toh(read_at<std::uint16_t>(reply.data, 18));
  state.active = (reply.data[32] & 0xfU) == kPortActive;
  state.lmc = reply.data[34] & 0x7;
  state.sm_sl = reply.data[36] & 0xf;
}

void decode_pkey_block(const umad_smp& reply, PortState& state) {
  const std::size_t first = be32toh(reply.attr_mod) * kPkeysInBlock;
  for (std::size_t index = 0; index < kPkeysInBlock && first + index < state.pkeys.size(); ++index) {
    state.pkeys[first + index] = be16toh(read_at<std::uint16_t>(reply.data, 2 * index));
  }
}

}  // namespace sm_ll::paths
