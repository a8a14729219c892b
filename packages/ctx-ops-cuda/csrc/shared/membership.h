// One set's log-odds, LSE(members) - LSE(others) - ln(|members| / |others|), exact for any logits.
#pragma once

#include "lanes.h"

namespace ctx::CTX_BACKEND {

// The log-sum-exp of one side of a set: raise() with every logit, then add() with every logit.
template <class V>
struct Side {
  V top = splat<V>(-kInfinity), sum{};

  CTX_INLINE void raise(V logit) { top = larger(top, logit); }
  CTX_INLINE void add(V logit) { sum = sum + term(logit); }
  CTX_INLINE V term(V logit) const { return exp_negative(smaller(logit - (certain() ? V{} : top), V{})); }

  // A logit's gradient is weight(grad) * term(logit). An infinite side is a constant.
  CTX_INLINE V weight(V grad) const { return certain() ? V{} : grad * inverse(sum); }
  CTX_INLINE V mass() const { return certain() ? sum + 1 : sum; }

 private:
  CTX_INLINE auto certain() const { return magnitude(top) == kInfinity; }
};

// |others| / |members|, or 0 for an empty or full set, which says nothing.
CTX_INLINE float prior_odds_against(Index size, Index K) { return size ? float(K - size) / float(size) : 0; }

template <class V>
CTX_INLINE V log_odds(const Side<V>& members, const Side<V>& others, float prior) {
  return (members.top - others.top) + logarithm(members.mass() * inverse(others.mass()) * prior);
}

}  // namespace ctx::CTX_BACKEND
