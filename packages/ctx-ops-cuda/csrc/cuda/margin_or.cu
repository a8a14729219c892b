// margin_or. A thread takes four short rows at once; a long row is shared by up to a warp of threads.
#include "launch.cuh"

#include "../shared/disjunction.h"

#include <cstdlib>

namespace ctx::cuda {
namespace {

constexpr int kThreads = 256;

// Four rows of N literals are N Quads in, and one Quad out.
template <class T, int N, bool kBackward>
__global__ void __launch_bounds__(kThreads) short_rows_kernel(const __grid_constant__ MarginOr a) {
  const float margin = a.margin.get();
  T* out = a.out.flat<T>();
  for (Index row = 4 * (Index(blockIdx.x) * kThreads + threadIdx.x); row < a.rows; row += Index(4 * kThreads) * gridDim.x) {
    Quad quads[N], of_rows;
    CTX_UNROLL
    for (int i = 0; i < N; ++i) quads[i] = load<Quad>(a.logits.flat<T>() + row * N + 4 * i);
    if (kBackward) of_rows = load<Quad>(a.grad.flat<T>() + row);
    CTX_UNROLL
    for (int r = 0; r < 4; ++r) {
      const auto literal = [&](int i) -> float& { return quads[(r * N + i) / 4].items[(r * N + i) % 4]; };
      const auto literals = disjoin<float>(margin, [&](Disjunction<float>& sum) {
        CTX_UNROLL
        for (int i = 0; i < N; ++i) sum.add(literal(i));
      });
      if (kBackward) {
        const float weight = literals.weight(of_rows.items[r]);
        CTX_UNROLL
        for (int i = 0; i < N; ++i) literal(i) = weight * literals.sigmoid(literal(i));
      } else {
        of_rows.items[r] = literals.value();
      }
    }
    if (kBackward) {
      CTX_UNROLL
      for (int i = 0; i < N; ++i) store(out + row * N + 4 * i, quads[i]);
    } else {
      store(out + row, of_rows);
    }
  }
}

// Each row from `first` belongs to 2^log_group neighbouring threads.
template <class V, class T, bool kBackward>
__global__ void __launch_bounds__(kThreads) long_rows_kernel(const __grid_constant__ MarginOr a, Index first, int log_group) {
  constexpr int kLoads = kLanes<V> == 1 ? 8 : 4;  // in flight for each thread
  const float margin = a.margin.get();
  const int group = 1 << log_group, member = threadIdx.x & (group - 1), step = group * kLanes<V>;
  const int block_rows = kThreads >> log_group;
  for (Index start = first + Index(blockIdx.x) * block_rows; start < a.rows; start += Index(gridDim.x) * block_rows) {
    const Index row = start + (threadIdx.x >> log_group);
    const Index N = row < a.rows ? a.N : 0;  // threads past the last row still take part in the shuffles
    const T* logits = a.logits.flat<T>() + row * a.N;
    const float grad = kBackward && row < a.rows ? load<float>(a.grad.flat<T>() + row) : 0;
    const auto each_of_mine = [&](auto visit) {
      for (Index i = member * kLanes<V>; i < N; i += kLoads * step) {
        const int left = int(smaller<Index>(N - i, kLoads * step));
        V values[kLoads];
        CTX_UNROLL
        for (int k = 0; k < kLoads; ++k) values[k] = load<V>(logits + i + (k * step < left ? k * step : 0));
        CTX_UNROLL
        for (int k = 0; k < kLoads; ++k)
          if (k * step < left) visit(i + k * step, values[k]);
      }
    };
    const auto gather = [&](Disjunction<float>& sum) {
      each_of_mine([&](Index, V x) { map_lanes(x, [&](float literal) { return sum.add(literal), 0.f; }); });
      for (int distance = group / 2; distance > 0; distance /= 2) {
        const auto other = [&](float x) { return __shfl_xor_sync(kAllLanes, x, distance); };
        const float top = other(sum.top), linear = other(sum.linear), rest = other(sum.rest);
        sum.merge(top, linear, rest);
      }
    };
    const auto literals = disjoin<float>(margin, gather, [](bool far) { return __any_sync(kAllLanes, far); });
    T* out = a.out.flat<T>();
    if (kBackward) {
      const float weight = literals.weight(grad);
      each_of_mine([&](Index i, V x) {
        store(out + row * a.N + i, map_lanes(x, [&](float literal) { return weight * literals.sigmoid(literal); }));
      });
    } else if (member == 0 && row < a.rows) {
      store(out + row, literals.value());
    }
  }
}

template <class T, bool kBackward>
void launch_rows(const Call& call, const MarginOr& a) {
  const bool aligned = starts_on_quad<T>(a.logits) && starts_on_quad<T>(a.grad);
  MarginOr fours = a;
  fours.rows = aligned && a.N >= 1 && a.N <= 4 ? a.rows / 4 * 4 : 0;
  if (fours.rows) {
    void (*const kernels[])(MarginOr) = {short_rows_kernel<T, 1, kBackward>, short_rows_kernel<T, 2, kBackward>,
                                         short_rows_kernel<T, 3, kBackward>, short_rows_kernel<T, 4, kBackward>};
    launch(call, kernels[a.N - 1], ceil_div(fours.rows, 4 * kThreads), kThreads, 0, fours);
  }
  const Index kLiteralsPerThread = getenv("TUNE") ? atoi(getenv("TUNE")) : 16;
  int log_group = 0;
  while (1 << log_group < kWarp && kLiteralsPerThread << log_group < a.N) ++log_group;
  const auto kernel = aligned && a.N % 4 == 0 ? long_rows_kernel<Quad, T, kBackward> : long_rows_kernel<float, T, kBackward>;
  launch(call, kernel, ceil_div(a.rows - fours.rows, kThreads >> log_group), kThreads, 0, a, fours.rows, log_group);
}

}  // namespace

Index margin_or(const Call& call, const MarginOr& a) {
  return with_dtype(call, [&](auto element) {
    using T = decltype(element);
    call.backward ? launch_rows<T, true>(call, a) : launch_rows<T, false>(call, a);
    return Index(0);
  });
}

}  // namespace ctx::cuda
