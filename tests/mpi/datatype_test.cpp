// Derived datatypes. Each shape knows where its bytes lie, so that no result is checked with MPI's own
// packing.
#include <array>
#include <complex>

#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

enum class Spelling { kVector, kResized, kBackwards, kNegativeLowerBound, kAbsolute, kOffset };

// Blocks of `block` bytes, `stride` bytes apart, and the way that MPI is told so.
struct Shape {
  int block;
  int stride;
  Spelling spelling;
};

constexpr Shape kShapes[] = {
    {1, 1, Spelling::kVector},       {1, 2, Spelling::kVector},       {8, 24, Spelling::kResized},
    {3, 7, Spelling::kBackwards},    {5040, 5101, Spelling::kVector}, {24, 40, Spelling::kNegativeLowerBound},
    {120, 128, Spelling::kAbsolute}, {8, 8, Spelling::kAbsolute},     {12, 12, Spelling::kOffset}};

class ShapedBuffer {
 public:
  ShapedBuffer(Shape shape, int size)
      : shape_(shape), size_(size), memory_(Payload::blank(size / shape.block * shape.stride, 3)) {
    const int blocks = size / shape.block;
    if (shape.spelling == Spelling::kVector) {
      MPI_Type_vector(blocks, shape.block, shape.stride, MPI_BYTE, &type);
    } else if (shape.spelling == Spelling::kBackwards) {
      MPI_Type_vector(blocks, shape.block, -shape.stride, MPI_BYTE, &type);
      address = memory_.data() + position(0);
    } else {
      MPI_Aint start = 0;
      if (shape.spelling == Spelling::kNegativeLowerBound) start = -16;
      if (shape.spelling == Spelling::kOffset) start = 40;
      address = memory_.data() - start;
      if (shape.spelling == Spelling::kAbsolute) {
        MPI_Get_address(memory_.data(), &start);
        address = MPI_BOTTOM;
      }
      MPI_Datatype block = MPI_DATATYPE_NULL;
      MPI_Type_create_hindexed_block(1, shape.block, &start, MPI_BYTE, &block);
      MPI_Type_create_resized(block, start, shape.stride, &type);
      MPI_Type_free(&block);
      count = blocks;
    }
    MPI_Type_commit(&type);
  }

  void scatter(std::span<const std::byte> message) {
    int index = 0;
    for (const std::byte value : message) memory_.data()[position(index++)] = value;
  }

  void require_holds(uint64_t key, int length) {
    Payload message = Payload::blank(length);
    int index = 0;
    for (std::byte& value : message.bytes())
      value = std::exchange(memory_.data()[position(index++)], Payload::kBlank);
    message.require_holds(key);
    memory_.require_blank_from(0);
  }

 private:
  [[nodiscard]] int position(int index) const {
    int block = index / shape_.block;
    if (shape_.spelling == Spelling::kBackwards) block = size_ / shape_.block - 1 - block;
    return block * shape_.stride + index % shape_.block;
  }

  Shape shape_;
  int size_;
  Payload memory_;

 public:
  void* address = memory_.data();
  int count = 1;
  MPI_Datatype type = MPI_DATATYPE_NULL;
};

int round_up(int size, int block) { return (size + block - 1) / block * block; }

// The message may end within one of the receiver's blocks. Both types are freed while they are in use.
void pass_round(Ring ring, Shape send_shape, Shape receive_shape, int least, bool posted_first) {
  begin_step(fmt::format("{} bytes, blocks of {} in {} to blocks of {} in {}", least, send_shape.block,
                         send_shape.stride, receive_shape.block, receive_shape.stride));
  const int size = round_up(least, send_shape.block);
  ShapedBuffer out(send_shape, size);
  out.scatter(Payload::filled(size, key_of(rank_in())).bytes());
  ShapedBuffer in(receive_shape, round_up(size, receive_shape.block));

  std::vector<MPI_Request> requests;
  const auto post = [&] {
    MPI_Irecv(in.address, in.count, in.type, ring.from, 0, MPI_COMM_WORLD, &requests.emplace_back());
    MPI_Type_free(&in.type);
  };
  if (posted_first) post();
  MPI_Isend(out.address, out.count, out.type, ring.to, 0, MPI_COMM_WORLD, &requests.emplace_back());
  MPI_Type_free(&out.type);
  if (!posted_first) {
    MPI_Probe(ring.from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    post();
  }
  wait_all(requests);
  in.require_holds(key_of(ring.from), size);
}

void pass_every_pair_of_shapes(Ring ring) {
  bool posted_first = false;
  for (const Shape& send_shape : kShapes) {
    for (const Shape& receive_shape : kShapes) {
      for (const int size : {1, 200, 3000, 9000, 9000 + scaled(70'000)}) {
        posted_first = !posted_first;
        pass_round(ring, send_shape, receive_shape, size, posted_first);
      }
    }
  }
}

TEST(Datatypes, EveryShapeToEveryShape) {
  for (const Ring ring : rings()) pass_every_pair_of_shapes(ring);
}

// Pieces of the message end in the middle of such elements.
TEST(Datatypes, ElementsOfThirtyTwoBytesBetweenGaps) {
  struct Record {
    int number;
    std::complex<long double> value;
    bool operator==(const Record&) const = default;
  };
  const std::array lengths{1, 1};
  const std::array<MPI_Aint, 2> offsets{offsetof(Record, number), offsetof(Record, value)};
  const std::array<MPI_Datatype, 2> types{MPI_INT, MPI_C_LONG_DOUBLE_COMPLEX};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, lengths.data(), offsets.data(), types.data(), &type);
  MPI_Type_commit(&type);
  constexpr int kRecords = 5000;
  std::vector<Record> sent;
  sent.reserve(kRecords);
  for (int index = 0; index < kRecords; ++index) sent.push_back({index, {index / 3.0L, index / 7.0L}});
  for (const Ring ring : rings()) {
    std::vector<Record> received(kRecords + 1);
    MPI_Sendrecv(sent.data(), kRecords, type, ring.to, 0, received.data(), kRecords + 1, type, ring.from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    received.pop_back();
    require(received == sent, "the records differ");
  }
  MPI_Type_free(&type);
}

TEST(Datatypes, ToSelf) { pass_every_pair_of_shapes({rank_in(), rank_in()}); }

TEST(Datatypes, LargerThanThePool) {
  for (const Ring ring : rings()) {
    pass_round(ring, kShapes[2], kShapes[4], scaled(3 * kMiB), true);
    pass_round(ring, kShapes[4], kShapes[0], scaled(3 * kMiB), false);
  }
}

TEST(Datatypes, EmptyMessageOfADerivedType) {
  for (const Shape& shape : kShapes) pass_round(rings()[0], shape, shape, 0, true);
}

TEST(Datatypes, BlockingAndBufferedSends) {
  const BsendSpace space(4 * kMiB);
  const Ring ring = rings().back();
  for (auto* send : {MPI_Send, MPI_Ssend, MPI_Bsend}) {
    for (const int size : {24, 240, 2400, 240'000}) {
      ShapedBuffer out(kShapes[5], size);
      out.scatter(Payload::filled(size, 1).bytes());
      Transfers transfers;
      transfers.receive(size, 1, ring.from);
      send(out.address, out.count, out.type, ring.to, 0, MPI_COMM_WORLD);
      transfers.finish();

      ShapedBuffer in(kShapes[2], size);
      transfers.send(size, 2, ring.to);
      MPI_Recv(in.address, in.count, in.type, ring.from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      in.require_holds(2, size);
      transfers.finish();
      MPI_Type_free(&in.type);
      MPI_Type_free(&out.type);
    }
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
