// standardize: each thread owns a few channels of one episode, so threads never meet.
#include "launch.cuh"

#include "../shared/moments.h"

namespace ctx::cuda {
namespace {

template <class V, class T, bool kBackward>
__global__ void __launch_bounds__(128) standardize_kernel(const __grid_constant__ Standardize a, Index columns) {
  using Col = Column<V, T>;
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < a.B * columns; i += Index(gridDim.x) * blockDim.x) {
    const Index b = i / columns, d = i % columns * kLanes<V>;
    const Kept kept(a.S, Mask{a.mask, b});
    if constexpr (kBackward) {
      standardize_backward<V, T>(a, b, d, kept);
    } else {
      const Moments<V> moments = measure<V, T>(a, b, d, kept);
      const Col support_out(a.support_out, b, a.S, d, a.D), query_out(a.query_out, b, a.Q, d, a.D);
      Col(a.support, b, a.S, d, a.D).each([&](Index s, V x) { support_out.set(s, moments.standardized(x)); });
      Col(a.query, b, a.Q, d, a.D).each([&](Index q, V x) { query_out.set(q, moments.standardized(x)); });
    }
  }
}

}  // namespace

Index standardize(const Call& call, const Standardize& a) {
  return with_lanes(call, a.D, {a.support, a.query, a.grad_support, a.grad_query}, [&](auto lanes, auto element) {
    using V = decltype(lanes);
    using T = decltype(element);
    const Index columns = a.D / kLanes<V>;
    const int threads = a.B * columns < (1 << 14) ? kWarp : 128;  // small jobs spread over more multiprocessors
    const auto kernel = call.backward ? standardize_kernel<V, T, true> : standardize_kernel<V, T, false>;
    launch(call, kernel, ceil_div(a.B * columns, threads), threads, 0, a, columns);
    return Index(0);
  });
}

}  // namespace ctx::cuda
