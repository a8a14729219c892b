// Self-attention over the few hundred tokens of a picture. One head's keys and values stay in cache, as float32.
#pragma once

#include "products.h"

namespace ctx::CTX_BACKEND {

// Leaves exp(logit - the largest) in the first `count` lanes of `row`, and returns their sum.
CTX_INLINE float exponentiate(Vec* row, Index count) {
  const Index last = (count - 1) / W;
  row[last] = lane_numbers() < int(count - last * W) ? row[last] : splat<Vec>(-kInfinity);
  Vec top = row[0], sum{};
  for (Index i = 1; i <= last; ++i) top = larger(top, row[i]);
  top = largest(top);
  for (Index i = 0; i <= last; ++i) sum += row[i] = exp_negative(row[i] - top);
  return total(sum);
}

template <class T>
void attention(const Call& call, const Attention& a) {
  const Index across = ceil_div(a.T, W), deep = ceil_div(a.D, W), width = a.H * a.D;  // vectors of tokens, of channels
  const Index room = across * deep * W + a.T * deep + kTileRows * (across + 2 * deep);
  const float scale = inverse(root(float(a.D)));
  parallel(threads_for(call, a.B * a.T * a.T * a.H), a.B * a.H, room, [&](Index task, Vec* keys) {
    const Index b = task / a.H, head = task % a.H * a.D;
    const T* const next = a.qkv.at<T>((task + 1) / a.H) + (task + 1) % a.H * a.D;
    Vec *const values = keys + across * deep * W, *const weights = values + a.T * deep;
    Vec *const queries = weights + kTileRows * across, *const mixed = queries + kTileRows * deep;
    const auto part = [&](int which, Index token, Index i) {
      return load<Vec>(a.qkv.at<T>(b, smaller(token, a.T - 1)) + which * width + head + i * W, a.D - i * W);
    };
    for (Index t = 0; t < a.T; ++t)
      for (Index i = 0; i < deep; ++i) values[t * deep + i] = part(2, t, i);
    for (Index t = 0; t < across; ++t)
      for (Index i = 0; i < deep; ++i) {
        Vec square[W];
        for (int lane = 0; lane < W; ++lane) square[lane] = part(1, t * W + lane, i);
        transpose(square);
        for (int lane = 0; lane < W; ++lane) keys[(i * W + lane) * across + t] = square[lane];
      }
    for (Index first = 0; first < a.T; first += kTileRows) {
      float sums[kTileRows];
      for (Index r = 0; r < kTileRows; ++r)  // the next head's slices are too scattered for the processor to foresee
        for (Index i = 0; i < a.D; i += 64 / sizeof(T))
          for (int which = 0; which < 3; ++which)
            __builtin_prefetch(next + (first + r) * a.qkv.inner + which * width + i, 0, 2);
      for (int r = 0; r < kTileRows; ++r)
        for (Index i = 0; i < deep; ++i) queries[r * deep + i] = part(0, first + r, i) * scale;
      multiply_rows(reinterpret_cast<float*>(queries), deep * W, a.D, keys, across, weights);
      for (int r = 0; r < kTileRows; ++r) sums[r] = exponentiate(weights + r * across, a.T);
      multiply_rows(reinterpret_cast<float*>(weights), across * W, a.T, values, deep, mixed);
      for (Index r = 0; r < smaller<Index>(kTileRows, a.T - first); ++r)
        for (Index i = 0; i < deep; ++i)
          store(a.out.at<T>(b, first + r) + head + i * W, mixed[r * deep + i] * inverse(sums[r]), a.D - i * W);
    }
  });
}

}  // namespace ctx::CTX_BACKEND
