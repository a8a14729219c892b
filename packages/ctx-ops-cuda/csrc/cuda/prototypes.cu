// prototype_scores and clause_scores: a block for each episode and tile of queries.
//
// Each thread takes a few channels at a time through the supports and then the queries, so a feature is read once
// and nothing but dot products passes between threads.
#include "launch.cuh"

#include "../shared/prototypes.h"

#include <cstdlib>

namespace ctx::cuda {
namespace {

constexpr int kMostThreads = 256;
constexpr Index kQueryTile = 64;

// Scratch holds `slots` V for each class and thread, the classes' shares, then `tables` tables.
template <class V>
Index scratch_bytes(const Prototypes& a, int threads, int slots, Index queries, int tables) {
  return slots * a.C * threads * sizeof(V) + (a.C + tables * (queries + 1) * (a.C + 1)) * sizeof(float);
}

// The cosines of table.Q queries from `first`. Each warp sums into a table of its own, the first being `table`.
template <class V, class T>
CTX_INLINE Cosines score(const Prototypes& a, Index b, Index first, const Classes& classes, Slots<V> prototypes,
                         Table table) {
  const int warps = blockDim.x / kWarp, lane = threadIdx.x % kWarp;
  const Table mine{table.cells + threadIdx.x / kWarp * table.size(), table.Q, table.C};
  for (Index i = lane; i < table.size(); i += kWarp) mine.cells[i] = 0;
  __syncwarp();
  for (Index d = threadIdx.x * kLanes<V>; d - lane * kLanes<V> < a.D; d += blockDim.x * kLanes<V>) {
    const bool live = d < a.D;  // threads past the last channel still take part in their warp's sums
    const auto accumulate = [&](float& cell, V products) {
      const float sum = warp_sum(live ? total(products) : 0.f);
      if (lane == 0) cell += sum;
    };
    Column<V, T> query(a.query, b, table.Q, live ? d : 0, a.D);
    query.top += first * query.stride;
    for (Index q = 0; q < smaller<Index>(table.Q, 8); ++q) prefetch(query.top + q * query.stride);
    const Moments<V> moments = build_prototypes<V, T>(a, b, live ? d : 0, classes, prototypes);
    for (int c = 0; c < a.C; ++c) accumulate(mine.prototype(c), prototypes[c] * prototypes[c]);
    query.template each<2>([&](Index q, V x) {
      const V z = moments.standardized(x);
      accumulate(mine.query(q), z * z);
      for (int c = 0; c < a.C; ++c) accumulate(mine.pair(q, c), z * prototypes[c]);
    });
  }
  __syncthreads();
  for (Index i = threadIdx.x; i < table.size(); i += blockDim.x)
    for (int warp = 1; warp < warps; ++warp) table.cells[i] += table.cells[warp * table.size() + i];
  __syncthreads();
  return Cosines(table);
}

template <class V, class T>
__global__ void __launch_bounds__(kMostThreads, 2)
    scores_kernel(const __grid_constant__ Prototypes a, Index tiles, Scratch scratch) {
  V* slots = scratch.get<V>();
  float* shares = reinterpret_cast<float*>(slots + a.C * blockDim.x);
  for (Index task = blockIdx.x; task < a.B * tiles; task += gridDim.x) {
    const Index b = tiles == 1 ? task : task / tiles, first = (task - b * tiles) * kQueryTile;
    const Table table{shares + a.C, smaller(a.Q - first, kQueryTile), a.C};
    if (threadIdx.x * kLanes<V> < a.D)  // the features travel while the labels are counted
      for (Index s = 0; s < smaller<Index>(a.S, kRowsInFlight); ++s)
        prefetch(a.support.at<T>(b, s) + threadIdx.x * kLanes<V>);
    const Cosines cosines = score<V, T>(a, b, first, Classes(a, b, shares), {slots + threadIdx.x}, table);
    const unsigned width = a.R < 0 ? a.C : a.R;
    for (unsigned i = threadIdx.x; i < table.Q * width; i += blockDim.x) {
      const Index q = i / width, k = i % width;
      const auto sign_of = [&](Index c) { return clause_sign(a, k, c); };
      store(a.scores.at<T>(b, first + q) + k, a.R < 0 ? cosines(q, k) : clause<float>(a, cosines, q, sign_of).value());
    }
    __syncthreads();
  }
}

template <class V, class T>
__global__ void __launch_bounds__(kMostThreads) gradients_kernel(const __grid_constant__ Prototypes a, Scratch scratch) {
  V* slots = scratch.get<V>();
  const Slots<V> prototypes{slots + threadIdx.x}, grad_prototypes{prototypes.first + a.C * blockDim.x};
  float* shares = reinterpret_cast<float*>(slots + 2 * a.C * blockDim.x);
  const Table grads{shares + a.C, a.Q, a.C}, dots{grads.cells + grads.size(), a.Q, a.C};
  for (Index b = blockIdx.x; b < a.B; b += gridDim.x) {
    const Classes classes(a, b, shares);
    cosines_backward<T>(a, b, score<V, T>(a, b, 0, classes, prototypes, dots), grads);
    for (Index d = threadIdx.x * kLanes<V>; d < a.D; d += blockDim.x * kLanes<V>) {
      const Moments<V> moments = build_prototypes<V, T>(a, b, d, classes, prototypes);
      features_backward<V, T>(a, b, d, classes, grads, moments, prototypes, grad_prototypes);
    }
    __syncthreads();
  }
}

}  // namespace

Index prototypes(const Call& call, const Prototypes& a) {
  return with_lanes(call, a.D, {a.support, a.query}, [&](auto lanes, auto element) {
    using V = decltype(lanes);
    using T = decltype(element);
    if (call.backward) {
      const int threads = threads_for(a.D / kLanes<V>, kMostThreads);
      const Index bytes = scratch_bytes<V>(a, threads, 2, a.Q, 1 + threads / kWarp);
      return launch_with_scratch(call, gradients_kernel<V, T>, a.B, threads, bytes, a);
    }
    // With episodes enough to fill the card, small blocks count the labels fewer times.
    const Index tiles = ceil_div(a.Q, kQueryTile);
    const int threads = threads_for(a.D / kLanes<V>, getenv("TUNE") ? atoi(getenv("TUNE")) : a.B * tiles < 4096 ? kMostThreads : 64);
    const Index bytes = scratch_bytes<V>(a, threads, 1, std::min(a.Q, kQueryTile), threads / kWarp);
    return launch_with_scratch(call, scores_kernel<V, T>, a.B * tiles, threads, bytes, a, tiles);
  });
}

}  // namespace ctx::cuda
