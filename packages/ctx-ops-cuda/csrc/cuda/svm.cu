// svm_fit: a warp for each tile of each Gram matrix, then a block for each episode's solver.
#include "launch.cuh"

#include "../shared/svm.h"

namespace ctx::cuda {
namespace {

constexpr int kGramThreads = 128, kMostSolverThreads = 512;

// The episodes from `first` whose Gram matrices [count,n,n] are in the workspace together.
struct Grams {
  float* cells;
  Index first, count, n;
};

template <class V, class T>
__global__ void __launch_bounds__(kGramThreads) gram_kernel(const __grid_constant__ Svm a, Grams grams) {
  const Index strips = grams.n / kTile, tiles = strips * strips, warps = blockDim.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  for (Index task = blockIdx.x * warps + threadIdx.x / kWarp; task < grams.count * tiles; task += gridDim.x * warps) {
    const Index episode = task / tiles, i = task % tiles / strips * kTile, j = task % strips * kTile;
    if (j > i) continue;
    const Index b = grams.first + episode;
    const Labels side(a.labels, b, 2);
    Index origin = 0;
    while (origin < a.S - 1 && side(origin) < 0) ++origin;
    gram_tile<V, T>(a, b, origin, i, j, lane * kLanes<V>, kWarp * kLanes<V>, grams.cells + episode * grams.n * grams.n,
                    grams.n, [](float x) { return warp_sum(x); });
  }
}

template <class V, class T>
__global__ void __launch_bounds__(kMostSolverThreads, 1)
    solve_kernel(const __grid_constant__ Svm a, Grams grams, Scratch scratch) {
  for (Index episode = blockIdx.x; episode < grams.count; episode += gridDim.x) {
    const Index b = grams.first + episode;
    const float* gram = grams.cells + episode * grams.n * grams.n;
    fit_from_gram<V, T>(a, b, Kept(a.S, Labels(a.labels, b, 2)), gram, grams.n, scratch.get<double>());
    __syncthreads();
  }
}

}  // namespace

Index svm(const Call& call, const Svm& a) {
  const Index n = ceil_div(a.S, kTile) * kTile, gram_bytes = std::max<Index>(n * n, 4) * sizeof(float);
  const Index most = std::min(a.B, ceil_div(kWorkspaceBytes, gram_bytes));
  Scratch scratch(call, kSolverArrays * n * sizeof(double));
  if (!call.workspace) return most * gram_bytes + scratch.workspace_bytes(most);
  scratch.workspace += most * gram_bytes;
  return with_lanes(call, a.D, {a.x}, [&](auto lanes, auto element) {
    using V = decltype(lanes);
    using T = decltype(element);
    for (Index first = 0; first < a.B; first += most) {
      const Grams grams{static_cast<float*>(call.workspace), first, std::min(most, a.B - first), n};
      const Index warps = grams.count * (n / kTile) * (n / kTile);
      launch(call, gram_kernel<V, T>, ceil_div(warps * kWarp, kGramThreads), kGramThreads, 0, a, grams);
      launch(call, solve_kernel<V, T>, scratch.blocks(grams.count), threads_for(n / 2, kMostSolverThreads),
             scratch.shared_bytes(), a, grams, scratch);
    }
    return Index(0);
  });
}

}  // namespace ctx::cuda
