// One run of an algorithm, and its two ways to move data.
//
// A frame is a header and some bytes, for any readers. It goes through the collective buffer where it can and
// else in a message, and its readers learn its size from it. So ranks that disagree on a count still meet.
// A plain message goes from one user's buffer to another's, and both sides must know that it comes.
#pragma once

#include "channel/progress/deadlock.hpp"
#include "coll_sm/call.hpp"
#include "coll_sm/task.hpp"
#include "coll_sm/team.hpp"

namespace sm_ll::coll {

class Operation;
using Algorithm = Task (*)(Operation&, const Call&);

struct Frame {
  int writer;
  uint64_t header = 0;
  std::span<const std::byte> data;  // Valid until release_frames.
};

struct Draft {
  std::byte* data;
  Stores stores;
};

class Operation : public Scratch {
 public:
  // Never calls opal_progress, so that Open MPI starts no call of its own between two of the user's.
  void start(Team& team, CallId id, Algorithm algorithm, const Call& call);
  // Whether advance would get any further.
  bool is_ready() { return is_ready_for(wait_); }
  // Once it is ready: runs the algorithm as far as it can go. True if all is done.
  bool advance();
  bool has_run_all_steps() const { return task_.await_ready(); }
  // A probe calls opal_progress, from which this thread must not advance other operations: each would probe
  // too.
  static bool is_inside_a_probe();
  Awaited awaited() const;
  int error() const { return error_; }
  bool has_used_shared_memory() const { return has_shared_data_ || (has_shared_header_ && !has_messages_); }
  bool has_used_messages() const { return has_messages_; }

 private:
  enum class Wait : uint8_t { nothing, room, all_frames, next_frame, messages };

  template <Wait kWait>
  struct Awaiter {
    Operation& operation;

    bool await_ready() const {
      return kWait == Wait::room ? operation.draft_.data != nullptr : operation.is_ready_for(kWait);
    }
    void await_suspend(std::coroutine_handle<> waiting) const {
      operation.wait_ = kWait;
      operation.waiting_ = waiting;
    }
    decltype(auto) await_resume() const {
      if constexpr (kWait == Wait::room) return Draft{operation.draft_.data, operation.draft_.stores};
      if constexpr (kWait == Wait::next_frame) return operation.frame(operation.arrived_++);
    }
  };

 public:
  // The rest is for algorithms. After an error they keep to their steps, so that no rank is left waiting.
  Team& team() const { return *team_; }
  void fail(int error) {
    if (error_ == MPI_SUCCESS) error_ = error;
  }

  // Gives a Draft to fill. A rank's frames of one call differ in their steps, and are read in their order.
  Awaiter<Wait::room> draft(uint32_t step, std::span<const int> readers, size_t bytes);
  void publish(uint64_t header);

  // At most one frame of each writer at a time.
  void expect(int writer, uint32_t step);
  Awaiter<Wait::all_frames> all_frames() { return {*this}; }
  const Frame& frame(size_t index) const { return frames_[index]; }  // In the order of expect.
  // Instead of those two: gives each Frame once, as they come.
  Awaiter<Wait::next_frame> next_frame() { return {*this}; }
  void release_frames();

  void send(int reader, const TypedBuffer& data);
  void receive(int writer, const TypedBuffer& room, bool must_fill = false);
  // For a call that Open MPI runs.
  void adopt(ompi_request_t* request) { messages_.push_back({request}); }
  // For the pacer. Only a frame has a size on which both ends are sure to agree.
  void count_sent(int reader, size_t bytes = 0);
  void count_received(int writer, size_t bytes = 0);
  // All that were started. The end of the operation waits for them too.
  Awaiter<Wait::messages> messages() { return {*this}; }

 private:
  struct Incoming : Frame {
    Incoming(int its_writer, uint32_t its_step, LocalRank its_local_rank)
        : Frame{its_writer}, step(its_step), local_rank(its_local_rank) {}

    uint32_t step;
    LocalRank local_rank;  // kNotLocal if the writer has no slots for us.
    bool has_arrived = false;
    const Slot* slot =
        nullptr;  // Null until we know the writer's key, and once the frame has come as a message.
    uint64_t stamp = 0;
    ompi_request_t* receive = nullptr;
    Buffer copy;
  };
  struct Message {
    ompi_request_t* request;
    int peer = MPI_PROC_NULL;
    size_t min_bytes = 0;
  };

  [[gnu::always_inline]] bool is_ready_for(Wait wait) {
    switch (wait) {
      case Wait::room:
        return draft_.data != nullptr || retry_draft();
      case Wait::all_frames:
        return have_all_arrived();
      case Wait::next_frame:
        return has_next_arrived();
      case Wait::messages:
        return (messages_.empty() && closed_edges_.empty()) || are_messages_done();
      default:
        return true;
    }
  }
  std::span<const LocalRank> slot_readers() const { return {slot_readers_.data(), slot_reader_count_}; }
  void tell_key(int reader, LocalRank local);
  bool try_draft();
  bool retry_draft();
  void draft_a_message();
  bool keeps_waiting_for_room();
  void publish_by_messages(uint64_t header);
  bool have_all_arrived();
  bool has_next_arrived();
  bool has_arrived(Incoming& frame);
  void locate(Incoming& frame) const;
  bool find_in_slot(Incoming& frame);
  bool find_elsewhere(Incoming& frame);
  bool find_message(Incoming& frame);
  bool has_key_of(const Incoming& frame);
  bool are_messages_done();
  ompi_request_t* start_send(int reader, const TypedBuffer& data, int tag,
                             mca_pml_base_send_mode_t mode = MCA_PML_BASE_SEND_STANDARD);
  ompi_request_t* start_receive(int writer, const TypedBuffer& room, int tag);
  size_t finish(ompi_request_t*& request);

  Team* team_ = nullptr;
  CallId id_{};
  Task task_;
  std::coroutine_handle<> waiting_;
  Wait wait_ = Wait::nothing;
  bool may_probe_ = false;
  bool has_shared_header_ = false;
  bool has_shared_data_ = false;
  bool has_messages_ = false;
  int error_ = MPI_SUCCESS;
  size_t bytes_sent_ = 0;  // In plain messages.

  // The frame being written.
  Draft draft_{};
  SlotAddress address_;
  size_t bytes_ = 0;
  std::span<const int> readers_;
  size_t slot_reader_count_ = 0;
  CollectiveBuffer::Reservation reservation_;
  size_t refusals_ = 0;
  Clock::time_point refused_since_{};

  std::vector<Incoming> frames_;
  size_t arrived_ = 0;  // All before this one have.
  std::vector<Message> messages_;
  std::vector<Buffer> sent_copies_;
  std::vector<PacedEdge*> closed_edges_;
  std::array<LocalRank, RankList::kCapacity> slot_readers_;
};

}  // namespace sm_ll::coll
