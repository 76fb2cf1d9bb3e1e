// The end of a request: its error, what it releases, and how much one call completes.
#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

// Each returns the error of the one request, as a program would find it.
using Completer = int (*)(MPI_Request*, MPI_Status*);

int in_status(int error, const MPI_Status* status) {
  if (error != MPI_ERR_IN_STATUS) return error;
  return status != MPI_STATUSES_IGNORE ? status->MPI_ERROR : MPI_ERR_TRUNCATE;
}

template <class Test>
int until_done(Test&& test) {
  int error = MPI_SUCCESS;
  for (int done = 0; done == 0 && error == MPI_SUCCESS;) error = test(&done);
  return error;
}

int ignored = 0;

constexpr std::pair<const char*, Completer> kCompleters[] = {
    {"Wait", MPI_Wait},
    {"Waitall", [](MPI_Request* one, MPI_Status* to) { return in_status(MPI_Waitall(1, one, to), to); }},
    {"Waitany", [](MPI_Request* one, MPI_Status* to) { return MPI_Waitany(1, one, &ignored, to); }},
    {"Waitsome",
     [](MPI_Request* one, MPI_Status* to) {
       int count = 0;
       return in_status(MPI_Waitsome(1, one, &count, &ignored, to), to);
     }},
    {"Test", [](MPI_Request* one,
                MPI_Status* to) { return until_done([=](int* done) { return MPI_Test(one, done, to); }); }},
    {"Testall",
     [](MPI_Request* one, MPI_Status* to) {
       return in_status(until_done([=](int* done) { return MPI_Testall(1, one, done, to); }), to);
     }},
    {"Testany",
     [](MPI_Request* one, MPI_Status* to) {
       return until_done([=](int* done) { return MPI_Testany(1, one, &ignored, done, to); });
     }},
    {"Testsome", [](MPI_Request* one, MPI_Status* to) {
       return in_status(until_done([=](int* done) { return MPI_Testsome(1, one, done, &ignored, to); }), to);
     }}};

int handled_errors = 0;

void count_error(MPI_Comm*, int*, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  ++handled_errors;
  Transfers transfers(MPI_COMM_SELF);  // A handler may call MPI.
  transfers.send(8, 1, 0);
  transfers.receive(8, 1, 0);
  transfers.finish();
}

TEST(Errors, EveryWaitAndTestReportsTruncation) {
  const Communicator comm = Communicator::with_handler(count_error);
  for (const Ring ring : rings()) {
    for (const auto& [name, complete] : kCompleters) {
      for (unsigned choices = 0; choices < 16; ++choices) {
        const auto chosen = [&](int bit) { return (choices >> bit & 1) != 0; };
        begin_step(fmt::format("MPI_{}, variant {}", name, choices));
        Transfers transfers(comm);
        if (chosen(0)) {
          transfers.send(8, 1, ring.to);
          MPI_Probe(ring.from, 0, comm, MPI_STATUS_IGNORE);
        }
        Payload in = Payload::blank(8);
        MPI_Request request = MPI_REQUEST_NULL;
        (chosen(1) ? MPI_Recv_init : MPI_Irecv)(in.data(), 4, MPI_BYTE,
                                                chosen(2) ? MPI_ANY_SOURCE : ring.from, 0, comm, &request);
        if (chosen(1)) MPI_Start(&request);
        if (!chosen(0)) transfers.send(8, 1, ring.to);

        handled_errors = 0;
        MPI_Status status;
        int error_class = MPI_SUCCESS;
        MPI_Error_class(complete(&request, chosen(3) ? MPI_STATUS_IGNORE : &status), &error_class);
        require(error_class == MPI_ERR_TRUNCATE && handled_errors == 1, "error class {}, handled {} times",
                error_class, handled_errors);
        in.require_blank_from(4);
        if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
        transfers.finish();
      }
    }
    MPI_Barrier(comm);
  }
}

TEST(Errors, WaitallLeavesTheOthersPending) {
  const Communicator comm = Communicator::duplicate();
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const Ring ring = rings().back();
  std::array<int, 2> numbers{};
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Irecv(numbers.data(), 0, MPI_INT, ring.from, 0, comm, requests.data());
  MPI_Irecv(&numbers[1], 1, MPI_INT, ring.from, 1, comm, &requests[1]);
  const int number = 5;
  MPI_Send(&number, 1, MPI_INT, ring.to, 0, comm);
  ASSERT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_EQ(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE);
  EXPECT_EQ(statuses[1].MPI_ERROR, MPI_ERR_PENDING);
  MPI_Barrier(comm);
  MPI_Send(&number, 1, MPI_INT, ring.to, 1, comm);
  EXPECT_EQ(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_SUCCESS);
  EXPECT_EQ(numbers[1], number);
}

// Its last release runs a callback that communicates, and then sets the flag.
MPI_Datatype type_with_callback(bool& has_run) {
  const std::array lengths{1, 2, 1};
  const std::array offsets{0, 3, 9};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_indexed(3, lengths.data(), offsets.data(), MPI_INT, &type);
  MPI_Type_commit(&type);
  const auto on_delete = [](MPI_Datatype, int, void* flag, void*) {
    Transfers transfers(MPI_COMM_SELF);
    transfers.receive(100'000, 1, 0);
    transfers.send(100'000, 1, 0);
    transfers.finish();
    *static_cast<bool*>(flag) = true;
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Type_set_attr(type, key, &has_run);
  MPI_Type_free_keyval(&key);
  return type;
}

TEST(Lane, CallbacksOfAFreedDatatypeMayCommunicate) {
  const Ring ring = rings()[0];
  for (const bool frees_requests : {false, true}) {
    std::array<bool, 2> has_run{};
    std::array<int, 10> out{1, 0, 0, 2, 3, 0, 0, 0, 0, 4};
    std::array<int, 10> in{};
    std::vector<MPI_Request> requests(2);
    for (const size_t index : {0UL, 1UL}) {
      MPI_Datatype type = type_with_callback(has_run[index]);
      index == 0 ? MPI_Irecv(in.data(), 1, type, ring.from, 0, MPI_COMM_WORLD, requests.data())
                 : MPI_Issend(out.data(), 1, type, ring.to, 0, MPI_COMM_WORLD, &requests[1]);
      MPI_Type_free(&type);
      if (frees_requests) MPI_Request_free(&requests[index]);
      MPI_Barrier(MPI_COMM_WORLD);
    }
    wait_all(requests);
    while (frees_requests && !(has_run[0] && has_run[1])) has_arrived(ring.from, 1);
    EXPECT_TRUE(has_run[0] && has_run[1]);
    EXPECT_EQ(in, out);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// Rank 0 sends on a communicator that rank 1 has freed. The next one, with the same id, has rank 0 or not.
TEST(Lane, FreedCommunicatorsMessageNeverReachesTheNext) {
  SM_LL_NEEDS_RANKS(3);
  const Communicator others = Communicator::split(rank_in() == 0 ? 0 : 1, -rank_in());
  for (int round = 0; round < 12; ++round) {
    const bool keeps_sender = round % 2 == 0;
    const int size = kTypicalSizes[static_cast<size_t>(round) % std::size(kTypicalSizes)];
    Communicator comm = Communicator::duplicate();
    if (rank_in() != 0) comm = Communicator(MPI_COMM_NULL);
    if (rank_in() != 0 && !keeps_sender) comm = Communicator::duplicate(others);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_in() == 0) {
      MPI_Ssend(Payload::filled(size, 1).data(), size, MPI_BYTE, 1, 0, comm);  // Ends when it is dropped.
      comm = Communicator(MPI_COMM_NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (keeps_sender) comm = Communicator::duplicate();
    const int receiver = keeps_sender ? 1 : size_of() - 2;
    if (comm != MPI_COMM_NULL && rank_in(comm) == 0) send_checked(size + 1, 2, receiver, 0, comm);
    if (rank_in() == 1) receive_checked(size + 1, 2, MPI_ANY_SOURCE, 0, comm);
  }
}

TEST(Lane, OneCallTakesAllThatHasArrived) {
  constexpr int kMessages = 100;
  for (const bool waits : {true, false}) {
    Transfers in(MPI_COMM_SELF);
    Transfers out(MPI_COMM_SELF);
    for (int tag = 0; tag < kMessages; ++tag) in.receive(8, key_of(tag), 0, tag);
    for (int tag = 0; tag < kMessages; ++tag) out.send(8, key_of(tag), 0, tag);
    std::vector<int> indices(kMessages);
    int count = 0;
    if (waits) MPI_Waitsome(kMessages, in.requests().data(), &count, indices.data(), MPI_STATUSES_IGNORE);
    EXPECT_TRUE(waits ? count == kMessages : is_complete(in.requests().back())) << count;
    wait_all(in.requests());
    out.finish();
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
