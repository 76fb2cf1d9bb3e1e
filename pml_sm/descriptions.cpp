#include "pml_sm/descriptions.hpp"

#include <algorithm>

#include "mca/compat/request.hpp"
#include "mca/runtime/wording.hpp"
#include "ompi/mca/pml/base/pml_base_request.h"
#include "pml_sm/request.hpp"

namespace sm_ll::lane {
namespace {

// The oldest few kinds of entry in one kind of queue.
class Listing {
 public:
  void add(const ompi_communicator_t* communicator, Pattern pattern, size_t bytes) {
    auto group = std::ranges::find_if(groups_, [&](const Group& its) {
      return its.communicator == communicator && its.pattern.key() == pattern.key();
    });
    if (group == groups_.end()) {
      if (groups_.size() == kMaxGroups) return void(++others_);
      group = groups_.insert(group, {communicator, pattern});
    }
    ++group->count;
    group->bytes += bytes;
  }

  std::string lines(const std::string& heading, const std::string& noun) const {
    const std::string start = "\n" + heading + ": ";
    std::string text;
    for (const Group& group : groups_) {
      text += start + mca::counted(group.count, noun) + " (" + mca::in_bytes(group.bytes) + ") from " +
              mca::describe_envelope(*group.communicator, group.pattern.source(), group.pattern.tag());
    }
    return others_ != 0 ? text + start + mca::counted(others_, "other " + noun) : text;
  }

 private:
  static constexpr size_t kMaxGroups = 4;
  struct Group {
    const ompi_communicator_t* communicator;
    Pattern pattern;
    size_t count = 0;
    size_t bytes = 0;
  };

  std::vector<Group> groups_;
  size_t others_ = 0;
};

}  // namespace

WaitSubject subject_of(const ompi_request_t& request) {
  if (const Request* ours = Request::from(request)) {
    const Call& call = ours->arguments();
    return subject_of(ours->is_send() ? WaitSubject::Kind::send : WaitSubject::Kind::receive,
                      call.communicator, call.rank, call.tag);
  }
  if (request.req_type == OMPI_REQUEST_COLL)
    return {WaitSubject::Kind::collective, Awaited::unknown, request.req_mpi_object.comm};

  const std::string_view its_class = reinterpret_cast<const opal_object_t&>(request).obj_class->cls_name;
  const bool is_send = its_class == "mca_pml_ob1_send_request_t";
  if (!is_send && its_class != "mca_pml_ob1_recv_request_t") return {};
  const auto& base = reinterpret_cast<const mca_pml_base_request_t&>(request);
  return {is_send ? WaitSubject::Kind::send : WaitSubject::Kind::receive, Awaited::unknown, base.req_comm,
          base.req_peer, base.req_tag};
}

WaitSubject subject_of_any(std::span<ompi_request_t*> requests, Awaited awaited) {
  const auto is_active = [](const ompi_request_t* request) { return !mca::is_inactive(*request); };
  WaitSubject subject = subject_of(**std::ranges::find_if(requests, is_active));
  subject.awaited = awaited;
  subject.alternatives = static_cast<size_t>(std::ranges::count_if(requests, is_active)) - 1;
  return subject;
}

std::string describe_unmatched() {
  Listing messages;
  Listing receives;
  for (const bool is_users : {true, false}) {
    for (const Context* context : Contexts::all()) {
      if (context == nullptr || context->communicator == nullptr) continue;
      const Matcher::Queues& queues = is_users ? context->matcher.user : context->matcher.library;
      queues.unexpected.for_each([&](const Unexpected& message) {
        messages.add(context->communicator, message.pattern, message.bytes);
      });
      if (!is_users) continue;
      queues.posted.for_each([&](const Receive& receive) {
        receives.add(context->communicator, receive.pattern, receive.capacity);
      });
    }
  }
  return messages.lines("unmatched", "message") + receives.lines("posted", "receive");
}

}  // namespace sm_ll::lane
