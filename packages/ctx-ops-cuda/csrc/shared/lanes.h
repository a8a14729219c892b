// The maths in this folder is written once, for a type V that holds one or more float lanes. Each back end
// (cpu/simd.h, cuda/lanes.cuh) names itself in CTX_BACKEND and defines, before it includes this file:
//
//   load<V>(p, width), store(p, v, width)   the first `width` lanes, widened from or rounded to p's type
//   root(v), inverse(v), inverse_or_zero(v), exp_negative(v), logarithm(v), total(v), any(mask)
//   Team                                    the threads that share one episode
//   kRowsInFlight                           how many rows to ask memory for before using the first
#pragma once

#include "../kernels.h"

namespace ctx::CTX_BACKEND {

constexpr float kInfinity = __builtin_huge_valf();

template <class V>
constexpr Index kLanes = sizeof(V) / sizeof(float);

template <class V>
CTX_INLINE V splat(float x) {
  return x - V{};
}

// Both return `a` when the two are unordered, so a NaN in `a` survives and a NaN in `b` does not.
template <class V>
CTX_INLINE V larger(V a, V b) {
  return b > a ? b : a;
}

template <class V>
CTX_INLINE V smaller(V a, V b) {
  return b < a ? b : a;
}

template <class V>
CTX_INLINE V magnitude(V a) {
  return larger(a, -a);
}

// The same few channels of every row of a matrix.
template <class V, class T>
struct Column {
  T* top;
  Index stride, rows, width;

  CTX_INLINE Column(const View& view, Index episode, Index rows, Index channel, Index D)
      : top(view.at<T>(episode) + channel), stride(view.inner), rows(rows), width(D - channel) {}

  CTX_INLINE V operator[](Index row) const { return load<V>(top + row * stride, width); }
  CTX_INLINE void set(Index row, V value) const { store(top + row * stride, value, width); }

  // Calls visit(row, value) in order.
  template <int kBatch = kRowsInFlight, class Visit>
  CTX_INLINE void each(Visit visit) const {
    for (Index first = 0; first < rows; first += kBatch) {
      const int count = int(smaller<Index>(rows - first, kBatch));
      V values[kBatch];
      CTX_UNROLL
      for (int i = 0; i < kBatch; ++i) values[i] = (*this)[first + smaller(i, count - 1)];
      CTX_UNROLL
      for (int i = 0; i < kBatch; ++i)
        if (i < count) visit(first + i, values[i]);
    }
  }
};

}  // namespace ctx::CTX_BACKEND
