#include "coll_sm/operation.hpp"

#include "mca/compat/messages.hpp"
#include "mca/compat/request.hpp"
#include "opal/util/error.h"

namespace sm_ll::coll {
namespace {

constexpr size_t kHeaderBytes = sizeof(Frame::header);

thread_local bool is_probing = false;

// Without this message, other ranks would wait for ever, and this one for them.
void require_accepted(int error, int peer) {
  if (error == OMPI_SUCCESS) [[likely]]
    return;
  mca::fail("a collective cannot reach rank " + std::to_string(peer) +
            " of its communicator, and so cannot end. Open MPI says: " + opal_strerror(error) + ".");
}

}  // namespace

bool Operation::is_inside_a_probe() { return is_probing; }

void Task::promise_type::unhandled_exception() const {
  mca::guarded([] { throw; });
  std::terminate();
}

void Operation::start(Team& team, CallId id, Algorithm algorithm, const Call& call) {
  team_ = &team;
  id_ = id;
  error_ = MPI_SUCCESS;
  bytes_sent_ = 0;
  wait_ = Wait::nothing;
  may_probe_ = has_shared_header_ = has_shared_data_ = has_messages_ = false;
  task_ = algorithm(*this, call);
  may_probe_ = true;
  if (task_.await_ready()) wait_ = Wait::messages;
}

bool Operation::advance() {
  // One resumption runs up to a wait that is not over.
  if (!task_.await_ready()) {
    waiting_.resume();
    if (!task_.await_ready()) return false;
    wait_ = Wait::messages;
    if (!is_ready()) return false;
  }
  task_ = {};
  trim(CollectivePlan::kMaxKeptScratch);
  return true;
}

// Whatever comes from another rank's buffer, or under the limit on unexpected data, rings our doorbell.
Awaited Operation::awaited() const {
  const Team& team = *team_;
  const bool messages_ring = team.has_unexpected_limit();
  if (wait_ == Wait::room || (!messages_ring && !messages_.empty())) return Awaited::unknown;
  if (wait_ == Wait::messages) {
    const bool is_known = messages_ring && !messages_.empty() && messages_.back().peer != MPI_PROC_NULL;
    return is_known ? Awaited{team.local_rank(messages_.back().peer)} : Awaited::unknown;
  }
  const auto rings = [&](const Incoming& frame) {
    return frame.local_rank != kNotLocal && team_->edge(frame.local_rank).has_writers_key;
  };
  if (!messages_ring && !std::ranges::all_of(frames_, rings)) return Awaited::unknown;
  return Awaited{team.local_rank(frames_[arrived_].writer)};
}

Operation::Awaiter<Operation::Wait::room> Operation::draft(uint32_t step, std::span<const int> readers,
                                                           size_t bytes) {
  Team& team = *team_;
  address_ = {team.key + id_.number, step};
  readers_ = readers;
  bytes_ = bytes;
  refusals_ = 0;
  size_t count = 0;
  for (const int reader : readers) {
    const LocalRank local = team.slot_owner(reader);
    if (local == kNotLocal) continue;
    slot_readers_.at(count++) = local;
    if (!team.edge(local).has_our_key) [[unlikely]]
      tell_key(reader, local);
  }
  slot_reader_count_ = count;
  try_draft();
  return {*this};
}

[[gnu::noinline]] void Operation::tell_key(int reader, LocalRank local) {
  team_->edge(local).has_our_key = true;
  messages_.push_back({start_send(reader, plain(&team_->key, sizeof(uint64_t)), team_->key_tag()), reader});
}

[[gnu::always_inline]] inline bool Operation::try_draft() {
  using Room = CollectiveBuffer::Room;
  CollectiveBuffer& buffer = team_->buffer;
  reservation_.data = draft_.data = nullptr;
  const Room room = slot_reader_count_ != 0 && bytes_ <= buffer.max_body()
                        ? buffer.reserve(team_->key, address_.index, bytes_, slot_readers(), reservation_)
                        : Room::none;
  if (room == Room::reserved && slot_reader_count_ == readers_.size()) [[likely]] {
    draft_ = {reservation_.data, reservation_.stores};
    return true;
  }
  if (room == Room::soon && keeps_waiting_for_room()) return false;
  draft_a_message();
  return true;
}

bool Operation::retry_draft() { return try_draft(); }

[[gnu::noinline]] void Operation::draft_a_message() {
  are_messages_done();  // Frees the copies of earlier frames.
  draft_ = {sent_copies_.emplace_back(take(kHeaderBytes + bytes_)).get() + kHeaderBytes, Stores::cached};
}

[[gnu::noinline]] bool Operation::keeps_waiting_for_room() {
  const Clock::time_point now = Clock::now();
  if (refusals_++ == 0) refused_since_ = now;
  if (now - refused_since_ < CollectivePlan::patience_after(refusals_)) return true;
  team_->buffer.give_up_waiting();
  return false;
}

void Operation::publish(uint64_t header) {
  if (draft_.data != reservation_.data) [[unlikely]]
    publish_by_messages(header);
  if (reservation_.data == nullptr) return;
  team_->buffer.publish(reservation_, address_, header, bytes_, slot_readers());
  (bytes_ != 0 ? has_shared_data_ : has_shared_header_) = true;
}

[[gnu::noinline]] void Operation::publish_by_messages(uint64_t header) {
  std::byte* copy = draft_.data - kHeaderBytes;
  std::memcpy(copy, &header, kHeaderBytes);
  for (const int reader : readers_) {
    const LocalRank local = team_->slot_owner(reader);
    if (local != kNotLocal && reservation_.data != nullptr) continue;
    has_messages_ = true;
    messages_.push_back({start_send(reader, plain(copy, kHeaderBytes + bytes_), id_.frame_tag), reader});
    count_sent(reader, kHeaderBytes + bytes_);
    if (local != kNotLocal) team_->buffer.count_fall_back_to(local);
  }
  if (reservation_.data != nullptr) copy_bytes(reservation_.data, draft_.data, bytes_, reservation_.stores);
}

void Operation::expect(int writer, uint32_t step) {
  Incoming& frame = frames_.emplace_back(writer, step, team_->slot_owner(writer));
  if (frame.local_rank != kNotLocal && team_->edge(frame.local_rank).has_writers_key) [[likely]]
    locate(frame);
}

[[gnu::always_inline]] inline void Operation::locate(Incoming& frame) const {
  const SlotAddress address(team_->edge(frame.local_rank).writers_key + id_.number, frame.step);
  frame.slot = &team_->buffer.slot_of(frame.local_rank, address);
  frame.stamp = address.stamp;
}

[[gnu::always_inline]] inline bool Operation::find_in_slot(Incoming& frame) {
  const Slot& slot = *frame.slot;
  if (!slot.shows(frame.stamp)) return false;
  __builtin_prefetch(&slot + 1);  // Most often the next call's.
  frame.header = slot.header;
  frame.data = team_->buffer.data_of(frame.local_rank, slot);
  prefetch_start(frame.data);
  (frame.data.empty() ? has_shared_header_ : has_shared_data_) = true;
  return frame.has_arrived = true;
}

[[gnu::always_inline]] inline bool Operation::has_arrived(Incoming& frame) {
  if (frame.has_arrived) return true;
  if (frame.slot != nullptr) [[likely]] {
    if (find_in_slot(frame)) return true;
    if (!team_->buffer.has_fall_back_from(frame.local_rank)) [[likely]]
      return false;
  }
  return find_elsewhere(frame);
}

// It looks at every frame, so that the misses overlap and no writer waits for another.
bool Operation::have_all_arrived() {
  bool is_unbroken = true;
  for (Incoming& frame : std::span(frames_).subspan(arrived_)) {
    is_unbroken &= has_arrived(frame);
    if (is_unbroken) ++arrived_;
  }
  return is_unbroken;
}

bool Operation::has_next_arrived() {
  const std::span<Incoming> open = std::span(frames_).subspan(arrived_);
  for (Incoming& frame : open) {
    if (!has_arrived(frame)) continue;
    if (&frame != open.data()) std::swap(frame, open.front());
    return true;
  }
  return false;
}

[[gnu::noinline]] bool Operation::find_elsewhere(Incoming& frame) {
  const bool lacks_key = frame.local_rank != kNotLocal && frame.slot == nullptr && frame.receive == nullptr;
  if (!lacks_key) return find_message(frame);
  if (!has_key_of(frame)) return false;
  locate(frame);
  return find_in_slot(frame) || (team_->buffer.has_fall_back_from(frame.local_rank) && find_message(frame));
}

bool Operation::has_key_of(const Incoming& frame) {
  Team::LocalEdge& edge = team_->edge(frame.local_rank);
  if (edge.has_writers_key) return true;
  if (edge.key_receive == nullptr)
    edge.key_receive =
        start_receive(frame.writer, plain(&edge.writers_key, sizeof(uint64_t)), team_->key_tag());
  if (!mca::is_complete(*edge.key_receive)) return false;
  finish(edge.key_receive);
  return edge.has_writers_key = true;
}

bool Operation::find_message(Incoming& frame) {
  if (frame.receive == nullptr) {
    int is_found = 0;
    ompi_status_public_t status;
    if (!may_probe_) return false;
    const bool was_probing = std::exchange(is_probing, true);
    require_accepted(
        MCA_PML_CALL(iprobe(frame.writer, id_.frame_tag, team_->communicator, &is_found, &status)),
        frame.writer);
    is_probing = was_probing;
    if (is_found == 0) return false;
    if (frame.slot != nullptr) {
      // If the message belongs to a later step, this step's slot is there by now.
      if (find_in_slot(frame)) return true;
      frame.slot = nullptr;
      team_->buffer.count_fall_back_from(frame.local_rank);
    }
    frame.copy = take(status._ucount);
    frame.receive = start_receive(frame.writer, plain(frame.copy.get(), status._ucount), id_.frame_tag);
  }
  if (!mca::is_complete(*frame.receive)) return false;
  const size_t bytes = std::max(finish(frame.receive), kHeaderBytes);
  count_received(frame.writer, bytes);
  std::memcpy(&frame.header, frame.copy.get(), kHeaderBytes);
  frame.data = {frame.copy.get() + kHeaderBytes, bytes - kHeaderBytes};
  has_messages_ = true;
  return frame.has_arrived = true;
}

void Operation::release_frames() {
  for (const Incoming& frame : frames_) {
    if (frame.slot != nullptr) team_->buffer.acknowledge(frame.local_rank, *frame.slot);
  }
  frames_.clear();
  arrived_ = 0;
}

void Operation::send(int reader, const TypedBuffer& data) {
  has_messages_ = true;
  bytes_sent_ += data.bytes();
  // Only by the lane: libfabric never answers a synchronous send that its receive truncates.
  const bool awaits_receive = bytes_sent_ > CollectivePlan::kMaxEagerPerCall &&
                              data.bytes() > CollectivePlan::kMaxAlwaysEager && team_->has_unexpected_limit();
  ompi_request_t* request =
      start_send(reader, data, id_.message_tag(),
                 awaits_receive ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD);
  if (request != &ompi_request_empty) messages_.emplace_back(request, reader);
  count_sent(reader);
}

void Operation::receive(int writer, const TypedBuffer& room, bool must_fill) {
  has_messages_ = true;
  messages_.emplace_back(start_receive(writer, room, id_.message_tag()), writer,
                         must_fill ? room.bytes() : 0);
  count_received(writer);
}

void Operation::count_sent(int reader, size_t bytes) {
  if (team_->has_unexpected_limit()) return;
  const std::shared_ptr<PacedEdge>& edge = team_->paced_edge(reader);
  if (!edge->sent.add(bytes)) return;
  team_->pacer.watch(
      start_send(reader, plain(nullptr, 0), team_->window_tag(), MCA_PML_BASE_SEND_SYNCHRONOUS), edge);
  closed_edges_.push_back(edge.get());
}

// If calls overlap, a window may end in another call here than at the writer. So no call waits for this.
void Operation::count_received(int writer, size_t bytes) {
  if (team_->has_unexpected_limit() || !team_->paced_edge(writer)->received.add(bytes)) return;
  team_->pacer.poll();
  team_->pacer.watch(start_receive(writer, plain(nullptr, 0), team_->window_tag()), nullptr);
}

[[gnu::noinline]] bool Operation::are_messages_done() {
  while (!messages_.empty()) {
    if (!mca::is_complete(*messages_.back().request)) return false;
    Message message = messages_.back();
    messages_.pop_back();
    const size_t bytes = finish(message.request);
    if (bytes < message.min_bytes) fail(MPI_ERR_TRUNCATE);
  }
  sent_copies_.clear();
  if (closed_edges_.empty()) return true;
  team_->pacer.poll();
  std::erase_if(closed_edges_, [](PacedEdge* edge) { return edge->is_open(); });
  return closed_edges_.empty();
}

ompi_request_t* Operation::start_send(int reader, const TypedBuffer& data, int tag,
                                      mca_pml_base_send_mode_t mode) {
  ompi_request_t* request = nullptr;
  const int error =
      MCA_PML_CALL(isend(data.base, data.count, data.type, reader, tag, mode, team_->communicator, &request));
  require_accepted(error, reader);
  return request;
}

ompi_request_t* Operation::start_receive(int writer, const TypedBuffer& room, int tag) {
  ompi_request_t* request = nullptr;
  const int error = MCA_PML_CALL(
      irecv(const_cast<void*>(room.base), room.count, room.type, writer, tag, team_->communicator, &request));
  require_accepted(error, writer);
  return request;
}

// Returns how many bytes it received.
size_t Operation::finish(ompi_request_t*& request) {
  const size_t bytes = request->req_status._ucount;
  fail(request->req_status.MPI_ERROR);
  ompi_request_free(&request);
  request = nullptr;
  return bytes;
}

}  // namespace sm_ll::coll
