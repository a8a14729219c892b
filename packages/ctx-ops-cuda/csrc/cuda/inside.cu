// inside: a warp for each row and set. Exponentials are cheap here, so every side is summed exactly.
#include "launch.cuh"

#include "../shared/membership.h"

namespace ctx::cuda {
namespace {

constexpr int kInsideThreads = 256;

// Sums both sides of set h across the warp, and returns its prior odds.
template <class T>
CTX_INLINE float sum_sides(const Inside& a, const T* logits, Index h, Side<float>& members, Side<float>& others) {
  const uint8_t* member = a.sets.at<uint8_t>(h);
  const auto warp_max = [](float x) { return warp_reduce(x, [](float p, float q) { return larger(p, q); }); };
  int size = 0;
  for (Index k = threadIdx.x % kWarp; k < a.K; k += kWarp) {
    const float logit = load<float>(logits + k);
    size += member[k];
    members.raise(member[k] ? logit : -kInfinity);
    others.raise(member[k] ? -kInfinity : logit);
  }
  members.top = warp_max(members.top), others.top = warp_max(others.top);
  for (Index k = threadIdx.x % kWarp; k < a.K; k += kWarp) {
    const float term = Side<float>{member[k] ? members.top : others.top}.term(load<float>(logits + k));
    members.sum += member[k] ? term : 0;
    others.sum += member[k] ? 0 : term;
  }
  members.sum = warp_sum(members.sum), others.sum = warp_sum(others.sum);
  return prior_odds_against(warp_sum(size), a.K);
}

template <class T>
__global__ void __launch_bounds__(kInsideThreads) odds_kernel(const __grid_constant__ Inside a) {
  constexpr Index kWarps = kInsideThreads / kWarp;
  for (Index task = blockIdx.x * kWarps + threadIdx.x / kWarp; task < a.rows * a.H; task += gridDim.x * kWarps) {
    Side<float> members, others;
    const float prior = sum_sides(a, a.logits.flat<T>() + task / a.H * a.K, task % a.H, members, others);
    if (threadIdx.x % kWarp == 0) store(a.out.flat<T>() + task, prior ? log_odds(members, others, prior) : 0);
  }
}

// What one side of one set gives a logit: weight * Side{top}.term(logit).
struct alignas(8) Pull {
  float top, weight;
};

template <class T>
__global__ void __launch_bounds__(1024) odds_backward_kernel(const __grid_constant__ Inside a, Scratch scratch) {
  Pull* pulls = scratch.get<Pull>();  // [H,2]: the others, then the members
  for (Index row = blockIdx.x; row < a.rows; row += gridDim.x) {
    const T* logits = a.logits.flat<T>() + row * a.K;
    for (Index h = threadIdx.x / kWarp; h < a.H; h += blockDim.x / kWarp) {
      Side<float> members, others;
      const float prior = sum_sides(a, logits, h, members, others);
      if (threadIdx.x % kWarp) continue;
      const float grad = prior ? load<float>(a.grad.flat<T>() + row * a.H + h) : 0;
      pulls[2 * h] = {others.top, others.weight(-grad)};
      pulls[2 * h + 1] = {members.top, members.weight(grad)};
    }
    __syncthreads();
    for (Index k = threadIdx.x; k < a.K; k += blockDim.x) {
      const float logit = load<float>(logits + k);
      float grad = 0;
#pragma unroll 16
      for (Index h = 0; h < a.H; ++h) {
        const Pull pull = pulls[2 * h + (a.sets.at<uint8_t>(h)[k] != 0)];
        grad += pull.weight * Side<float>{pull.top}.term(logit);
      }
      store(a.out.flat<T>() + row * a.K + k, grad);
    }
    __syncthreads();
  }
}

}  // namespace

Index inside(const Call& call, const Inside& a) {
  return with_dtype(call, [&](auto element) {
    using T = decltype(element);
    if (call.backward) {
      const int threads = threads_for(std::max(a.K, a.H), 1024);
      return launch_with_scratch(call, odds_backward_kernel<T>, a.rows, threads, 2 * a.H * sizeof(Pull), a);
    }
    launch(call, odds_kernel<T>, ceil_div(a.rows * a.H * kWarp, kInsideThreads), kInsideThreads, 0, a);
    return Index(0);
  });
}

}  // namespace ctx::cuda
