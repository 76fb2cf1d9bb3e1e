#include "coll_sm/kernels.hpp"

#include <cstring>
#include <type_traits>

namespace sm_ll::coll {
namespace {

struct Sum {
  template <class T>
  T operator()(T left, T right) const {
    return static_cast<T>(left + right);
  }
};

struct Max {
  template <class T>
  T operator()(T left, T right) const {
    return left > right ? left : right;
  }
};

struct Min {
  template <class T>
  T operator()(T left, T right) const {
    return left < right ? left : right;
  }
};

// Through memcpy, since users' buffers need not be aligned.
template <class T, class Operation>
[[gnu::always_inline]] inline void loop(std::byte* result, const std::byte* left, const std::byte* right,
                                        size_t bytes) {
#pragma GCC ivdep
  for (size_t at = 0; at < bytes; at += sizeof(T)) {
    T first;
    T second;
    std::memcpy(&first, left + at, sizeof(T));
    std::memcpy(&second, right + at, sizeof(T));
    const T value = Operation()(first, second);
    std::memcpy(result + at, &value, sizeof(T));
  }
}

template <class T, class Operation>
void plain_loop(std::byte* result, const std::byte* left, const std::byte* right, size_t bytes) {
  loop<T, Operation>(result, left, right, bytes);
}

#ifdef __x86_64__
template <class T, class Operation>
[[gnu::target("avx2")]] void avx2_loop(std::byte* result, const std::byte* left, const std::byte* right,
                                       size_t bytes) {
  loop<T, Operation>(result, left, right, bytes);
}
#endif

template <class T, class Operation>
Kernel best_loop() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return {avx2_loop<T, Operation>, std::is_integral_v<T>};
#endif
  return {plain_loop<T, Operation>, std::is_integral_v<T>};
}

enum class Family { other, real, signed_integer, unsigned_integer };

Family family_of(const ompi_datatype_t* type) {
  const auto is_among = [type](auto... candidates) { return ((type == candidates) || ...); };
  if (is_among(MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL)) return Family::real;
  if (is_among(MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INTEGER, MPI_INT64_T, MPI_INT32_T, MPI_INT16_T,
               MPI_INT8_T, MPI_SHORT, MPI_SIGNED_CHAR, MPI_AINT, MPI_OFFSET, MPI_COUNT)) {
    return Family::signed_integer;
  }
  if (is_among(MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T, MPI_UINT32_T,
               MPI_UINT16_T, MPI_UINT8_T, MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR, MPI_BYTE)) {
    return Family::unsigned_integer;
  }
  if (type == MPI_CHAR) return std::is_signed_v<char> ? Family::signed_integer : Family::unsigned_integer;
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER2) && defined(MPI_INTEGER4) && defined(MPI_INTEGER8)
  if (is_among(MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8)) return Family::signed_integer;
#endif
#if defined(MPI_REAL4) && defined(MPI_REAL8)
  if (is_among(MPI_REAL4, MPI_REAL8)) return Family::real;
#endif
  return Family::other;
}

template <class Operation, class... Types>
Kernel loop_of_size(size_t bytes) {
  Kernel kernel;
  ((sizeof(Types) == bytes && (kernel = best_loop<Types, Operation>(), true)) || ...);
  return kernel;
}

template <class Operation>
Kernel kernel_for_type(const ompi_datatype_t* type) {
  const Family family = family_of(type);
  const size_t bytes = type->super.size;
  if (family == Family::other) return {};
  if (family == Family::real) return loop_of_size<Operation, double, float>(bytes);
  // Unsigned sums wrap, where signed overflow is undefined.
  if constexpr (!std::is_same_v<Operation, Sum>) {
    if (family == Family::signed_integer)
      return loop_of_size<Operation, int32_t, int64_t, int16_t, int8_t>(bytes);
  }
  return loop_of_size<Operation, uint32_t, uint64_t, uint16_t, uint8_t>(bytes);
}

}  // namespace

Kernel kernel_for(const ompi_op_t* operation, const ompi_datatype_t* type) {
  if (operation == MPI_SUM) return kernel_for_type<Sum>(type);
  if (operation == MPI_MAX) return kernel_for_type<Max>(type);
  return operation == MPI_MIN ? kernel_for_type<Min>(type) : Kernel{};
}

}  // namespace sm_ll::coll
