// margin_or. Short rows take a lane each; a long row takes all the lanes, which are merged at its end.
#pragma once

#include "threads.h"

#include "../shared/disjunction.h"

namespace ctx::CTX_BACKEND {

constexpr Index kShortRow = 64;
constexpr float kFaint = 1e-20f;  // a smaller chance that any literal holds needs the lifting of `disjoin`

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

// Up to W rows from `first`, with a vector for each literal. With kN > 0 there are W rows of kN, a power of two.
template <class T, int kN>
struct Lanes {
  Vec literals[kN ? kN : kShortRow];
  const Index first, N, rows;

  CTX_INLINE Lanes(const MarginOr& a, Index first)
      : first(first), N(kN ? kN : a.N), rows(kN ? W : smaller<Index>(a.rows - first, W)) {
    const T* logits = a.logits.flat<T>() + first * N;
    for (Index i = 0; i < N; i += kGroup) {
      Vec group[kGroup];
      CTX_UNROLL
      for (int j = 0; j < kGroup; ++j)
        group[j] = load<Vec>(logits + at(i, j), kN ? W : (a.rows - first) * N - at(i, j));
      transpose(group);
      CTX_UNROLL
      for (int j = 0; j < kGroup; ++j) literals[i + j] = group[j];
    }
  }

  // A row's last vector spills into the next row, so those are written first, and the very last is cut short.
  CTX_INLINE void write(T* out) const {
    for (Index i = (N - 1) / kGroup * kGroup; i >= 0; i -= kGroup) {
      Vec group[kGroup];
      CTX_UNROLL
      for (int j = 0; j < kGroup; ++j) group[j] = literals[i + j];
      transpose(group);
      CTX_UNROLL
      for (int j = 0; j < kGroup; ++j) store(out + first * N + at(i, j), group[j], rows * N - at(i, j));
    }
  }

  // Where several rows share a vector, `transpose` leaves row i in lane i % (W / kN) * kN + i / (W / kN).
  static CTX_INLINE Vec in_row_order(Vec x) { return dealt(x, kN ? W / kGroup : 1); }
  static CTX_INLINE Vec in_lane_order(Vec x) { return dealt(x, kN ? kGroup : 1); }

 private:
  static constexpr int kGroup = kN ? kN : W;

  CTX_INLINE Index at(Index i, int j) const { return i + j * (kN ? W : N); }
  static CTX_INLINE Vec dealt(Vec x, int n) { return permute(x, lane_numbers() % n * (W / n) + lane_numbers() / n); }
};

template <class T, int kN>
CTX_INLINE void short_rows(const MarginOr& a, bool backward, float margin, Index first) {
  Lanes<T, kN> lanes(a, first);
  const Index N = lanes.N;
  const auto exact = [&] { return disjoin_each(margin, N, [&](Index i) { return lanes.literals[i]; }, [](auto&) {}); };
  if (!backward) return store(a.out.flat<T>() + first, lanes.in_row_order(exact().value()), lanes.rows);
  const Vec grad = lanes.in_lane_order(load<Vec>(a.grad.flat<T>() + first, lanes.rows));
  Vec own[kN ? kN : kShortRow];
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
  parallel(threads, ceil_div(a.rows, W), 0, [&](Index task, Vec*) {
    const Index first = task * W;
    switch (first + W <= a.rows ? a.N : 0) {
      case 1: return short_rows<T, 1>(a, backward, margin, first);
      case 2: return short_rows<T, 2>(a, backward, margin, first);
      case 4: return short_rows<T, 4>(a, backward, margin, first);
      case W == 4 ? -1: 8 : return short_rows<T, W == 4 ? 4 : 8>(a, backward, margin, first);
      default: return short_rows<T, 0>(a, backward, margin, first);
    }
  });
}

}  // namespace ctx::CTX_BACKEND
