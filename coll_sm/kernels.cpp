#include "coll_sm/kernels.hpp"

#include <cstring>
#include <type_traits>

namespace sm_ll::coll {
namespace {

struct Sum {
  template <class T>
  T operator()(T left, T right) const {
    if constexpr (std::is_integral_v<T>) {
      using Unsigned = std::make_unsigned_t<T>;  // Wraps, where signed overflow is undefined.
      return static_cast<T>(static_cast<Unsigned>(left) + static_cast<Unsigned>(right));
    } else {
      return left + right;
    }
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
  if (__builtin_cpu_supports("avx2")) return avx2_loop<T, Operation>;
#endif
  return plain_loop<T, Operation>;
}

template <class Operation>
Kernel kernel_for_type(const ompi_datatype_t* type) {
  const auto is = [&](const ompi_datatype_t* candidate, size_t size) {
    return type == candidate && type->super.size == size;
  };
  if (type == MPI_DOUBLE || is(MPI_DOUBLE_PRECISION, sizeof(double))) return best_loop<double, Operation>();
  if (type == MPI_INT || type == MPI_INT32_T || is(MPI_INTEGER, sizeof(int)))
    return best_loop<int, Operation>();
  if (type == MPI_FLOAT || is(MPI_REAL, sizeof(float))) return best_loop<float, Operation>();
  if (is(MPI_LONG, sizeof(int64_t)) || type == MPI_LONG_LONG || type == MPI_INT64_T)
    return best_loop<int64_t, Operation>();
  return nullptr;
}

}  // namespace

Kernel kernel_for(const ompi_op_t* operation, const ompi_datatype_t* type) {
  if (operation == MPI_SUM) return kernel_for_type<Sum>(type);
  if (operation == MPI_MAX) return kernel_for_type<Max>(type);
  return operation == MPI_MIN ? kernel_for_type<Min>(type) : nullptr;
}

}  // namespace sm_ll::coll
