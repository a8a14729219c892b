// margin_or. A thread takes four short rows at once; a long row is shared by up to a warp of threads.
#include "launch.cuh"

#include "../shared/disjunction.h"

namespace ctx::cuda {
namespace {

constexpr int kThreads = 256;

// Four rows of N literals are N Quads in, and one Quad out.
template <class T, int N, bool kBackward>
__global__ void __launch_bounds__(kThreads) short_rows_kernel(const __grid_constant__ MarginOr a) {
  const float margin = a.margin.get();
  T* out = a.out.flat<T>();
  const int lane = threadIdx.x % kWarp;
  for (Index start = 4 * (Index(blockIdx.x) * kThreads + threadIdx.x - lane); start < a.rows;
       start += Index(4 * kThreads) * gridDim.x) {
    const Index row = smaller(start + 4 * lane, a.rows - 4);  // spare threads repeat the last rows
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
    if constexpr (kBackward) {  // through shared memory, so that neighbouring threads write neighbouring Quads
      __shared__ Quad staged[kThreads * N];
      Quad* of_warp = staged + (threadIdx.x - lane) * N;
      CTX_UNROLL
      for (int i = 0; i < N; ++i) of_warp[lane * N + i] = quads[i];
      __syncwarp();
      CTX_UNROLL
      for (int i = 0; i < N; ++i) {
        const Index offset = start * N + 4 * (i * kWarp + lane);
        if (offset < a.rows * N) store(out + offset, of_warp[i * kWarp + lane]);
      }
      __syncwarp();
    } else if (start + 4 * lane < a.rows) {
      store(out + row, of_rows);
    }
  }
}

// Each row from `first` belongs to 2^log_group neighbouring threads. A row need not start or end on a Quad: it is
// read as the whole Quads that cover it, with its neighbours' literals made false. A thread reads kLoads V at once.
template <class V, class T, bool kBackward, int kLoads>
__global__ void __launch_bounds__(kThreads)
    long_rows_kernel(const __grid_constant__ MarginOr a, Index first, int log_group) {
  constexpr int kWidth = kLanes<V>;
  const float margin = a.margin.get();
  const int group = 1 << log_group, member = threadIdx.x & (group - 1), step = group * kWidth;
  const int block_rows = kThreads >> log_group;
  for (Index start = first + Index(blockIdx.x) * block_rows; start < a.rows; start += Index(gridDim.x) * block_rows) {
    const Index row = start + (threadIdx.x >> log_group);
    const int begin = row * a.N & (kWidth - 1);
    const Index base = row * a.N - begin, end = row < a.rows ? begin + a.N : 0;  // spare threads still shuffle
    const float grad = kBackward && row < a.rows ? load<float>(a.grad.flat<T>() + row) : 0;

    // Calls visit(offset, value, from, to), where the lanes from..to-1 of the value are this row's.
    V values[kLoads] = {};
    const auto each_of_mine = [&](bool reload, auto visit) {
      for (Index i = member * kWidth; i < end; i += kLoads * step) {
        const int left = int(smaller<Index>(end - i, kLoads * step));
        CTX_UNROLL
        for (int k = 0; k < kLoads; ++k)
          if (reload) values[k] = load<V>(a.logits.flat<T>() + base + i + (k * step < left ? k * step : 0));
        CTX_UNROLL
        for (int k = 0; k < kLoads; ++k)
          if (k * step < left) visit(base + i + k * step, values[k], k == 0 && i == 0 ? begin : 0, left - k * step);
      }
    };
    const auto gather = [&](Disjunction<float>& sum) {
      each_of_mine(true, [&](Index, V x, int from, int to) {
        CTX_UNROLL
        for (int k = 0; k < kWidth; ++k) sum.add(k >= from && k < to ? lane_of(x, k) : -kInfinity);
      });
      for (int distance = group / 2; distance > 0; distance /= 2) {
        const auto other = [&](float x) { return __shfl_xor_sync(kAllLanes, x, distance); };
        const float top = other(sum.top), linear = other(sum.linear), rest = other(sum.rest);
        sum.merge(top, linear, rest);
      }
    };
    const auto literals = disjoin<float>(margin, gather, [](bool far) { return __any_sync(kAllLanes, far); });

    if (kBackward) {
      const float weight = literals.weight(grad);
      const bool outgrows_registers = end > kLoads * step;
      each_of_mine(outgrows_registers, [&](Index offset, V x, int from, int to) {
        CTX_UNROLL
        for (int k = 0; k < kWidth; ++k) lane_of(x, k) = weight * literals.sigmoid(lane_of(x, k));
        if (from == 0 && to >= kWidth) return store(a.out.flat<T>() + offset, x);
        CTX_UNROLL
        for (int k = 0; k < kWidth; ++k)
          if (k >= from && k < to) store(a.out.flat<T>() + offset + k, lane_of(x, k));
      });
    } else if (member == 0 && row < a.rows) {
      store(a.out.flat<T>() + row, literals.value());
    }
  }
}

template <class V, class T, bool kBackward>
void launch_long_rows(const Call& call, const MarginOr& a, Index first) {
  constexpr Index kLiteralsPerThread = 4 * kLanes<V>;
  int log_group = a.N >= 12;  // two threads write whole 32-byte sectors
  while (1 << log_group < kWarp && kLiteralsPerThread << log_group < a.N) ++log_group;
  auto kernel = long_rows_kernel<V, T, kBackward, 4>;
  if constexpr (kBackward && kLanes<V> == 4)
    if (a.N > kLiteralsPerThread * kWarp) kernel = long_rows_kernel<V, T, kBackward, 8>;
  launch(call, kernel, ceil_div(a.rows - first, kThreads >> log_group), kThreads, 0, a, first, log_group);
}

// Any four rows are whole Quads. Up to three rows left over, or all if the tensors are not aligned, go float by float.
template <class T, bool kBackward>
void launch_rows(const Call& call, const MarginOr& a) {
  void (*const short_kernels[])(MarginOr) = {short_rows_kernel<T, 1, kBackward>, short_rows_kernel<T, 2, kBackward>,
                                             short_rows_kernel<T, 3, kBackward>, short_rows_kernel<T, 4, kBackward>,
                                             short_rows_kernel<T, 5, kBackward>, short_rows_kernel<T, 6, kBackward>,
                                             short_rows_kernel<T, 7, kBackward>};
  MarginOr fours = a;
  fours.rows = starts_on_quad<T>(a.logits) && starts_on_quad<T>(a.grad) ? a.rows / 4 * 4 : 0;
  if (a.N >= 1 && a.N <= 7)
    launch(call, short_kernels[a.N - 1], ceil_div(fours.rows, 4 * kThreads), kThreads, 0, fours);
  else launch_long_rows<Quad, T, kBackward>(call, fours, 0);
  launch_long_rows<float, T, kBackward>(call, a, fours.rows);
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
