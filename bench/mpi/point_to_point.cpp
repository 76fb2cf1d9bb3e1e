// Cases of two-sided messages.
#include <algorithm>
#include <array>
#include <thread>

#include "bench/mpi/buffer.hpp"
#include "bench/mpi/catalog.hpp"

namespace sm_ll::bench {
namespace {

constexpr int kData = 1;
constexpr int kSignal = 2;
constexpr int kThreadTags = 10;

// One round trip, which rank 0 starts.
template <typename Send, typename Receive>
void rally(const Trial& trial, Send send, Receive receive) {
  if (trial.rank == 0) send();
  receive();
  if (trial.rank != 0) send();
}

void send(const Trial& trial, const Buffer& out) {
  MPI_Send(out.at(), trial.bytes, MPI_BYTE, trial.next, kData, trial.comm);
}

void receive(const Trial& trial, Buffer& in, int source, int tag = kData) {
  MPI_Recv(in.at(), trial.bytes, MPI_BYTE, source, tag, trial.comm, MPI_STATUS_IGNORE);
}

void signal(const Trial& trial, int from, int tag) {
  if (trial.rank == from) {
    MPI_Send(nullptr, 0, MPI_BYTE, trial.next, tag, trial.comm);
  } else {
    MPI_Recv(nullptr, 0, MPI_BYTE, from, tag, trial.comm, MPI_STATUS_IGNORE);
  }
}

void ping_pong_with(Trial& trial, int source, int tag, int out_misalignment, int in_misalignment) {
  const Buffer out(trial.bytes, Origin{trial.rank}, out_misalignment);
  Buffer in(trial.bytes, in_misalignment);
  const auto serve = [&] { send(trial, out); };
  const auto await = [&] { receive(trial, in, source, tag); };
  const auto step = [&] { rally(trial, serve, await); };
  trial.time(2, step, [&] { return in.take({trial.next}); });
}

void ping_pong(Trial& trial) { ping_pong_with(trial, trial.next, kData, 0, 0); }
void unaligned(Trial& trial) { ping_pong_with(trial, trial.next, kData, 3, 41); }
void wildcard(Trial& trial) { ping_pong_with(trial, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, 0); }

constexpr std::uint64_t kStampStep = 0x0101010101010101;

void fresh(Trial& trial) {
  const Buffer out(trial.bytes);
  Buffer in(trial.bytes);
  std::uint64_t stamp = 0;
  bool intact = true;
  const auto serve = [&] {
    out.write_all(stamp);
    send(trial, out);
  };
  const auto await = [&] {
    receive(trial, in, trial.next);
    intact &= in.read_all(stamp);
  };
  const auto step = [&] {
    stamp += kStampStep;
    rally(trial, serve, await);
  };
  trial.time(2, step, [&] { return intact; });
}

void exchange(Trial& trial) {
  const Buffer out(trial.bytes);
  Buffer in(trial.bytes);
  std::uint64_t stamp = 0;
  bool intact = true;
  const auto step = [&] {
    stamp += kStampStep;
    out.write_all(stamp);
    MPI_Sendrecv(out.at(), trial.bytes, MPI_BYTE, trial.next, kData, in.at(), trial.bytes, MPI_BYTE,
                 trial.previous, kData, trial.comm, MPI_STATUS_IGNORE);
    intact &= in.read_all(stamp);
  };
  trial.time(1, step, [&] { return intact; });
}

void persistent(Trial& trial) {
  const Buffer out(trial.bytes, Origin{trial.rank});
  Buffer in(trial.bytes);
  MPI_Request sending{};
  MPI_Request receiving{};
  MPI_Send_init(out.at(), trial.bytes, MPI_BYTE, trial.next, kData, trial.comm, &sending);
  MPI_Recv_init(in.at(), trial.bytes, MPI_BYTE, trial.next, kData, trial.comm, &receiving);
  const auto once = [](MPI_Request& request) {
    return [&request] {
      MPI_Start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    };
  };
  const auto step = [&] { rally(trial, once(sending), once(receiving)); };
  trial.time(2, step, [&] { return in.take({trial.next}); });
  MPI_Request_free(&sending);
  MPI_Request_free(&receiving);
}

// Every other block of so many doubles, on both sides.
void strided(Trial& trial, int doubles) {
  const int block = doubles * static_cast<int>(sizeof(double));
  const int blocks = trial.bytes / block;
  const Buffer out(2 * trial.bytes, Origin{trial.rank});
  Buffer in(2 * trial.bytes, Origin{trial.rank});
  MPI_Datatype type{};
  MPI_Type_vector(blocks, doubles, 2 * doubles, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  const auto serve = [&] { MPI_Send(out.at(), 1, type, trial.next, kData, trial.comm); };
  const auto await = [&] { MPI_Recv(in.at(), 1, type, trial.next, kData, trial.comm, MPI_STATUS_IGNORE); };
  const Buffer theirs(2 * trial.bytes, Origin{trial.next});
  const auto check = [&] {
    bool intact = true;
    for (int start = 0; start < 2 * blocks * block; start += 2 * block) {
      const int gap = start + block;
      intact &= std::equal(in.at(start), in.at(gap), theirs.at(start)) &&
                std::equal(in.at(gap), in.at(gap + block), out.at(gap));
      std::fill(in.at(start), in.at(gap), std::byte{});
    }
    return intact;
  };
  const auto step = [&] { rally(trial, serve, await); };
  trial.time(2, step, check);
  MPI_Type_free(&type);
}

void yield_until_done(std::span<MPI_Request> requests) {
  for (int done = 0, polls = 1; done == 0; ++polls) {
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (polls % 16 == 0) std::this_thread::yield();
  }
}

// A burst of non-blocking sends from rank 0, each to a place of its own on rank 1.
class Burst {
 public:
  Burst(const Trial& trial, int tag)
      : trial_(trial),
        tag_(tag),
        length_(std::clamp(4 * kMiB / std::max(trial.bytes, 1), 2, 64)),
        out_(trial.bytes, Origin{0}),
        in_(trial.bytes * length_),
        requests_(static_cast<std::size_t>(length_)) {}

  int length() const { return length_; }

  void post() {
    int offset = 0;
    for (MPI_Request& request : requests_) {
      if (trial_.rank == 0) {
        MPI_Isend(out_.at(), trial_.bytes, MPI_BYTE, 1, tag_, trial_.comm, &request);
      } else {
        MPI_Irecv(in_.at(offset), trial_.bytes, MPI_BYTE, 0, tag_, trial_.comm, &request);
      }
      offset += trial_.bytes;
    }
  }

  void finish() {
    MPI_Waitall(length_, requests_.data(), MPI_STATUSES_IGNORE);
    signal(trial_, 1, tag_);
  }

  // Threads may share a core. If they spun, the scheduler's time slice would be all that we measure.
  void run_yielding(long bursts) {
    for (long i = 0; i < bursts; ++i) {
      post();
      yield_until_done(requests_);
      MPI_Request answer{};
      if (trial_.rank == 0) MPI_Irecv(nullptr, 0, MPI_BYTE, 1, tag_, trial_.comm, &answer);
      if (trial_.rank == 1) MPI_Isend(nullptr, 0, MPI_BYTE, 0, tag_, trial_.comm, &answer);
      yield_until_done({&answer, 1});
    }
  }

  bool take() {
    bool intact = true;
    for (int i = 0; i < length_ && trial_.rank == 1; ++i)
      intact &= in_.take(i * trial_.bytes, trial_.bytes, {0});
    return intact;
  }

 private:
  const Trial& trial_;
  int tag_;
  int length_;
  Buffer out_;
  Buffer in_;
  std::vector<MPI_Request> requests_;
};

void stream(Trial& trial) {
  Burst burst(trial, kData);
  const auto step = [&] {
    burst.post();
    burst.finish();
  };
  trial.time(burst.length(), step, [&] { return burst.take(); });
}

// The signal is sent behind the burst and received before it.
void unexpected(Trial& trial) {
  Burst burst(trial, kData);
  const auto step = [&] {
    if (trial.rank == 0) burst.post();
    signal(trial, 0, kSignal);
    if (trial.rank == 1) burst.post();
    burst.finish();
  };
  trial.time(burst.length(), step, [&] { return burst.take(); });
}

void concurrent(Trial& trial) {
  Burst first(trial, kThreadTags);
  Burst second(trial, kThreadTags + 1);
  trial.effort.sample_seconds *= 3;  // Each sample also starts a thread.
  const auto run = [&](long bursts) {
    const std::jthread other([&] { second.run_yielding(bursts); });
    first.run_yielding(bursts);
  };
  trial.time_runs(2 * first.length(), run, [&] { return first.take() && second.take(); });
}

void halo(Trial& trial) {
  const int bytes = trial.bytes;
  const Buffer out(2 * bytes, Origin{trial.rank});
  Buffer in(2 * bytes);
  std::array<MPI_Request, 4> requests{};
  const auto step = [&] {
    MPI_Irecv(in.at(), bytes, MPI_BYTE, trial.previous, 0, trial.comm, &requests[0]);
    MPI_Irecv(in.at(bytes), bytes, MPI_BYTE, trial.next, 1, trial.comm, &requests[1]);
    MPI_Isend(out.at(), bytes, MPI_BYTE, trial.next, 0, trial.comm, &requests[2]);
    MPI_Isend(out.at(bytes), bytes, MPI_BYTE, trial.previous, 1, trial.comm, &requests[3]);
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  };
  trial.time(1, step, [&] {
    return in.take(0, bytes, {trial.previous}) && in.take(bytes, bytes, {trial.next, bytes});
  });
}

void many_to_one(Trial& trial) {
  const Buffer out(trial.bytes, Origin{trial.rank});
  Buffer in(trial.bytes);
  MPI_Status last{};
  const auto step = [&] {
    if (trial.rank != 0) MPI_Send(out.at(), trial.bytes, MPI_BYTE, 0, kData, trial.comm);
    for (int i = 1; i < trial.ranks && trial.rank == 0; ++i) {
      MPI_Recv(in.at(), trial.bytes, MPI_BYTE, MPI_ANY_SOURCE, kData, trial.comm, &last);
    }
  };
  trial.time(trial.ranks - 1, step, [&] { return trial.rank != 0 || in.take({last.MPI_SOURCE}); });
}

}  // namespace

void add_point_to_point(Catalog& catalog) {
  constexpr Ranks kPair = Ranks::kFirstTwo;
  const Catalog cases{
      {"p2p/pingpong",
       kPair,
       {0, 8, 64, 256, kKiB, 3000, 4 * kKiB, 8 * kKiB, 16 * kKiB, 20'000, 64 * kKiB, 120'000, 256 * kKiB,
        kMiB, 4 * kMiB, 16 * kMiB},
       ping_pong},
      {"p2p/fresh",
       kPair,
       {8, 256, 4 * kKiB, 16 * kKiB, 64 * kKiB, 120'000, kMiB, 4 * kMiB, 16 * kMiB},
       fresh},
      {"p2p/exchange", Ranks::kAll, {kKiB, 20'000, 120'000, kMiB}, exchange},
      {"p2p/unaligned", kPair, {13, 1001, 20'001, 1'000'003}, unaligned},
      {"p2p/wildcard", kPair, {8, 4 * kKiB}, wildcard},
      {"p2p/persistent", kPair, {8, 64 * kKiB}, persistent},
      {"p2p/strided_fine", kPair, {kKiB, 128 * kKiB}, [](Trial& trial) { strided(trial, 1); }},
      {"p2p/strided_coarse", kPair, {16 * kKiB, kMiB}, [](Trial& trial) { strided(trial, 128); }},
      {"p2p/stream", kPair, {8, 256, 4 * kKiB, 64 * kKiB, kMiB}, stream},
      {"p2p/unexpected", kPair, {8, 2 * kKiB, 64 * kKiB}, unexpected},
      {"p2p/halo", Ranks::kAll, {8, 2 * kKiB, 64 * kKiB, kMiB}, halo},
      {"p2p/many_to_one", Ranks::kAll, {8, 2 * kKiB}, many_to_one},
      {"threads/pingpong", kPair, {8, 2 * kKiB, 64 * kKiB}, ping_pong},
      {"threads/stream", kPair, {8, 2 * kKiB}, stream},
      {"threads/concurrent", kPair, {8}, concurrent},
  };
  catalog.insert(catalog.end(), cases.begin(), cases.end());
}

}  // namespace sm_ll::bench
