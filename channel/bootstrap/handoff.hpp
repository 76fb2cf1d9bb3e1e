// Hands a segment's descriptor to another process of the same user, without waiting for that process.
#pragma once

#include <optional>
#include <string>

#include "channel/bootstrap/modex_record.hpp"
#include "channel/plan/plan.hpp"
#include "posix/file_descriptor.hpp"

namespace sm_ll {

struct Invitation {
  ModexRecord from;
  Token to{};  // Only someone who has seen the receiver's record knows all of it.
  PlanInputs inputs;
  uint32_t rank = 0;     // The receiver's place.
  uint32_t is_home = 0;  // The segment of the receiver's own job.
};

struct ReceivedInvitation {
  Invitation invitation;
  FileDescriptor segment;
};

class Handoff {
 public:
  // Listens on an abstract socket, which leaves nothing behind. Ranks in different network namespaces
  // cannot reach that, so until stop_using_folder it also listens in the job's folder, if one is given.
  Handoff(const Token& token, std::string folder);
  Handoff(const Handoff&) = delete;
  Handoff& operator=(const Handoff&) = delete;
  ~Handoff() { stop_using_folder(); }

  // False if it must be tried again later. Throws if the peer cannot be reached at all.
  bool send(const Invitation& invitation, const FileDescriptor& segment) const;

  // Waits at most so long for one to arrive.
  std::optional<ReceivedInvitation> receive(int milliseconds);

  void stop_using_folder();

 private:
  Token token_;
  std::string folder_;
  FileDescriptor abstract_;
  FileDescriptor in_folder_;
  FileDescriptor connection_;  // Accepted, but its invitation has not arrived yet.
};

}  // namespace sm_ll
