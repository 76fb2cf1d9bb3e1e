// Every predefined operation on every type that it allows, and operations of the user's.
#include <algorithm>
#include <array>
#include <complex>

#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"

namespace sm_ll::mpi_test {
namespace {

template <class Value, class Index>
struct Located {
  Value value;
  Index index;
  bool operator==(const Located&) const = default;
};

// Integers use all their bits, with many zeros. Other numbers are so small that no order rounds them.
template <class T>
T operand(uint64_t key, T* /*type*/) {
  if constexpr (std::is_same_v<T, bool>) return key % 3 != 0;
  if constexpr (std::is_integral_v<T>) return key % 7 == 0 ? T{} : static_cast<T>(scramble(key));
  return static_cast<T>(static_cast<int>(key % 5) - 2);
}
template <class T>
std::complex<T> operand(uint64_t key, std::complex<T>* /*type*/) {
  return {static_cast<T>(key % 3), static_cast<T>(key / 3 % 2)};
}
template <class Value, class Index>
Located<Value, Index> operand(uint64_t key, Located<Value, Index>* /*type*/) {
  return {static_cast<Value>(static_cast<int>(key % 3) - 1), static_cast<Index>(key / 3 % 100)};
}

// Enough for the vector loops and their tails.
constexpr int kOperands = 131;

template <class T, class Combine>
void check(MPI_Datatype type, MPI_Op operation, MPI_Comm inter, Combine combine) {
  using Operands = std::array<T, kOperands>;
  const auto values_of = [](int rank) {
    Operands values;
    for (int index = 0; T& value : values) value = operand(key_of(rank, index++), &value);
    return values;
  };
  const auto reduced = [&](int first, int end, int stride) {
    Operands result = values_of(first);
    for (int rank = first + stride; rank < end; rank += stride)
      std::ranges::transform(result, values_of(rank), result.begin(), combine);
    return result;
  };
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0;
  MPI_Type_get_name(type, name, &length);
  const auto expect = [&](const Operands& result, const Operands& wanted, const char* call) {
    EXPECT_TRUE(result == wanted) << call << " of " << name << " with operation " << MPI_Op_c2f(operation);
  };

  const Operands own = values_of(rank_in());
  Operands result = values_of(1);
  MPI_Reduce_local(values_of(0).data(), result.data(), kOperands, type, operation);
  expect(result, reduced(0, 2, 1), "reduce_local");
  MPI_Scan(own.data(), result.data(), kOperands, type, operation, MPI_COMM_WORLD);
  expect(result, reduced(0, rank_in() + 1, 1), "scan");
  for (const Mode mode : kModes) {
    call_in(mode, 1, SM_LL_FORMS(Allreduce, Iallreduce), own.data(), result.data(), kOperands, type,
            operation, MPI_COMM_WORLD);
    expect(result, reduced(0, size_of(), 1), "allreduce");
    call_in(mode, 1, SM_LL_FORMS(Allreduce, Iallreduce), own.data(), result.data(), kOperands, type,
            operation, inter);
    expect(result, reduced(1 - rank_in() % 2, size_of(), 2), "allreduce between groups");
  }
}

class PredefinedOperations : public testing::Test {
 protected:
  template <class T>
  void sums(MPI_Datatype type) {
    if constexpr (std::is_integral_v<T>) {
      const auto wide = [](T value) {
        return static_cast<uint64_t>(static_cast<std::make_unsigned_t<T>>(value));
      };
      check<T>(type, MPI_SUM, inter_,
               [=](T left, T right) { return static_cast<T>(wide(left) + wide(right)); });
      check<T>(type, MPI_PROD, inter_,
               [=](T left, T right) { return static_cast<T>(wide(left) * wide(right)); });
    } else {
      check<T>(type, MPI_SUM, inter_, std::plus<T>());
      check<T>(type, MPI_PROD, inter_, std::multiplies<T>());
    }
  }
  template <class T>
  void reals(std::initializer_list<MPI_Datatype> types) {
    for (MPI_Datatype type : types) {
      sums<T>(type);
      check<T>(type, MPI_MIN, inter_, [](T left, T right) { return std::min(left, right); });
      check<T>(type, MPI_MAX, inter_, [](T left, T right) { return std::max(left, right); });
    }
  }
  template <class T>
  void bits(MPI_Datatype type) {
    check<T>(type, MPI_BAND, inter_, std::bit_and<T>());
    check<T>(type, MPI_BOR, inter_, std::bit_or<T>());
    check<T>(type, MPI_BXOR, inter_, std::bit_xor<T>());
  }
  template <class T>
  void truths(MPI_Datatype type) {
    check<T>(type, MPI_LAND, inter_, [](T left, T right) { return static_cast<T>(left && right); });
    check<T>(type, MPI_LOR, inter_, [](T left, T right) { return static_cast<T>(left || right); });
    check<T>(type, MPI_LXOR, inter_, [](T left, T right) { return static_cast<T>(!left != !right); });
  }
  // Only C's own integers have logical operations.
  template <class T>
  void integers(std::initializer_list<MPI_Datatype> of_c, std::initializer_list<MPI_Datatype> others = {}) {
    for (const auto& types : {of_c, others}) {
      reals<T>(types);
      for (MPI_Datatype type : types) bits<T>(type);
    }
    for (MPI_Datatype type : of_c) truths<T>(type);
  }
  template <class Value, class Index = int>
  void locations(MPI_Datatype type) {
    using T = Located<Value, Index>;
    for (const bool wants_max : {false, true}) {
      check<T>(type, wants_max ? MPI_MAXLOC : MPI_MINLOC, inter_, [=](T left, T right) {
        if (left.value == right.value) return left.index < right.index ? left : right;
        return (left.value > right.value) == wants_max ? left : right;
      });
    }
  }

 private:
  Communicator inter_ = Communicator::evens_and_odds();
};

TEST_F(PredefinedOperations, OnIntegers) {
  integers<int8_t>({MPI_INT8_T, MPI_SIGNED_CHAR}, {MPI_INTEGER1});
  integers<uint8_t>({MPI_UINT8_T, MPI_UNSIGNED_CHAR});
  integers<int16_t>({MPI_INT16_T, MPI_SHORT}, {MPI_INTEGER2});
  integers<uint16_t>({MPI_UINT16_T, MPI_UNSIGNED_SHORT});
  integers<int32_t>({MPI_INT32_T, MPI_INT}, {MPI_INTEGER4, MPI_INTEGER});
  integers<uint32_t>({MPI_UINT32_T, MPI_UNSIGNED});
  integers<int64_t>({MPI_INT64_T, MPI_LONG, MPI_LONG_LONG}, {MPI_INTEGER8, MPI_AINT, MPI_OFFSET, MPI_COUNT});
  integers<uint64_t>({MPI_UINT64_T, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG});
  bits<uint8_t>(MPI_BYTE);
  for (MPI_Datatype type : {MPI_C_BOOL, MPI_CXX_BOOL}) truths<bool>(type);
}

TEST_F(PredefinedOperations, OnRealAndComplexNumbers) {
  reals<float>({MPI_FLOAT, MPI_REAL, MPI_REAL4});
  reals<double>({MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8});
  reals<long double>({MPI_LONG_DOUBLE});
  for (MPI_Datatype type : {MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8})
    sums<std::complex<float>>(type);
  for (MPI_Datatype type : {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16})
    sums<std::complex<double>>(type);
  for (MPI_Datatype type : {MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX})
    sums<std::complex<long double>>(type);
}

TEST_F(PredefinedOperations, OnPairs) {
  locations<float>(MPI_FLOAT_INT);
  locations<double>(MPI_DOUBLE_INT);
  locations<long double>(MPI_LONG_DOUBLE_INT);
  locations<short>(MPI_SHORT_INT);
  locations<int>(MPI_2INT);
  locations<long>(MPI_LONG_INT);
  locations<int>(MPI_2INTEGER);
  locations<float, float>(MPI_2REAL);
  locations<double, double>(MPI_2DOUBLE_PRECISION);
}

TEST(PredefinedOperationsElsewhere, AccumulateIsRightToo) {
  struct Target {
    unsigned long least = ~0UL;
    std::array<uint8_t, 128> sums;
  } target;
  target.sums.fill(200);
  const Target own{1, target.sums};
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&target, sizeof(target), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  const int next = (rank_in() + 1) % size_of();
  MPI_Win_fence(0, window);
  MPI_Accumulate(&own.least, 1, MPI_UNSIGNED_LONG, next, 0, 1, MPI_UNSIGNED_LONG, MPI_MIN, window);
  MPI_Accumulate(own.sums.data(), 128, MPI_UINT8_T, next, offsetof(Target, sums), 128, MPI_UINT8_T, MPI_SUM,
                 window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  EXPECT_EQ(target.least, 1);
  EXPECT_EQ(std::ranges::count(target.sums, 400 % 256), 128);
}

// Each element is doubles at these offsets.
std::vector<MPI_Aint> sparse_offsets;

double& term_at(void* base, MPI_Aint offset) {
  return *reinterpret_cast<double*>(reinterpret_cast<MPI_Aint>(base) + offset);
}

void require_cheap_sum(void* base, MPI_Aint extent) {
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create(
      [](void* in, void* in_out, int*, MPI_Datatype*) {
        for (const MPI_Aint offset : sparse_offsets) term_at(in_out, offset) += term_at(in, offset);
      },
      1, &add);
  MPI_Datatype terms = MPI_DATATYPE_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(static_cast<int>(sparse_offsets.size()), 1, sparse_offsets.data(),
                                 MPI_DOUBLE, &terms);
  MPI_Type_create_resized(terms, 0, extent, &type);
  MPI_Type_commit(&type);
  for (const MPI_Aint offset : sparse_offsets) term_at(base, offset) = 1;
  const int64_t before = private_bytes();
  MPI_Allreduce(MPI_IN_PLACE, base, 1, type, add, MPI_COMM_WORLD);
  EXPECT_LE(private_bytes() - before, kMiB);
  for (const MPI_Aint offset : sparse_offsets) EXPECT_EQ(term_at(base, offset), size_of());
  MPI_Type_free(&type);
  MPI_Type_free(&terms);
  MPI_Op_free(&add);
}

TEST(UserOperations, DoNotCostByTheirTypesExtent) {
  constexpr MPI_Aint kFar = MPI_Aint{64} * kMiB;
  const std::unique_ptr<char[]> matrix(new char[4 * kFar]);
  sparse_offsets = {0};
  require_cheap_sum(matrix.get(), 1024 * kFar);
  sparse_offsets = {0, kFar, 2 * kFar, 3 * kFar};
  require_cheap_sum(matrix.get(), 4 * kFar);
  sparse_offsets = {reinterpret_cast<MPI_Aint>(matrix.get()), reinterpret_cast<MPI_Aint>(matrix.get() + 8)};
  require_cheap_sum(MPI_BOTTOM, 16);
}

// Under our lock or inside our poll, the message would never arrive.
TEST(UserOperations, MayUseMpi) {
  static MPI_Comm other = MPI_COMM_NULL;
  const Communicator alone = Communicator::duplicate(MPI_COMM_SELF);
  other = alone;
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create(
      [](void* in, void* in_out, int*, MPI_Datatype*) {
        int term = 0;
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Issend(in, 1, MPI_INT, 0, 0, other, &request);
        MPI_Recv(&term, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        *static_cast<int*>(in_out) += term;
      },
      1, &add);
  for (const Mode mode : kModes) {
    int sum = 1;
    if (rank_in() == 0) sleep_for(0.005);
    call_in(mode, 1, SM_LL_FORMS(Allreduce, Iallreduce), MPI_IN_PLACE, &sum, 1, MPI_INT, add, MPI_COMM_WORLD);
    EXPECT_EQ(sum, size_of());
  }
  MPI_Op_free(&add);
}

TEST(UserOperations, OutliveTheirHandlesInARequest) {
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create([](void* in, void* in_out, int*,
                   MPI_Datatype*) { *static_cast<int*>(in_out) += *static_cast<int*>(in); },
                1, &add);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(1, MPI_INT, &type);
  MPI_Type_commit(&type);
  int sum = 1;
  MPI_Request request = MPI_REQUEST_NULL;
  SM_LL_PERSISTENT(Allreduce)
  (MPI_IN_PLACE, &sum, 1, type, add, Communicator::duplicate(), MPI_INFO_NULL, &request);
  MPI_Op_free(&add);
  MPI_Type_free(&type);
  MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
  EXPECT_EQ(sum, size_of());
}

}  // namespace
}  // namespace sm_ll::mpi_test
