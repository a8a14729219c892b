// margin_or. Short rows take a lane each; a long row takes all the lanes, which are merged at its end.
#pragma once

#include "threads.h"

#include "../shared/disjunction.h"

namespace ctx::CTX_BACKEND {

constexpr Index kShortRow = 64;
constexpr float kFaint = 1e-20f;        // a smaller chance that any literal holds needs the lifting of `disjoin`
constexpr float kOverwhelming = 1e37f;  // odds that may have overflowed

// The disjunction of `count` vectors. Four are joined at a time, so that each need not wait for the one before.
template <class Literal, class Finish>
CTX_INLINE Disjunction<Vec> disjoin_each(float margin, Index count, Literal literal, Finish finish) {
  return disjoin<Vec>(margin, [&](Disjunction<Vec>& sum) {
    Index i = 0;
    for (; i + 4 <= count; i += 4) sum.add(literal(i), literal(i + 1), literal(i + 2), literal(i + 3));
    for (; i < count; ++i) sum.add(literal(i));
    finish(sum);
  });
}

// The chance that any literal holds. A literal's gradient is its own chance, sigmoid(a + margin), over this one.
struct Chance {
  Vec of_any{}, top{};

  CTX_INLINE Vec add(Vec literal, float margin) {
    const Vec own = falling_sigmoid(-margin - literal);
    return merge(own, literal), own;
  }

  CTX_INLINE void merge(Vec other, Vec other_top) { of_any += other - other * of_any, top = larger(top, other_top); }
  CTX_INLINE Ints usable() const { return (of_any > kFaint) & (top < kInfinity); }
};

// Up to W rows from `first`, with a vector for each literal.
template <class T>
struct Lanes {
  Vec literals[kShortRow];
  const Index first, N, rows;

  CTX_INLINE Lanes(const MarginOr& a, Index first) : first(first), N(a.N), rows(smaller<Index>(a.rows - first, W)) {
    const T* logits = a.logits.flat<T>() + first * N;
    for (Index i = 0; i < N; i += W) {
      Vec square[W];
      CTX_UNROLL
      for (int j = 0; j < W; ++j) square[j] = load<Vec>(logits + j * N + i, (a.rows - first - j) * N - i);
      transpose(square);
      CTX_UNROLL
      for (int j = 0; j < W; ++j) literals[i + j] = square[j];
    }
  }

  // A row's last vector spills into the next row, so those are written first, and the very last is cut short.
  CTX_INLINE void write(T* out) const {
    for (Index i = (N - 1) / W * W; i >= 0; i -= W) {
      Vec square[W];
      CTX_UNROLL
      for (int j = 0; j < W; ++j) square[j] = literals[i + j];
      transpose(square);
      CTX_UNROLL
      for (int j = 0; j < W; ++j) store(out + (first + j) * N + i, square[j], (rows - j) * N - i);
    }
  }
};

template <class T>
CTX_INLINE void short_rows(const MarginOr& a, bool backward, float margin, Index first) {
  Lanes<T> lanes(a, first);
  const Index N = lanes.N;
  const auto exact = [&] { return disjoin_each(margin, N, [&](Index i) { return lanes.literals[i]; }, [](auto&) {}); };
  if (!backward) return store(a.out.flat<T>() + first, exact().value(), lanes.rows);
  const Vec grad = load<Vec>(a.grad.flat<T>() + first, lanes.rows);
  Vec own[kShortRow];
  Chance chance;
  for (Index i = 0; i < N; ++i) own[i] = chance.add(lanes.literals[i], margin);
  const Ints usable = chance.usable();
  const Vec weight = grad / chance.of_any;
  for (Index i = 0; i < N; ++i) own[i] *= weight;
  if (any(!usable)) {
    const auto all = exact();
    for (Index i = 0; i < N; ++i) own[i] = usable ? own[i] : all.weight(grad) * all.sigmoid(lanes.literals[i]);
  }
  for (Index i = 0; i < N; ++i) lanes.literals[i] = own[i];
  lanes.write(a.out.flat<T>());
}

// The odds that any literal of a row holds, from those of W rows of kN literals as they lie in memory.
template <int kN>
CTX_INLINE Vec odds_of_any(const Vec (&own)[kN]) {
  Vec odds[kN];
  CTX_UNROLL
  for (int i = 0; i < kN; ++i) odds[i] = own[i];
  CTX_UNROLL
  for (int half = kN / 2; half > 0; half /= 2) {
    CTX_UNROLL
    for (int i = 0; i < half; ++i) trade(odds[i], odds[i + half], half), odds[i] = joined(odds[i], odds[i + half]);
  }
  return permute(odds[0], lane_numbers() % (W / kN) * kN + lane_numbers() / (W / kN));
}

// Rows of kN, a power of two, whose result is log(odds) - margin. Those whose odds are out of range take `short_rows`.
template <class T, int kN>
CTX_INLINE void packed_rows(const MarginOr& a, bool backward, float margin, Index first, Index rows) {
  Vec own[kN];
  CTX_UNROLL
  for (int i = 0; i < kN; ++i) {
    const Vec x = load<Vec>(a.logits.flat<T>() + first * kN + i * W, rows * kN - i * W) + margin;
    const Vec capped = -larger(-x, splat<Vec>(-87));  // unlike `smaller`, this needs no comparison
    own[i] = x < -87 ? Vec{} : exp_in_range(capped);
  }
  const Vec odds = odds_of_any(own);
  const Ints usable = (odds > kFaint) & (odds < kOverwhelming);
  const bool mixed = any(!usable);
  if (__builtin_expect(mixed, 0)) [&]() __attribute__((noinline)) { short_rows<T>(a, backward, margin, first); }();
  const auto write = [&](Index at, Vec values, Ints from_row, Index width) {
    T* const out = a.out.flat<T>() + at;
    store(out, !mixed ? values : Ints(permute(Vec(usable), from_row)) ? values : load<Vec>(out, width), width);
  };
  if (!backward) return write(first, logarithm(odds) - margin, lane_numbers(), rows);
  const Vec weight = load<Vec>(a.grad.flat<T>() + first, rows) * (1 + 1 / odds);
  CTX_UNROLL
  for (int i = 0; i < kN; ++i) {
    const Ints row = (lane_numbers() + i * W) / kN;
    write(first * kN + i * W, permute(weight, row) * (own[i] / (1 + own[i])), row, rows * kN - i * W);
  }
}

template <class T, int kN>
void packed(int threads, const MarginOr& a, bool backward, float margin) {
  parallel(threads, a.rows / W, 0, [&](Index task, Vec*) { packed_rows<T, kN>(a, backward, margin, task * W, W); });
  if (const Index left = a.rows % W) packed_rows<T, kN>(a, backward, margin, a.rows - left, left);
}

template <class T>
CTX_INLINE void long_row(const MarginOr& a, bool backward, float margin, Index row, Vec* own) {
  const Index N = a.N, whole = N / W, left = N % W;
  const T* logits = a.logits.flat<T>() + row * N;
  const auto literal = [&](Index i) { return load<Vec>(logits + i * W, W); };
  const Vec last = lane_numbers() < int(left) ? load<Vec>(logits + whole * W, left) : splat<Vec>(-kInfinity);
  const auto exact = [&] {
    return disjoin_each(margin, whole, literal, [&](Disjunction<Vec>& sum) {
      sum.add(last);
      CTX_UNROLL
      for (int distance = W / 2; distance > 0; distance /= 2)
        sum.merge(exchange(sum.top, distance), exchange(sum.linear, distance), exchange(sum.rest, distance));
    });
  };
  if (!backward) return store(a.out.flat<T>() + row, exact().value()[0], 1);
  Chance chance, other;
  for (Index i = 0; i + 1 < whole; i += 2)
    own[i] = chance.add(literal(i), margin), own[i + 1] = other.add(literal(i + 1), margin);
  if (whole % 2) own[whole - 1] = chance.add(literal(whole - 1), margin);
  own[whole] = other.add(last, margin);
  chance.merge(other.of_any, other.top);
  CTX_UNROLL
  for (int distance = W / 2; distance > 0; distance /= 2)
    chance.merge(exchange(chance.of_any, distance), exchange(chance.top, distance));
  const Vec grad = splat<Vec>(load<float>(a.grad.flat<T>() + row, 1));
  Vec weight = grad / chance.of_any;
  if (any(!chance.usable())) {
    const auto all = exact();
    weight = all.weight(grad);
    for (Index i = 0; i <= whole; ++i) own[i] = all.sigmoid(i < whole ? literal(i) : last);
  }
  for (Index i = 0; i <= whole; ++i) store(a.out.flat<T>() + row * N + i * W, weight * own[i], N - i * W);
}

template <class T>
void margin_or(const Call& call, const MarginOr& a) {
  const int threads = threads_for(call, 4 * a.rows * (a.N + 1));
  const float margin = a.margin.get();
  const bool backward = call.backward;
  if (a.N > kShortRow)
    return parallel(threads, a.rows, backward ? a.N / W + 1 : 0,
                    [&](Index row, Vec* scratch) { long_row<T>(a, backward, margin, row, scratch); });
  if (a.N == 1) return packed<T, 1>(threads, a, backward, margin);
  if (a.N == 2) return packed<T, 2>(threads, a, backward, margin);
  if (a.N == 4) return packed<T, 4>(threads, a, backward, margin);
  if constexpr (W >= 8)
    if (a.N == 8) return packed<T, 8>(threads, a, backward, margin);
  parallel(threads, ceil_div(a.rows, W), 0, [&](Index task, Vec*) { short_rows<T>(a, backward, margin, task * W); });
}

}  // namespace ctx::CTX_BACKEND
