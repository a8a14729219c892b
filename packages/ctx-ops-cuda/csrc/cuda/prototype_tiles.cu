// prototype_scores with many classes, as a matrix product. One kernel summarises each episode's supports in the
// workspace. In the other a block takes a tile of queries and classes, and no dot product passes between threads.
#include "launch.cuh"

#include "../shared/prototypes.h"

namespace ctx::cuda {
namespace {

constexpr int kSummaryThreads = 256;
// A block's threads form a grid. Thread (y, x) fetches Quad x of every kDown-th row from y, of both operands, and
// scores those queries against every kAcross-th class from x.
constexpr int kDown = 16, kAcross = 8, kTileThreads = kDown * kAcross;
constexpr int kOwnQueries = 8, kTileQueries = kDown * kOwnQueries;

// The moments and prototypes of `count` episodes from `first`.
struct Summaries {
  Quad* memory;
  Index first, count, C;
  int quads;

  static constexpr Index kMomentRows = sizeof(Moments<Quad>) / sizeof(Quad);

  CTX_INLINE Quad* row(Index i, Index r) const { return memory + (i * (C + kMomentRows) + r) * quads; }
  CTX_INLINE Quad* prototype(Index i, Index c) const { return row(i, c); }
  CTX_INLINE Moments<Quad>* moments(Index i) const { return reinterpret_cast<Moments<Quad>*>(row(i, C)); }
};

template <class T>
__global__ void __launch_bounds__(kSummaryThreads, 2)
    summaries_kernel(const __grid_constant__ Prototypes a, Summaries out, Scratch scratch) {
  Quad* slots = scratch.get<Quad>();
  const Slots<Quad> prototypes{slots + threadIdx.x};
  for (Index i = blockIdx.x; i < out.count; i += gridDim.x) {
    const Classes classes(a, out.first + i, reinterpret_cast<float*>(slots + a.C * blockDim.x));
    for (int k = threadIdx.x; k < out.quads; k += blockDim.x) {
      const Column<Quad, T> support(a.support, out.first + i, a.S, 4 * k, a.D);
      const Moments<Quad> moments = build_prototypes(a, support, classes, prototypes, [] {});
      if (a.standardize) out.moments(i)[k] = moments;
      for (int c = 0; c < a.C; ++c) out.prototype(i, c)[k] = prototypes[c];
    }
    __syncthreads();
  }
}

CTX_INLINE void add_dot(float& sum, Quad a, Quad b) {
  CTX_UNROLL
  for (int i = 0; i < 4; ++i) sum += a.items[i] * b.items[i];
}

using StagedRow = Quad[kAcross + 1];  // padded, so that neighbouring rows lie in different banks

// A thread's part of one operand, on its way from device memory through registers to shared memory.
template <int kRows, class T>
class Operand {
 public:
  // Rows past the last repeat it.
  CTX_INLINE Operand(const T* top, Index stride, Index rows, int quads)
      : top_(top), stride_(stride), last_(int(smaller<Index>(rows, kRows * kDown)) - 1), quads_(quads) {}

  CTX_INLINE void fetch(int k) {
    if (k >= quads_) return;
    CTX_UNROLL
    for (int r = 0; r < kRows; ++r) next_[r] = load<Quad>(top_ + smaller(row(r), last_) * stride_ + 4 * k);
  }

  CTX_INLINE void standardize(const Moments<Quad> moments) {
    CTX_UNROLL
    for (int r = 0; r < kRows; ++r) next_[r] = moments.standardized(next_[r]);
  }

  CTX_INLINE void stage(int k, StagedRow* tile) {
    CTX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Quad values = k < quads_ ? next_[r] : Quad{};
      add_dot(squares_[r], values, values);
      tile[row(r)][threadIdx.x % kAcross] = values;
    }
  }

  // Once every channel has been staged. All threads take part.
  CTX_INLINE void write_inverse_lengths(float* to) const {
    CTX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float squares = warp_sum<kAcross>(squares_[r]);
      if (threadIdx.x % kAcross == 0) to[row(r)] = inverse_length(squares);
    }
  }

  static CTX_INLINE int row(int r) { return threadIdx.x / kAcross + r * kDown; }

 private:
  const T* const top_;
  const Index stride_;
  const int last_, quads_;
  Quad next_[kRows] = {};
  float squares_[kRows] = {};
};

template <int kOwnClasses, class T>
__global__ void __launch_bounds__(kTileThreads, 2)
    products_kernel(const __grid_constant__ Prototypes a, Summaries in, Index query_tiles, Index class_tiles) {
  constexpr int kTileClasses = kAcross * kOwnClasses, kFetchedClasses = (kTileClasses + kDown - 1) / kDown;
  __shared__ StagedRow query_tile[kTileQueries], class_tile[kFetchedClasses * kDown];
  __shared__ float query_scales[kTileQueries], class_scales[kFetchedClasses * kDown];
  const int x = threadIdx.x % kAcross;
  for (Index task = blockIdx.x; task < in.count * query_tiles * class_tiles; task += gridDim.x) {
    const Index i = task / class_tiles / query_tiles, b = in.first + i;
    const Index q0 = task / class_tiles % query_tiles * kTileQueries, c0 = task % class_tiles * kTileClasses;
    Operand<kOwnQueries, T> queries(a.query.at<T>(b, q0), a.query.inner, a.Q - q0, in.quads);
    Operand<kFetchedClasses, float> classes(in.prototype(i, c0)->items, a.D, a.C - c0, in.quads);
    float dots[kOwnQueries][kOwnClasses] = {};
    queries.fetch(x), classes.fetch(x);
    for (int k = x; k - x < in.quads; k += kAcross) {
      if (a.standardize && k < in.quads) queries.standardize(in.moments(i)[k]);
      queries.stage(k, query_tile), classes.stage(k, class_tile);
      __syncthreads();
      queries.fetch(k + kAcross), classes.fetch(k + kAcross);
#pragma unroll 1
      for (int step = 0; step < kAcross; ++step) {
        Quad own[kOwnQueries];
        CTX_UNROLL
        for (int r = 0; r < kOwnQueries; ++r) own[r] = query_tile[queries.row(r)][step];
        CTX_UNROLL
        for (int c = 0; c < kOwnClasses; ++c) {
          const Quad prototype = class_tile[x + c * kAcross][step];
          CTX_UNROLL
          for (int r = 0; r < kOwnQueries; ++r) add_dot(dots[r][c], own[r], prototype);
        }
      }
      __syncthreads();
    }
    queries.write_inverse_lengths(query_scales), classes.write_inverse_lengths(class_scales);
    __syncthreads();
    CTX_UNROLL
    for (int j = 0; j < kOwnQueries * kOwnClasses; ++j) {
      const int q = queries.row(j / kOwnClasses), c = x + j % kOwnClasses * kAcross;
      const float cosine = dots[j / kOwnClasses][j % kOwnClasses] * query_scales[q] * class_scales[c];
      if (q0 + q < a.Q && c0 + c < a.C) store(a.scores.at<T>(b, q0 + q) + c0 + c, cosine);
    }
    __syncthreads();
  }
}

// Takes the narrowest tile that holds every class, or else the widest.
template <class T, int kOwnClasses, int... kWider>
void launch_products(const Call& call, const Prototypes& a, Summaries in) {
  const Index query_tiles = ceil_div(a.Q, kTileQueries), class_tiles = ceil_div(a.C, kAcross * kOwnClasses);
  if constexpr (sizeof...(kWider) > 0)
    if (class_tiles > 1) return launch_products<T, kWider...>(call, a, in);
  const Index tasks = in.count * query_tiles * class_tiles;
  launch(call, products_kernel<kOwnClasses, T>, tasks, kTileThreads, 0, a, in, query_tiles, class_tiles);
}

}  // namespace

Index prototype_tiles(const Call& call, const Prototypes& a) {
  const Index quads = a.D / 4, episode_bytes = (a.C + Summaries::kMomentRows) * quads * sizeof(Quad);
  const Index at_once = std::clamp<Index>(kWorkspaceBytes / episode_bytes, 1, a.B);
  const Index fitting_warps = std::max<Index>(kFreeSharedBytes / (a.C * kWarp * sizeof(Quad)), 1);
  const int threads = threads_for(quads, int(std::min<Index>(fitting_warps * kWarp, kSummaryThreads)));
  const Scratch scratch(call, a.C * (threads * sizeof(Quad) + sizeof(float)));
  if (!call.workspace) return scratch.workspace_bytes(at_once) + at_once * episode_bytes;
  Quad* const memory = reinterpret_cast<Quad*>(scratch.workspace + scratch.workspace_bytes(at_once));
  return with_dtype(call, [&](auto element) {
    using T = decltype(element);
    for (Index first = 0; first < a.B; first += at_once) {
      const Summaries some{memory, first, std::min(at_once, a.B - first), a.C, int(quads)};
      launch(call, summaries_kernel<T>, scratch.blocks(some.count), threads, scratch.shared_bytes(), a, some, scratch);
      launch_products<T, 1, 3, 7, 13>(call, a, some);
    }
    return Index(0);
  });
}

}  // namespace ctx::cuda
