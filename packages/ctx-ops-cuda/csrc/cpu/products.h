// Matrix products in float32, a tile at a time.
#pragma once

#include "threads.h"

namespace ctx::CTX_BACKEND {

// kTileRows rows of `out` = the same of `left` [.,K] times `right` [K, vectors], from vector `first` on.
template <int kVectors = kTileVectors>
inline void multiply_rows(const float* left, Index stride, Index K, const Vec* right, Index vectors, Vec* out,
                          Index first = 0) {
  for (; first + kVectors <= vectors; first += kVectors) {
    Vec sums[kTileRows][kVectors] = {};
    for (Index k = 0; k < K; ++k) {
      CTX_UNROLL
      for (int i = 0; i < kTileRows * kVectors; ++i)
        sums[i / kVectors][i % kVectors] += left[i / kVectors * stride + k] * right[k * vectors + first + i % kVectors];
    }
    CTX_UNROLL
    for (int i = 0; i < kTileRows * kVectors; ++i)
      out[i / kVectors * vectors + first + i % kVectors] = sums[i / kVectors][i % kVectors];
  }
  if constexpr (kVectors > 1) multiply_rows<kVectors - 1>(left, stride, K, right, vectors, out, first);
}

// The rows of a matrix [M,K] as the right side of products. A panel holds kColumns of them, transposed. Spare lanes of
// the last vector repeat the last row.
class Panels {
 public:
  static constexpr Index kColumns = kTileVectors * W;

  Panels(const View& matrix, Index M, Index K) : M_(M), K_(K), memory_(ceil_div(M, W) * K) {
    for (Index first = 0; first < M; first += kColumns)
      for (Index k = 0; k < K; ++k)
        for (Index i = 0, row = first; i < vectors(first); ++i, row += W)
          panel(first)[k * vectors(first) + i] = gather(matrix.at<float>(row) + k, matrix.outer, M - row);
  }

  Index vectors(Index first) const { return ceil_div(smaller(M_ - first, kColumns), W); }

  // out [kTileRows, vectors(first)]: the dot products of rows of `left` with the panel that starts at row `first`.
  void multiply(const Vec* left, Index first, Vec* out) const {
    multiply_rows(reinterpret_cast<const float*>(left), ceil_div(K_, W) * W, K_, panel(first), vectors(first), out);
  }

 private:
  Vec* panel(Index first) const { return memory_.data() + first / W * K_; }

  const Index M_, K_;
  const Buffer memory_;
};

}  // namespace ctx::CTX_BACKEND
