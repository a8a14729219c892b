// Matrix products in 16-bit integers, of which x86 multiplies twice as many at a time as floats.
//
// Each row of the left matrix and each column of the right is rounded to whole steps of its own, chosen so that its
// length stays under sqrt(2^31). By Cauchy-Schwarz no dot product can then overflow 32 bits.
#pragma once

#include "threads.h"

namespace ctx::CTX_BACKEND {

constexpr Index kPanel = 16;  // a packed matrix is int16 [N / kPanel][K / 2][kPanel][2]
constexpr Index kStrip = kTileVectors * W;
constexpr Index kBlockBytes = 384 << 10;  // of left rows, which stay in cache while the right matrix passes

// The step for K values, from their largest magnitude and their sum of squares, which may be out of range.
CTX_INLINE Vec step_for(Vec top, Vec squares, Index K) {
  const float diagonal = root(float(K)), longest = 46300 - diagonal / 2;  // rounding lengthens by up to half of it
  const Vec length = (squares < 1e-30f) | (squares > 1e38f) ? top * (diagonal / longest) : root(squares) / longest;
  return larger(larger(length, top / 32767), splat<Vec>(1e-37f));
}

// The nearest integer, in the low 16 bits.
CTX_INLINE Bits rounded(Vec x) { return Bits(x + 0x1.8p23f); }

// Fills whole vectors of `to`, and returns the step.
CTX_INLINE float quantize_row(const float* row, Index K, uint16_t* to) {
  Vec top{};
  Wide sums{};
  for (Index k = 0; k < K; k += kWide) {
    const Wide x = load<Wide>(row + k, K - k);
    const auto size = [&](int i) { return magnitude(x.items[i]); };
    top = larger(top, larger(larger(size(0), size(1)), larger(size(2), size(3))));
    sums = sums + x * x;
  }
  const Vec step = step_for(largest(top), splat<Vec>(total(sums)), K), scale = inverse(step);
  for (Index k = 0; k < K; k += W)
    write(to + k, __builtin_convertvector(rounded(load<Vec>(row + k, K - k) * scale), Shorts), W);
  return step[0];
}

inline void int16_pack(const Call& call, const Int16Pack& a) {
  const int threads = threads_for(call, a.K * a.N);
  const Index panels = ceil_div(a.N, kPanel), share = ceil_div(panels, threads) * kPanel, pairs = ceil_div(a.K, 2);
  parallel(threads, threads, 2 * share / W, [&](Index task, Vec* scratch) {
    const Index first = task * share, vectors = (smaller(first + share, panels * kPanel) - first) / W;
    Vec *const tops = scratch, *const squares = scratch + share / W, *const scales = tops;
    const auto at = [&](Index k, Index i) {
      return k < a.K ? load<Vec>(a.matrix.at<float>(k) + first + i * W, a.N - first - i * W) : Vec{};
    };
    for (Index i = 0; i < vectors; ++i) tops[i] = squares[i] = Vec{};
    for (Index k = 0; k < a.K; k += 4)
      for (Index i = 0; i < vectors; ++i) {
        Vec top = tops[i], sum = squares[i];
        CTX_UNROLL
        for (int j = 0; j < 4; ++j) top = larger(top, magnitude(at(k + j, i))), sum += at(k + j, i) * at(k + j, i);
        tops[i] = top, squares[i] = sum;
      }
    for (Index i = 0; i < vectors; ++i) {
      const Vec step = step_for(tops[i], squares[i], a.K);
      store(a.steps.flat<float>() + first + i * W, step, W);
      scales[i] = inverse(step);
    }
    for (Index group = 0; group < pairs; group += 4)
      for (Index i = 0; i < vectors; ++i) {
        const Index n = first + i * W;
        for (Index pair = group; pair < smaller(group + 4, pairs); ++pair) {
          const Bits low = rounded(at(2 * pair, i) * scales[i]), high = rounded(at(2 * pair + 1, i) * scales[i]);
          write(a.packed.at<uint32_t>(n / kPanel, pair) + n % kPanel, Vec((low & 0xffff) | high << 16), W);
        }
      }
  });
}

// sum += the dot products of the pairs of int16 in each lane. Compilers spill registers around the intrinsics.
template <bool kVnni>
CTX_INLINE void add_pairs(Ints& sum, Ints a, Ints b) {
#if defined(__AVX2__)
  Ints product;
  if constexpr (!kVnni) asm("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(a), "v"(b));
  else if constexpr (W == 16) asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  else asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
  const auto low = [](Ints x) { return Ints(Bits(x) << 16) >> 16; };
  sum += low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

// x sigmoid(g0 x + g1 x^3 + g2 x^5), a form that GELU and its kin all take.
CTX_INLINE Vec gated(Vec x, const double* gate) {
  const Vec square = smaller(x * x, splat<Vec>(50));
  return x * falling_sigmoid(-x * (float(gate[0]) + square * (float(gate[1]) + square * float(gate[2]))));
}

// The left matrix as integers, padded to whole tiles.
struct QuantizedRows {
  uint16_t* values;
  float* steps;
  Index stride;
};

// The product's rows from m and columns from n.
template <bool kVnni, int kVectors>
__attribute__((noinline)) void tile(const Int16Product& a, const QuantizedRows& left, Index m, Index n) {
  const uint16_t* const rows = left.values + m * left.stride;
  const uint32_t* const right = a.packed.at<uint32_t>(n / kPanel) + n % kPanel;
  const Index pairs = ceil_div(a.K, 2), stride = left.stride, panel = a.packed.outer;
  Ints sums[kTileRows][kVectors] = {};
  for (Index r = 0; r < kTileRows; ++r)
    for (int v = 0; v < kVectors * W; v += 16) __builtin_prefetch(a.out.at<float>(m + r) + n + v, 1, 2);
#pragma GCC unroll 2
  for (Index pair = 0; pair < pairs; ++pair) {
    Ints columns[kVectors];
    CTX_UNROLL
    for (int v = 0; v < kVectors; ++v)
      columns[v] = Ints(read<Vec>(right + v * W / kPanel * panel + pair * kPanel + v * W % kPanel, W, true));
    CTX_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      int32_t both;
      __builtin_memcpy(&both, rows + r * stride + 2 * pair, sizeof both);
      CTX_UNROLL
      for (int v = 0; v < kVectors; ++v) add_pairs<kVnni>(sums[r][v], both + Ints{}, columns[v]);
    }
  }
  Vec values[kTileRows][kVectors];
  CTX_UNROLL
  for (int i = 0; i < kTileRows * kVectors; ++i)
    values[i / kVectors][i % kVectors] = __builtin_convertvector(sums[i / kVectors][i % kVectors], Vec);
  for (int v = 0; v < kVectors; ++v, n += W) {
    const Vec steps = load<Vec>(a.steps.flat<float>() + n, W);
    const Vec bias = a.bias.data ? load<Vec>(a.bias.flat<float>() + n, a.N - n) : Vec{};
    for (Index r = 0; r < smaller<Index>(kTileRows, a.M - m); ++r) {
      const Vec x = values[r][v] * left.steps[m + r] * steps + bias;
      store(a.out.at<float>(m + r) + n, a.gate[0] ? gated(x, a.gate) : x, a.N - n);
    }
  }
}

template <bool kVnni, int kVectors = kTileVectors>
CTX_INLINE void fitting_tile(const Int16Product& a, const QuantizedRows& left, Index m, Index n) {
  if constexpr (kVectors > 1)
    if (a.N - n <= (kVectors - 1) * W) return fitting_tile<kVnni, kVectors - 1>(a, left, m, n);
  tile<kVnni, kVectors>(a, left, m, n);
}

inline void int16_product(const Call& call, const Int16Product& a) {
  const int threads = threads_for(call, a.M * a.K * ceil_div(a.N, 16));
  const Index tiles = ceil_div(a.M, kTileRows), stride = ceil_div(a.K, 32) * 32 + 32;  // rows avoid each other's sets
  const Buffer values(ceil_div(tiles * kTileRows * stride, 2 * W)), steps(ceil_div(a.M, W));
  const QuantizedRows left{values.data<uint16_t>(), steps.data<float>(), stride};
  parallel(threads, tiles * kTileRows, 0, [&](Index m, Vec*) {
    if (m < a.M) left.steps[m] = quantize_row(a.left.at<float>(m), a.K, left.values + m * stride);
    else __builtin_memset(left.values + m * stride, 0, 2 * stride);
  });
  const Index blocks = ceil_div(tiles, larger<Index>(32, kBlockBytes / (2 * kTileRows * stride)));
  const Index strips = ceil_div(a.N, kStrip);
  parallel(threads, blocks * strips, 0, [&](Index task, Vec*) {
    const Index block = task / strips, n = task % strips * kStrip;
    const Index begin = tiles * block / blocks, end = tiles * (block + 1) / blocks;
    const char* next_strip = reinterpret_cast<char*>(a.packed.at<uint32_t>((n + kStrip) / kPanel));
    const Index lines = n + kStrip < a.N ? ceil_div(kStrip * a.K / 32, end - begin) : 0;  // each tile fetches its share
    for (Index m = begin * kTileRows; m < end * kTileRows; m += kTileRows) {
      for (Index i = 0; i < lines; ++i, next_strip += 64) __builtin_prefetch(next_strip, 0, 2);
      a.vnni ? fitting_tile<true>(a, left, m, n) : fitting_tile<false>(a, left, m, n);
    }
  });
}

}  // namespace ctx::CTX_BACKEND
