// A thread's lanes: four channels moved by one instruction where memory is aligned for it, else a single float.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "../kernels.h"

#define CTX_BACKEND cuda

namespace ctx::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr int kRowsInFlight = 12;  // the usual episode's supports, all at once

CTX_INLINE float root(float x) { return sqrtf(x < 0 ? 0 : x); }  // a negative rounding error counts as zero
CTX_INLINE float inverse(float x) { return __fdividef(1, x); }
CTX_INLINE float inverse_or_zero(float x) { return x == 0 ? 0 : inverse(x); }
CTX_INLINE float exp_negative(float x) { return __expf(x); }
CTX_INLINE float logarithm(float x) { return __logf(x); }
CTX_INLINE float total(float x) { return x; }
CTX_INLINE bool any(bool flag) { return flag; }

}  // namespace ctx::cuda

#include "../shared/four.h"

namespace ctx::cuda {

using Quad = Four<float>;

// Rows hold whole Quads or are read as floats, so no access is partial and `width` is not needed.
template <class V, class T>
CTX_INLINE V load(const T* from, Index = 0) {
  if constexpr (sizeof(V) == sizeof(float)) {
    return float(*from);
  } else {
    const Four<T> four = *reinterpret_cast<const Four<T>*>(from);
    return each_item<float>([&](int i) { return float(four.items[i]); });
  }
}

template <class T>
CTX_INLINE void store(T* to, float x, Index = 0) {
  *to = T(x);
}

template <class T>
CTX_INLINE void store(T* to, Quad x, Index = 0) {
  *reinterpret_cast<Four<T>*>(to) = each_item<T>([&](int i) { return T(x.items[i]); });
}

CTX_INLINE float& lane_of(float& x, int) { return x; }
CTX_INLINE float& lane_of(Quad& x, int i) { return x.items[i]; }

CTX_INLINE void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Reductions run in a fixed order and leave the same bits in every thread of a group of kWidth lanes.
template <int kWidth = kWarp, class X, class Combine>
CTX_INLINE X warp_reduce(X x, Combine combine) {
  CTX_UNROLL
  for (int distance = kWidth / 2; distance > 0; distance /= 2) x = combine(x, __shfl_xor_sync(kAllLanes, x, distance));
  return x;
}

template <int kWidth = kWarp, class X>
CTX_INLINE X warp_sum(X x) {
  return warp_reduce<kWidth>(x, [](X a, X b) { return a + b; });
}

// An episode belongs to a block. Its reductions are also barriers.
struct Team {
  static CTX_INLINE int rank() { return threadIdx.x; }
  static CTX_INLINE int size() { return blockDim.x; }
  static CTX_INLINE void sync() { __syncthreads(); }

  static CTX_INLINE int64_t max(int64_t x) {
    return reduce(x, [](int64_t a, int64_t b) { return a > b ? a : b; });
  }

  static CTX_INLINE double sum(double x) {
    return reduce(x, [](double a, double b) { return a + b; });
  }

  template <class X, class Combine>
  static CTX_INLINE X reduce(X x, Combine combine) {
    __shared__ X of_warps[kWarp];
    x = warp_reduce(x, combine);
    sync();
    if (size() == kWarp) return x;
    if (rank() % kWarp == 0) of_warps[rank() / kWarp] = x;
    sync();
    x = of_warps[0];
    for (int warp = 1; warp < size() / kWarp; ++warp) x = combine(x, of_warps[warp]);
    return x;
  }
};

}  // namespace ctx::cuda

#include "../shared/lanes.h"
