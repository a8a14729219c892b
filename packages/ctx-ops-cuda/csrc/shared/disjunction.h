// The margin disjunction log(expm1(sum softplus(a + margin))) - margin, at one exp a literal and one log a row.
//
// With x = a + margin, exp(sum softplus(x)) = exp(linear) (1 + rest), where linear = sum max(x, 0) and
// 1 + rest = prod (1 + exp(-|x|)). Keeping `rest` without its 1 leaves nothing to cancel, and the result is
// linear + log(rest + 1 - exp(-linear)) - margin.
#pragma once

#include "lanes.h"

namespace ctx::CTX_BACKEND {

constexpr float kFarFalse = -50;  // with every x below this, exp(x) is close to underflow
constexpr float kLifted = -30;    // so they are moved up to here, where the disjunction is still their log-sum-exp
constexpr float kCarry = 0x1p60f, kLogCarry = 41.588830833596716f;

// (1 + a) (1 + b) - 1
template <class V>
CTX_INLINE V joined(V a, V b) {
  return a * b + (a + b);
}

template <class V>
struct Disjunction {
  V base, lift;  // x = (a - base) + lift
  V top = splat<V>(-kInfinity), linear{}, rest{};

  CTX_INLINE Disjunction(V base, V lift) : base(base), lift(lift) {}

  CTX_INLINE void add(V literal) {
    const V x = (literal - base) + lift;
    merge(literal, larger(x, V{}), exp_negative(-magnitude(x)));
  }

  // The same for four, which are first joined in pairs.
  CTX_INLINE void add(V a, V b, V c, V d) {
    const auto linear_of = [&](V literal) { return larger((literal - base) + lift, V{}); };
    const auto rest_of = [&](V literal) { return exp_negative(-magnitude((literal - base) + lift)); };
    merge(larger(larger(a, b), larger(c, d)), (linear_of(a) + linear_of(b)) + (linear_of(c) + linear_of(d)),
          joined(joined(rest_of(a), rest_of(b)), joined(rest_of(c), rest_of(d))));
  }

  // Takes in the three fields of a disjunction over other literals.
  CTX_INLINE void merge(V other_top, V other_linear, V other_rest) {
    top = larger(top, other_top);
    linear = linear + other_linear;
    rest = joined(rest, other_rest);
    const auto overflowing = rest > kCarry;
    linear = overflowing ? linear + kLogCarry : linear;
    rest = overflowing ? rest * (1 / kCarry) - 1 : rest;
  }

  CTX_INLINE V value() const { return certain() ? top + rest : base + ((linear - lift) + logarithm(excess())); }

  // A literal's gradient is weight(grad) * sigmoid(literal). An infinite result is a constant.
  CTX_INLINE V weight(V grad) const { return certain() ? V{} : grad * ((1 + rest) * inverse(excess())); }

  CTX_INLINE V sigmoid(V literal) const {
    const V x = (literal - base) + lift, small = exp_negative(-magnitude(x));
    return (x > 0 ? splat<V>(1) : small) * inverse(1 + small);
  }

 private:
  CTX_INLINE auto certain() const { return magnitude(top) == kInfinity; }
  CTX_INLINE V excess() const { return rest + (1 - exp_negative(-linear)); }
};

// gather(disjunction) adds every literal. It runs a second time, lifted, when anyone(mask) finds a far-false row.
template <class V, class Gather, class Anyone>
CTX_INLINE Disjunction<V> disjoin(float margin, Gather gather, Anyone anyone) {
  Disjunction<V> plain(V{}, splat<V>(margin));
  gather(plain);
  const auto far = (plain.top + margin < kFarFalse) & (plain.top > -kInfinity);
  if (!anyone(far)) return plain;
  Disjunction<V> lifted(far ? plain.top : V{}, far ? splat<V>(kLifted) : plain.lift);
  gather(lifted);
  return lifted;
}

template <class V, class Gather>
CTX_INLINE Disjunction<V> disjoin(float margin, Gather gather) {
  return disjoin<V>(margin, gather, [](auto mask) { return any(mask); });
}

}  // namespace ctx::CTX_BACKEND
