// margin_or. Short rows take a lane each; a long row takes all the lanes, which are merged at its end.
#pragma once

#include "threads.h"

#include "../shared/disjunction.h"

namespace ctx::CTX_BACKEND {

constexpr Index kShortRow = 2 * W;

// Up to W rows from `first`. With kN > 0 there are W rows of kN literals, and the transposes become shuffles.
template <class T, int kN>
CTX_INLINE void short_rows(const MarginOr& a, bool backward, float margin, Index first) {
  const Index N = kN ? kN : a.N, rows = kN ? W : smaller<Index>(a.rows - first, W);
  const T* logits = a.logits.flat<T>() + first * N;
  T* out = a.out.flat<T>();
  alignas(Vec) T lanes[kN ? kN : kShortRow][W];
  if (rows < W) __builtin_memset(lanes, 0, sizeof lanes);
  for (Index row = 0; row < rows; ++row)
    for (Index i = 0; i < N; ++i) lanes[i][row] = logits[row * N + i];
  const auto literals = disjoin<Vec>(margin, [&](Disjunction<Vec>& sum) {
    for (Index i = 0; i < N; ++i) sum.add(load<Vec>(lanes[i], W));
  });
  if (!backward) return store(out + first, literals.value(), rows);
  const Vec weight = literals.weight(load<Vec>(a.grad.flat<T>() + first, rows));
  for (Index i = 0; i < N; ++i) store(lanes[i], weight * literals.sigmoid(load<Vec>(lanes[i], W)), W);
  for (Index row = 0; row < rows; ++row)
    for (Index i = 0; i < N; ++i) out[(first + row) * N + i] = lanes[i][row];
}

template <class T>
CTX_INLINE void long_row(const MarginOr& a, bool backward, float margin, Index row) {
  const Index N = a.N;
  const T* logits = a.logits.flat<T>() + row * N;
  T* out = a.out.flat<T>();
  const auto literals = disjoin<Vec>(margin, [&](Disjunction<Vec>& sum) {
    Index i = 0;
    for (; i + W <= N; i += W) sum.add(load<Vec>(logits + i, W));
    if (i < N) sum.add(lane_numbers() < int(N - i) ? load<Vec>(logits + i, N - i) : splat<Vec>(-kInfinity));
    CTX_UNROLL
    for (int distance = W / 2; distance > 0; distance /= 2)
      sum.merge(exchange(sum.top, distance), exchange(sum.linear, distance), exchange(sum.rest, distance));
  });
  if (!backward) return store(out + row, literals.value()[0], 1);
  const Vec weight = literals.weight(splat<Vec>(load<float>(a.grad.flat<T>() + row, 1)));
  for (Index i = 0; i < N; i += W)
    store(out + row * N + i, weight * literals.sigmoid(load<Vec>(logits + i, N - i)), N - i);
}

template <class T>
void margin_or(const Call& call, const MarginOr& a) {
  const int threads = threads_for(call, 4 * a.rows * (a.N + 1));
  const float margin = a.margin.get();
  const bool backward = call.backward;
  if (a.N > kShortRow)
    return parallel(threads, a.rows, 0, [&](Index row, Vec*) { long_row<T>(a, backward, margin, row); });
  parallel(threads, ceil_div(a.rows, W), 0, [&](Index task, Vec*) {
    const Index first = task * W;
    switch (first + W <= a.rows ? a.N : 0) {
      case 1: return short_rows<T, 1>(a, backward, margin, first);
      case 2: return short_rows<T, 2>(a, backward, margin, first);
      case 3: return short_rows<T, 3>(a, backward, margin, first);
      case 4: return short_rows<T, 4>(a, backward, margin, first);
      case 8: return short_rows<T, 8>(a, backward, margin, first);
      default: return short_rows<T, 0>(a, backward, margin, first);
    }
  });
}

}  // namespace ctx::CTX_BACKEND
