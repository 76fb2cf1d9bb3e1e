#include "btl_openib/sender.hpp"

#include <algorithm>
#include <cstring>

#include "btl_openib/counters.hpp"

namespace sm_ll::openib {
namespace {

// An inline message holds no buffer, so only one in this many asks for a completion.
constexpr uint32_t kSignalInterval = 16;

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
  ++counters.messages_sent;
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

Sender::Sender(Buffers& buffers, uint32_t buffer_key, uint32_t largest_transfer)
    : buffers_(buffers),
      buffer_key_(buffer_key),
      largest_transfer_(largest_transfer),
      tickets_(kSendCompletions) {
  for (Ticket& ticket : tickets_) free_tickets_.push_back(&ticket);
}

bool Sender::try_send(Link& link, uint8_t tag, Bytes header, Bytes payload) {
  return link.backlog.empty() && has_room(link) && post_message(link, tag, header, payload);
}

bool Sender::submit(Work& work) {
  Link& link = *work.link;
  if (work.is_message() && link.backlog.empty() && has_room(link) && post_message(work)) return true;
  // A message that holds a buffer must not wait behind work that needs one. It got the buffer when the
  // backlog was empty, so it overtakes only what other threads have sent meanwhile.
  if (work.is_message() && work.message.buffer != nullptr) {
    link.backlog.push_front(&work);
  } else {
    link.backlog.push_back(&work);
  }
  flush(link);
  return false;
}

void Sender::flush(Link& link) {
  if (link.queue_pair == nullptr) return;
  while (!link.backlog.empty() && has_room(link)) {
    Work& work = link.backlog.front();
    if (!(work.is_message() ? post_message(work) : post_step(work))) break;
    link.backlog.pop();
    if (work.is_message()) finish(work);
  }
  if (!link.backlog.empty() && !link.awaits_completion() && !std::exchange(link.stalled, true)) {
    stalled_.push_back(&link);
  }
}

void Sender::flush_stalled() {
  while (!stalled_.empty()) {
    Link& link = *stalled_.front();
    stalled_.pop_front();
    link.stalled = false;
    flush(link);
    if (link.stalled) return;  // It has gone to the back, so the next call starts with another.
  }
}

void Sender::retire(uint64_t request_id) {
  auto* slot = reinterpret_cast<Ticket*>(request_id);
  const Ticket ticket = *slot;
  free_tickets_.push_back(slot);
  Link& link = *ticket.link;
  link.in_flight -= ticket.covers;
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
      link.backlog.push_back(work);
    }
  }
  if (ticket.buffer != nullptr) buffers_.give_back(ticket.buffer, link.share);
  flush(link);
}

bool Sender::is_transfer(uint64_t request_id) {
  return request_id != 0 && reinterpret_cast<const Ticket*>(request_id)->transfer != nullptr;
}

bool Sender::has_room(const Link& link) const {
  return link.queue_pair != nullptr && link.in_flight < kSendQueueDepth && !free_tickets_.empty();
}

bool Sender::post_message(Link& link, uint8_t tag, Bytes header, Bytes payload) {
  const size_t bytes = header.size() + payload.size();
  // The empty message is the goodbye. Its completion is awaited, so it must not go unsignalled.
  if (bytes <= link.inline_bytes) {
    std::array<std::byte, kInlineBytes> joined;
    join(header, payload, joined.data());
    ibv_sge piece = piece_at(joined.data(), bytes, 0);
    ibv_send_wr request = message_request(tag, piece);
    if (bytes != 0) request.send_flags = IBV_SEND_INLINE;
    const Ticket ticket{&link, nullptr, nullptr, 0, 0};
    post(link, request, bytes == 0 || link.unsignalled + 1 == kSignalInterval ? &ticket : nullptr);
    return true;
  }
  std::byte* buffer = buffers_.take(bytes, link.share);
  if (buffer == nullptr) return false;
  join(header, payload, buffer);
  post_buffer(link, tag, buffer, bytes);
  return true;
}

bool Sender::post_message(Work& work) {
  Message& message = work.message;
  if (message.buffer == nullptr)
    return post_message(*work.link, message.tag, message.piece(0), message.piece(1));
  post_buffer(*work.link, message.tag, std::exchange(message.buffer, nullptr), message.piece(0).size());
  return true;
}

void Sender::post_buffer(Link& link, uint8_t tag, std::byte* buffer, size_t bytes) {
  ibv_sge piece = piece_at(buffer, bytes, buffer_key_);
  ibv_send_wr request = message_request(tag, piece);
  const Ticket ticket{&link, nullptr, buffer, 0, 0};
  post(link, request, &ticket);
}

bool Sender::post_step(Work& work) {
  const Transfer& transfer = work.transfer;
  const bool copied = transfer.registration == nullptr;
  const size_t bytes =
      std::min<size_t>(transfer.size - transfer.done, copied ? kLargestMessage : largest_transfer_);
  std::byte* local = transfer.local + transfer.done;
  std::byte* buffer = nullptr;
  if (copied) {
    buffer = buffers_.take(bytes, work.link->share);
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
  const Ticket ticket{work.link, &work, buffer, static_cast<uint32_t>(bytes), 0};
  post(*work.link, request, &ticket);
  return true;
}

void Sender::post(Link& link, ibv_send_wr& request, const Ticket* ticket) {
  ++link.in_flight;
  ++link.unsignalled;
  if (ticket != nullptr) {
    Ticket* slot = free_tickets_.back();
    free_tickets_.pop_back();
    *slot = *ticket;
    slot->covers = std::exchange(link.unsignalled, 0);
    request.wr_id = reinterpret_cast<uintptr_t>(slot);
    request.send_flags |= IBV_SEND_SIGNALED;
  }
  ibv_send_wr* refused = nullptr;
  // A queue pair that has failed may refuse work. Its failure is reported from the completion queue.
  const int status = ibv_post_send(link.queue_pair, &request, &refused);
  if (status != 0 && !has_failed(link.queue_pair)) check(status, "ibv_post_send");
}

}  // namespace sm_ll::openib
