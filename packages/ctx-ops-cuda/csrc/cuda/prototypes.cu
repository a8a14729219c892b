// prototype_scores and clause_scores: a block for each episode and tile of queries.
//
// Each thread takes a few channels at a time through the supports and then the queries, so a feature is read once
// and nothing but dot products passes between threads.
#include <cstdlib>

#include "launch.cuh"

#include "../shared/prototypes.h"

namespace ctx::cuda {
namespace {

constexpr int kMostThreads = 256;
constexpr Index kQueryTile = 64, kBlocksToFill = 768, kFewestTiled = 16;
#if __CUDA_ARCH__ == 750
constexpr int kResidentWarps = 16;  // a Turing multiprocessor holds no more blocks
#else
constexpr int kResidentWarps = 20;
#endif

// Scratch holds `slots` V for each class and thread, the classes' shares, then `tables` tables.
template <class V>
Index scratch_bytes(const Prototypes& a, int threads, int slots, Index queries, int tables) {
  return slots * a.C * threads * sizeof(V) + (a.C + tables * (queries + 1) * (a.C + 1)) * sizeof(float);
}

template <class V, class T>
CTX_INLINE void prefetch_rows(const Column<V, T>& column) {
  const T* row = column.top;
  for (int i = smaller<Index>(column.rows, kRowsInFlight); i > 0; --i, row += column.stride) prefetch(row);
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
    prefetch_rows(query);
    const Moments<V> moments =
        build_prototypes(a, Column<V, T>(a.support, b, a.S, live ? d : 0, a.D), classes, prototypes, [] {});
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

// Starts the first supports on their way while the labels are read.
template <class V, class T>
CTX_INLINE void prefetch_supports(const Prototypes& a, Index b) {
  if (threadIdx.x * kLanes<V> < a.D) prefetch_rows(Column<V, T>(a.support, b, a.S, threadIdx.x * kLanes<V>, a.D));
}

template <class T>
CTX_INLINE void write_scores(const Prototypes& a, Index b, Index first, const Cosines& cosines) {
  const unsigned width = a.R < 0 ? a.C : a.R;
  for (unsigned i = threadIdx.x; i < cosines.Q * width; i += blockDim.x) {
    const Index q = i / width, k = i % width;
    const auto sign_of = [&](Index c) { return clause_sign(a, k, c); };
    store(a.scores.at<T>(b, first + q) + k, a.R < 0 ? cosines(q, k) : clause<float>(a, cosines, q, sign_of).value());
  }
  __syncthreads();
}

template <class V, class T>
__global__ void __launch_bounds__(kMostThreads, 2)
    scores_kernel(const __grid_constant__ Prototypes a, Index tiles, Scratch scratch) {
  V* slots = scratch.get<V>();
  float* shares = reinterpret_cast<float*>(slots + a.C * blockDim.x);
  for (Index task = blockIdx.x; task < a.B * tiles; task += gridDim.x) {
    const Index b = tiles == 1 ? task : task / tiles, first = (task - b * tiles) * kQueryTile;
    const Table table{shares + a.C, smaller(a.Q - first, kQueryTile), a.C};
    prefetch_supports<V, T>(a, b);
    write_scores<T>(a, b, first, score<V, T>(a, b, first, Classes(a, b, shares), {slots + threadIdx.x}, table));
  }
}

// The usual episode has two classes, and supports and table cells few enough to take a lane each. One warp then keeps
// the labels as bits, and the prototypes and the table in registers.
bool fits_a_warp(const Prototypes& a) { return a.C == 2 && a.S <= kWarp && 3 * (a.Q + 1) <= kWarp; }

template <class T>
__global__ void __launch_bounds__(kWarp, kResidentWarps) two_sides_kernel(const __grid_constant__ Prototypes a) {
  __shared__ float cells[kWarp];
  const int lane = threadIdx.x;
  for (Index b = blockIdx.x; b < a.B; b += gridDim.x) {
    prefetch_supports<Quad, T>(a, b);
    const int label = lane < a.S ? Labels(a.labels, b, 2)(lane) : -1;
    const unsigned real = __ballot_sync(kAllLanes, label >= 0), positive = __ballot_sync(kAllLanes, label == 1);
    const auto side_of = [=](int s) { return real >> s & 1 ? int(positive >> s & 1) : -1; };
    Kept kept;
    kept.count = __popc(real), kept.first = __ffs(real) - 1;
    const float shares[] = {class_share(a, __popc(real ^ positive), kept), class_share(a, __popc(positive), kept)};
    float cell = 0;
    for (Index d = 4 * lane; d - 4 * lane < a.D; d += 4 * kWarp) {
      const bool live = d < a.D;
      const auto accumulate = [&](int index, Quad products) {
        const float sum = warp_sum(live ? total(products) : 0.f);
        if (lane == index) cell += sum;
      };
      const Column<Quad, T> support(a.support, b, a.S, live ? d : 0, a.D), query(a.query, b, a.Q, live ? d : 0, a.D);
      prefetch_rows(query);
      Quad no, yes;
      const auto moments = two_prototypes(a, support, side_of, kept, shares, no, yes, [] {});
      query.template each<2>([&](int q, Quad x) {
        const Quad z = moments.standardized(x);
        accumulate(3 * q, z * no), accumulate(3 * q + 1, z * yes), accumulate(3 * q + 2, z * z);
      });
      accumulate(3 * a.Q, no * no), accumulate(3 * a.Q + 1, yes * yes);
    }
    cells[lane] = cell;
    __syncthreads();
    write_scores<T>(a, b, 0, Cosines({cells, a.Q, 2}));
  }
}

template <class V, class T>
__global__ void __launch_bounds__(kMostThreads, 1)
    gradients_kernel(const __grid_constant__ Prototypes a, Scratch scratch) {
  V* slots = scratch.get<V>();
  const Slots<V> prototypes{slots + threadIdx.x}, grad_prototypes{prototypes.first + a.C * blockDim.x};
  float* shares = reinterpret_cast<float*>(slots + 2 * a.C * blockDim.x);
  const Table grads{shares + a.C, a.Q, a.C}, dots{grads.cells + grads.size(), a.Q, a.C};
  for (Index b = blockIdx.x; b < a.B; b += gridDim.x) {
    const Classes classes(a, b, shares);
    cosines_backward<T>(a, b, score<V, T>(a, b, 0, classes, prototypes, dots), grads);
    for (Index d = threadIdx.x * kLanes<V>; d < a.D; d += blockDim.x * kLanes<V>) {
      const Moments<V> moments =
          build_prototypes(a, Column<V, T>(a.support, b, a.S, d, a.D), classes, prototypes, [] {});
      features_backward<V, T>(a, b, d, classes, grads, moments, prototypes, grad_prototypes);
    }
    __syncthreads();
  }
}

// The tiles have not been run on a card, so they wait to be asked for.
bool takes_tiles(const Prototypes& a) {
  const char* wish = a.C > 2 && a.R < 0 && a.Q >= kFewestTiled && a.D ? std::getenv("CTX_CUDA_TILES") : nullptr;
  return wish && wish == std::string("1");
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
    if (kLanes<V> == 4 && takes_tiles(a)) return prototype_tiles(call, a);
    // With episodes enough to fill the card, a warp each is fastest. So it is when a warp spans the channels.
    const Index tiles = ceil_div(a.Q, kQueryTile);
    const int threads = threads_for(a.D / kLanes<V>, a.B * tiles < kBlocksToFill ? kMostThreads : kWarp);
    if (kLanes<V> == 4 && threads == kWarp && fits_a_warp(a)) {
      launch(call, two_sides_kernel<T>, a.B, kWarp, 0, a);
      return Index(0);
    }
    const Index bytes = scratch_bytes<V>(a, threads, 1, std::min(a.Q, kQueryTile), threads / kWarp);
    return launch_with_scratch(call, scores_kernel<V, T>, a.B * tiles, threads, bytes, a, tiles);
  });
}

}  // namespace ctx::cuda
