// Each channel's mean and spread over an episode's supports, and the gradient through them.
#pragma once

#include "lanes.h"

namespace ctx::CTX_BACKEND {

constexpr float kStdEps = 1e-4f;
constexpr Index kFewRows = 32;  // up to here, any one row is close enough to the mean to measure from

// Each support's class. A label outside 0..classes-1 is padding, and its class is -1.
struct Labels {
  const int64_t* labels;
  Index stride, classes;

  CTX_INLINE Labels(const View& view, Index episode, Index classes)
      : labels(view.at<int64_t>(episode)), stride(view.inner), classes(classes) {}

  CTX_INLINE int operator()(Index s) const {
    const int64_t label = labels[s * stride];
    return uint64_t(label) < uint64_t(classes) ? int(label) : -1;
  }
};

// A mask seen as one class and padding.
struct Mask {
  const View& view;
  Index episode;

  CTX_INLINE int operator()(Index s) const { return !view.data || *view.at<uint8_t>(episode, s) ? 0 : -1; }
};

// The supports that count: how many, and the first of them.
struct Kept {
  Index count = 0, first = 0;

  CTX_INLINE Kept() {}

  template <class ClassOf>
  CTX_INLINE Kept(Index S, ClassOf class_of) {
    for (Index s = S - 1; s >= 0; --s) {
      const bool kept = class_of(s) >= 0;
      count += kept;
      first = kept ? s : first;
    }
  }

  CTX_INLINE float share() const { return inverse(float(larger<Index>(count, 1))); }
  CTX_INLINE float unbiased_share() const { return inverse(float(larger<Index>(count - 1, 1))); }
};

// The mean is origin + offset. They stay apart so that a large mean costs no precision.
template <class V>
struct Moments {
  V origin, offset, spread, gain;  // gain = 1 / (spread + eps)

  CTX_INLINE V centred(V x) const { return (x - origin) - offset; }
  CTX_INLINE V standardized(V x) const { return centred(x) * gain; }
};

// One pass over the supports, measuring from a point among them. Calls visit(class, x - origin) for each.
template <template <class, class> class Col, class V, class T, class ClassOf, class Visit>
CTX_INLINE Moments<V> measure(const Col<V, T>& support, ClassOf class_of, Kept kept, bool standardize, Visit visit) {
  V origin = standardize && kept.count ? support[kept.first] : V{};
  if (standardize && kept.count > kFewRows) {
    V sum{};
    support.each([&](Index s, V x) { sum = class_of(s) < 0 ? sum : sum + (x - origin); });
    origin = origin + sum * kept.share();
  }
  V sum{}, squares{};
  support.each([&](Index s, V x) {
    const int c = class_of(s);
    if (c < 0) return;
    const V step = x - origin;
    sum = sum + step;
    squares = squares + step * step;
    visit(c, step);
  });
  if (!standardize) return {V{}, V{}, V{}, splat<V>(1)};
  const V offset = sum * kept.share();
  const V spread = root((squares - sum * offset) * kept.unbiased_share());
  return {origin, offset, spread, inverse(spread + kStdEps)};
}

// What every standardized value's gradient sends back to the kept supports through the mean and the spread.
template <class V>
struct MomentsGradient {
  V through_mean{}, through_spread{};

  CTX_INLINE void add(V grad, V z) {
    through_mean = through_mean + grad;
    through_spread = through_spread + grad * z;
  }

  // Call once, after the last add().
  CTX_INLINE void spread_over(const Moments<V>& moments, Kept kept) {
    through_mean = through_mean * kept.share();
    through_spread = through_spread * inverse_or_zero(moments.spread) * kept.unbiased_share();
  }

  CTX_INLINE V of_kept(const Moments<V>& moments, V x, V grad) const {
    return (grad - through_mean - through_spread * moments.centred(x)) * moments.gain;
  }
};

template <class V, class T>
CTX_INLINE Moments<V> measure(const Standardize& a, Index b, Index d, Kept kept) {
  return measure(Column<V, T>(a.support, b, a.S, d, a.D), Mask{a.mask, b}, kept, true, [](int, V) {});
}

// The gradients of standardize for the channels from d of episode b.
template <class V, class T>
CTX_INLINE void standardize_backward(const Standardize& a, Index b, Index d, Kept kept) {
  using Col = Column<V, T>;
  const Col support(a.support, b, a.S, d, a.D), query(a.query, b, a.Q, d, a.D);
  const Col grad_support(a.grad_support, b, a.S, d, a.D), grad_query(a.grad_query, b, a.Q, d, a.D);
  const Col support_out(a.support_out, b, a.S, d, a.D), query_out(a.query_out, b, a.Q, d, a.D);
  const Mask mask{a.mask, b};
  const Moments<V> moments = measure<V, T>(a, b, d, kept);
  MomentsGradient<V> back;
  for (Index s = 0; s < a.S; ++s) back.add(grad_support[s], moments.standardized(support[s]));
  for (Index q = 0; q < a.Q; ++q) {
    const V grad = grad_query[q];
    back.add(grad, moments.standardized(query[q]));
    query_out.set(q, grad * moments.gain);
  }
  back.spread_over(moments, kept);
  grad_support.each([&](Index s, V grad) {
    support_out.set(s, mask(s) < 0 ? grad * moments.gain : back.of_kept(moments, support[s], grad));
  });
}

}  // namespace ctx::CTX_BACKEND
