// A linear SVM by sequential minimal optimisation on the Gram matrix, as ctx_ops.reference.svm_fit has it.
//
// Points are measured from the first of them. That changes only the intercept, and keeps the float32 Gram matrix
// accurate however far the points lie from zero.
#pragma once

#include "moments.h"

#if defined(_OPENMP) && !defined(__CUDACC__)
#define CTX_SIMD_MAX_OF_BEST _Pragma("omp simd reduction(max : best)")
#else
#define CTX_SIMD_MAX_OF_BEST
#endif

namespace ctx::CTX_BACKEND {

constexpr double kSvmTolerance = 1e-5, kLeastCurvature = 1e-12, kBoundSlack = 1e-12;
constexpr Index kSvmMaxSteps = 10'000'000;
constexpr int kTile = 4;          // the Gram matrix is built in squares of this side
constexpr int kSolverArrays = 5;  // of n doubles each

// Fills the square at (i0, j0) of gram [n,n] and its mirror image, measuring from point `from`. Padding gets zeros.
// The caller's lanes are the channels from `first`, `step` apart; add_up(float) sums over all the callers.
template <class V, class T, class AddUp>
CTX_INLINE void gram_tile(const Svm& a, Index b, Index from, Index i0, Index j0, Index first, Index step, float* gram,
                          Index n, AddUp add_up) {
  const T *left[kTile], *right[kTile], *origin = a.x.at<T>(b, from);
  CTX_UNROLL
  for (int k = 0; k < kTile; ++k) {
    left[k] = a.x.at<T>(b, smaller(i0 + k, a.S - 1));
    right[k] = a.x.at<T>(b, smaller(j0 + k, a.S - 1));
  }
  V sums[kTile * kTile] = {};
  for (Index d = first; d < a.D; d += step) {
    const V start = load<V>(origin + d, a.D - d);
    V u[kTile], v[kTile];
    CTX_UNROLL
    for (int k = 0; k < kTile; ++k) {
      u[k] = load<V>(left[k] + d, a.D - d) - start;
      v[k] = load<V>(right[k] + d, a.D - d) - start;
    }
    CTX_UNROLL
    for (int k = 0; k < kTile * kTile; ++k) sums[k] = sums[k] + u[k / kTile] * v[k % kTile];
  }
  const Labels side(a.labels, b, 2);
  const auto real = [&](Index s) { return s < a.S && side(s) >= 0; };
  CTX_UNROLL
  for (int k = 0; k < kTile * kTile; ++k) {
    const Index i = i0 + k / kTile, j = j0 + k % kTile;
    const float dot = add_up(total(sums[k]));
    if (first == 0) gram[i * n + j] = gram[j * n + i] = real(i) && real(j) ? dot : 0;
  }
}

// A score and an index in one integer, ordered by the score, so that an arg-max is a plain maximum.
constexpr int64_t kIndexBits = (1 << 20) - 1, kNobody = INT64_MIN;

CTX_INLINE int64_t ranked(double score, Index index) {
  int64_t bits;
  __builtin_memcpy(&bits, &score, sizeof bits);
  return ((bits ^ ((bits >> 63) & INT64_MAX)) & ~kIndexBits) | index;
}

// The dual in beta = y alpha: low <= beta <= high, sum beta = 0, residual = y - w.x.
struct Dual {
  const float* gram;
  Index n;
  double *beta, *residual, *low, *high, *square;

  CTX_INLINE Dual(const Svm& a, Index b, const float* gram, Index n, double* arrays)
      : gram(gram), n(n), beta(arrays), residual(beta + n), low(residual + n), high(low + n), square(high + n) {
    const Labels side(a.labels, b, 2);
    for (Index k = Team::rank(); k < n; k += Team::size()) {
      const int label = k < a.S ? side(k) : -1;
      beta[k] = 0;
      residual[k] = (label == 1) - (label == 0);
      low[k] = label == 0 ? -a.c : 0;
      high[k] = label == 1 ? a.c : 0;
      square[k] = gram[k * n + k];
    }
    Team::sync();
  }

  // The k with the highest rank_of(k), or -1.
  template <class RankOf>
  CTX_INLINE Index best_of(RankOf rank_of) const {
    int64_t best = kNobody;
    const Index end = n;
    CTX_SIMD_MAX_OF_BEST
    for (Index k = Team::rank(); k < end; k += Team::size()) {
      const int64_t rank = rank_of(k);
      best = rank > best ? rank : best;
    }
    best = Team::max(best);
    return best == kNobody ? -1 : best & kIndexBits;
  }

  // Each step moves weight from j to i: i violates optimality most, and j then gains most (second-order selection).
  CTX_INLINE void solve() const {
    const Dual self = *this;  // captured by value, so that stores cannot be thought to move the arrays
    Index i = best_of([self](Index k) { return self.rank_as_riser(k); });
    for (Index steps = 0; i >= 0 && steps < kSvmMaxSteps; ++steps) {
      const double top = residual[i], square_i = square[i];
      const float* row_i = gram + i * n;
      const auto curvature = [=](Index k) {
        return larger(square_i + self.square[k] - 2.0 * row_i[k], kLeastCurvature);
      };
      const Index j = best_of([=](Index k) {
        const double gap = top - self.residual[k];
        const int64_t rank = ranked(float(gap * gap) * inverse(float(curvature(k))), k);
        return (self.beta[k] > self.low[k]) & (gap > kSvmTolerance) ? rank : kNobody;
      });
      if (j < 0) return;
      const double step = smaller((top - residual[j]) / curvature(j), smaller(high[i] - beta[i], beta[j] - low[j]));
      const float* row_j = gram + j * n;
      Team::sync();
      i = best_of([=](Index k) {
        self.beta[k] += (k == i ? step : 0) - (k == j ? step : 0);
        self.residual[k] -= step * (double(row_i[k]) - double(row_j[k]));
        return self.rank_as_riser(k);
      });
    }
  }

  CTX_INLINE int64_t rank_as_riser(Index k) const {
    const int64_t rank = ranked(residual[k], k);
    return beta[k] < high[k] ? rank : kNobody;
  }

  CTX_INLINE bool finite() const {
    return best_of([&](Index k) { return square[k] < kInfinity ? kNobody : k; }) < 0;
  }

  // The residual of the points on the margin or, without any, the middle of the range that the others allow.
  CTX_INLINE double intercept(double c) const {
    const auto rises = [&](Index k) { return beta[k] < high[k] - kBoundSlack * c; };
    const auto falls = [&](Index k) { return beta[k] > low[k] + kBoundSlack * c; };
    double sum = 0, count = 0;
    for (Index k = Team::rank(); k < n; k += Team::size())
      if (rises(k) && falls(k)) sum += residual[k], ++count;
    sum = Team::sum(sum), count = Team::sum(count);
    if (count) return sum / count;
    const Index top = best_of([&](Index k) { return rises(k) ? ranked(residual[k], k) : kNobody; });
    const Index bottom = best_of([&](Index k) { return falls(k) ? ranked(-residual[k], k) : kNobody; });
    if (top < 0 && bottom < 0) return 0;
    return (residual[top < 0 ? bottom : top] + residual[bottom < 0 ? top : bottom]) / 2;
  }
};

// Solves episode b from its Gram matrix, and writes w and b. A feature that is not finite makes both NaN.
template <class V, class T>
CTX_INLINE void fit_from_gram(const Svm& a, Index b, Kept kept, const float* gram, Index n, double* arrays) {
  const Dual dual(a, b, gram, n, arrays);
  const bool finite = dual.finite();
  if (finite) dual.solve();
  V along_origin{};
  for (Index d = Team::rank() * kLanes<V>; d < a.D; d += Team::size() * kLanes<V>) {
    const Column<V, T> x(a.x, b, a.S, d, a.D);
    const V origin = kept.count ? x[kept.first] : V{};
    V w = splat<V>(finite ? 0 : kInfinity - kInfinity);
    x.template each<(kRowsInFlight + 1) / 2>([&](Index s, V point) {
      if (dual.beta[s] != 0) w = w + (point - origin) * float(dual.beta[s]);
    });
    store(a.w.at<T>(b) + d, w, a.D - d);
    along_origin = along_origin + w * origin;
  }
  const double intercept = dual.intercept(a.c) - Team::sum(double(total(along_origin)));
  if (Team::rank() == 0) store(a.b.at<T>(b), float(intercept), 1);
}

}  // namespace ctx::CTX_BACKEND
