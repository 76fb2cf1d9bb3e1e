#include "btl_openib/sender.hpp"

#include <algorithm>
#include <cstring>

#include "btl_openib/counters.hpp"

namespace sm_ll::openib {
namespace {

// An inline message holds no buffer, so only one in this many asks for a completion.
constexpr uint32_t kSignalInterval = 16;

// A message may overtake those on the other lane. ob1 restores the order, by numbers of only 16 bits.
constexpr uint32_t kMaxLead = 8192;

Link& link_for_message(Endpoint& peer, size_t bytes) {
  return peer.link(bytes > kMaxSmallMessage ? Lane::large : Lane::small);
}

ibv_sge piece_at(const std::byte* start, size_t bytes, uint32_t key) {
  return {reinterpret_cast<uintptr_t>(start), static_cast<uint32_t>(bytes), key};
}

// The tag travels as immediate data, so a message needs no header of ours.
ibv_send_wr message_request(uint8_t tag, ibv_sge& piece) {
  ibv_send_wr request{};
  request.opcode = IBV_WR_SEND_WITH_IMM;
  request.imm_data = htobe32(tag);
  request.sg_list = &piece;
  request.num_sge = piece.length == 0 ? 0 : 1;  // A length of 0 means 2 GiB to some devices.
  return request;
}

void join(Bytes header, Bytes payload, std::byte* to) {
  std::ranges::copy(payload, std::ranges::copy(header, to).out);
}

void clear_bits(std::byte* word, uint64_t bits) {
  uint64_t value = 0;
  std::memcpy(&value, word, sizeof value);
  value &= ~bits;
  std::memcpy(word, &value, sizeof value);
}

bool has_failed(ibv_qp* queue_pair) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  return ibv_query_qp(queue_pair, &attributes, IBV_QP_STATE, &unused) == 0 &&
         attributes.qp_state == IBV_QPS_ERR;
}

}  // namespace

Sender::Sender(Buffers& buffers, uint32_t buffer_key, uint32_t largest_transfer, Dial dial)
    : buffers_(buffers),
      buffer_key_(buffer_key),
      largest_transfer_(largest_transfer),
      dial_(std::move(dial)),
      tickets_(kSendCompletions) {
  for (Ticket& ticket : tickets_) free_tickets_.push_back(&ticket);
}

Link& Sender::link_for(const Work& work) {
  Endpoint& peer = work.channel->peer;
  if (work.is_message()) return link_for_message(peer, work.message.size());
  return peer.link(work.channel == &peer.windows ? Lane::windows : Lane::small);
}

bool Sender::try_send(Endpoint& peer, uint8_t tag, Bytes header, Bytes payload) {
  Link& link = link_for_message(peer, header.size() + payload.size());
  return peer.messages.backlog.empty() && may_post(link) && post_message(link, tag, header, payload);
}

bool Sender::submit(Work& work) {
  Channel& channel = *work.channel;
  Link& link = link_for(work);
  if (work.is_message() && channel.backlog.empty() && may_post(link) && post_message(link, work.message)) {
    return true;
  }
  // A message that holds a buffer must not wait behind work that needs one. It got the buffer when the
  // backlog was empty, so it overtakes only what other threads have sent meanwhile.
  if (work.is_message() && work.message.buffer != nullptr) {
    channel.backlog.push_front(work);
  } else {
    channel.backlog.push_back(work);
  }
  flush(channel);
  return false;
}

void Sender::flush(Channel& channel) {
  while (!channel.backlog.empty()) {
    Work& work = channel.backlog.front();
    Link& link = link_for(work);
    if (!may_post(link) || !(work.is_message() ? post_message(link, work.message) : post_step(link, work))) {
      if (link.queue_pair == nullptr && !std::exchange(link.dialled, true)) dial_(link);
      if (link.is_open() && !link.awaits_completion() && !channel.is_linked()) stalled_.push_back(channel);
      return;
    }
    channel.backlog.pop_front();
    if (work.is_message()) finish(work);
  }
}

void Sender::flush_stalled() {
  while (!stalled_.empty()) {
    Channel& channel = stalled_.front();
    stalled_.pop_front();
    flush(channel);
    if (channel.is_linked()) return;  // It has gone to the back, so the next call starts with another.
  }
}

// A write of no bytes needs neither a key nor a receive buffer.
void Sender::confirm(Link& link) {
  if (link.unsignalled == 0 || link.hung_up || !has_room(link)) return;
  ibv_send_wr request{};
  request.opcode = IBV_WR_RDMA_WRITE;
  const Ticket ticket{&link};
  post(link, request, &ticket);
}

void Sender::try_send_close(Link& link) {
  if (!has_room(link)) return;
  ibv_sge nothing{};
  ibv_send_wr request = message_request(kCloseTag, nothing);
  request.send_flags = IBV_SEND_SOLICITED;  // wakes the peer's connector
  const Ticket ticket{&link};
  post(link, request, &ticket);
  link.close_sent = true;
}

Link& Sender::retire(uint64_t request_id) {
  auto* slot = reinterpret_cast<Ticket*>(request_id);
  const Ticket ticket = std::exchange(*slot, {});
  free_tickets_.push_back(slot);
  Link& link = *ticket.link;
  link.in_flight -= ticket.covers;
  link.oldest = ticket.posted;
  if (Work* work = ticket.transfer) {
    Transfer& transfer = work->transfer;
    if (ticket.buffer != nullptr && work->opcode != IBV_WR_RDMA_WRITE) {
      std::memcpy(transfer.local + transfer.done, ticket.buffer, ticket.step_bytes);
    }
    if (transfer.hidden_bits != 0) clear_bits(transfer.local, transfer.hidden_bits);
    transfer.done += ticket.step_bytes;
    if (transfer.done == transfer.size) {
      finish(*work);
    } else {
      link.channel.backlog.push_back(*work);
    }
  }
  if (ticket.buffer != nullptr) buffers_.give_back(ticket.buffer, link.channel.share);
  flush(link.channel);
  return link;
}

bool Sender::is_transfer(uint64_t request_id) {
  return request_id != 0 && reinterpret_cast<const Ticket*>(request_id)->transfer != nullptr;
}

std::vector<uint64_t> Sender::requests_of(const Link& link) const {
  std::vector<uint64_t> requests;
  if (!link.awaits_completion()) return requests;
  for (const Ticket& ticket : tickets_) {
    if (ticket.link == &link) requests.push_back(reinterpret_cast<uintptr_t>(&ticket));
  }
  return requests;
}

bool Sender::has_room(const Link& link) const {
  return link.in_flight < kSendQueueDepth && !free_tickets_.empty();
}

bool Sender::may_post(Link& link) {
  if (!link.is_open() || !has_room(link)) return false;
  if (link.lane == Lane::windows) return true;
  Link& other = link.channel.peer.link(link.lane == Lane::small ? Lane::large : Lane::small);
  if (other.in_flight == 0 || link.channel.posted - other.oldest < kMaxLead) return true;
  confirm(other);
  return false;
}

bool Sender::post_message(Link& link, uint8_t tag, Bytes header, Bytes payload) {
  const size_t bytes = header.size() + payload.size();
  if (bytes <= link.inline_bytes) {
    std::array<std::byte, kInlineBytes> joined;
    join(header, payload, joined.data());
    ibv_sge piece = piece_at(joined.data(), bytes, 0);
    ibv_send_wr request = message_request(tag, piece);
    request.send_flags = IBV_SEND_INLINE;
    const Ticket ticket{&link};
    post(link, request, link.unsignalled + 1U == kSignalInterval ? &ticket : nullptr);
    ++counters.messages_sent;
    return true;
  }
  std::byte* buffer = buffers_.take(bytes, link.channel.share);
  if (buffer == nullptr) return false;
  join(header, payload, buffer);
  post_buffer(link, tag, buffer, bytes);
  return true;
}

bool Sender::post_message(Link& link, Message& message) {
  if (message.buffer == nullptr) return post_message(link, message.tag, message.piece(0), message.piece(1));
  post_buffer(link, message.tag, std::exchange(message.buffer, nullptr), message.size());
  return true;
}

void Sender::post_buffer(Link& link, uint8_t tag, std::byte* buffer, size_t bytes) {
  ibv_sge piece = piece_at(buffer, bytes, buffer_key_);
  ibv_send_wr request = message_request(tag, piece);
  const Ticket ticket{&link, nullptr, buffer};
  post(link, request, &ticket);
  ++counters.messages_sent;
}

bool Sender::post_step(Link& link, Work& work) {
  const Transfer& transfer = work.transfer;
  const bool copied = transfer.registration == nullptr;
  const size_t bytes =
      std::min<size_t>(transfer.size - transfer.done, copied ? kMaxMessage : largest_transfer_);
  std::byte* local = transfer.local + transfer.done;
  std::byte* buffer = nullptr;
  if (copied) {
    buffer = buffers_.take(bytes, link.channel.share);
    if (buffer == nullptr) return false;
    if (work.opcode == IBV_WR_RDMA_WRITE) std::memcpy(buffer, local, bytes);
  }
  ibv_sge piece = copied ? piece_at(buffer, bytes, buffer_key_)
                         : piece_at(local, bytes, transfer.registration->local_key);
  ibv_send_wr request{};
  request.opcode = work.opcode;
  request.sg_list = &piece;
  request.num_sge = 1;
  if (work.opcode == IBV_WR_RDMA_READ || work.opcode == IBV_WR_RDMA_WRITE) {
    request.wr.rdma = {transfer.remote + transfer.done, transfer.remote_key};
    (copied ? counters.copied_rdma_bytes : counters.rdma_bytes) += bytes;
  } else {
    request.wr.atomic = {transfer.remote, transfer.operand, transfer.replacement, transfer.remote_key};
    ++counters.atomics;
  }
  const Ticket ticket{&link, &work, buffer, static_cast<uint32_t>(bytes)};
  post(link, request, &ticket);
  return true;
}

void Sender::post(Link& link, ibv_send_wr& request, const Ticket* ticket) {
  note_use(link);
  if (link.in_flight++ == 0) link.oldest = link.channel.posted;
  ++link.channel.posted;
  ++link.unsignalled;
  if (ticket != nullptr) {
    Ticket* slot = free_tickets_.back();
    free_tickets_.pop_back();
    *slot = *ticket;
    slot->posted = link.channel.posted;
    slot->covers = std::exchange(link.unsignalled, uint8_t{0});
    request.wr_id = reinterpret_cast<uintptr_t>(slot);
    request.send_flags |= IBV_SEND_SIGNALED;
  }
  ibv_send_wr* refused = nullptr;
  // A queue pair that has failed may refuse work. Its failure is reported from the completion queue.
  const int status = ibv_post_send(link.queue_pair, &request, &refused);
  if (status != 0 && !has_failed(link.queue_pair)) check(status, "ibv_post_send");
}

}  // namespace sm_ll::openib
