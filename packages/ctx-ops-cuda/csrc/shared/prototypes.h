// Class prototypes, the cosines and clauses made from their dot products, and the gradients of both.
#pragma once

#include "disjunction.h"
#include "moments.h"

namespace ctx::CTX_BACKEND {

constexpr float kLongestInverse = 1e8f;  // 1 / the length below which a vector is not normalized

CTX_INLINE float inverse_length(float squares) { return smaller(inverse(root(squares)), kLongestInverse); }

// A (Q + 1) x (C + 1) table: a number for each query and class, bordered by one for each query and each class.
struct Table {
  float* cells;
  Index Q, C;

  CTX_INLINE float& pair(Index q, Index c) const { return cells[q * (C + 1) + c]; }
  CTX_INLINE float& query(Index q) const { return pair(q, C); }
  CTX_INLINE float& prototype(Index c) const { return pair(Q, c); }
  CTX_INLINE Index size() const { return (Q + 1) * (C + 1); }
};

// Dot products bordered by inverse lengths.
struct Cosines : Table {
  // From dot products bordered by squared lengths, in place.
  CTX_INLINE explicit Cosines(Table dots) : Table(dots) {
    for (Index i = Team::rank(); i < Q + C; i += Team::size()) {
      float& border = i < Q ? query(i) : prototype(i - Q);
      border = inverse_length(border);
    }
    Team::sync();
  }

  CTX_INLINE float operator()(Index q, Index c) const { return pair(q, c) * query(q) * prototype(c); }
};

// 1 / a class's size, or 0 if its prototype is the origin.
CTX_INLINE float class_share(const Prototypes& a, Index size, Kept kept) {
  return size == 0 || (a.standardize && size == kept.count) ? 0 : inverse(float(size));
}

// A class's prototype, from the sum of its supports' steps from the origin of the moments.
template <class V>
CTX_INLINE V prototype(V steps, float share, const Moments<V>& moments) {
  return share ? (steps * share - moments.offset) * moments.gain : V{};
}

// An episode's labels, with each class's share.
struct Classes {
  Labels labels;
  Kept kept;
  float* shares;

  CTX_INLINE Classes(const Prototypes& a, Index b, float* shares)
      : labels(a.labels, b, a.C), kept(a.S, labels), shares(shares) {
    for (Index c = Team::rank(); c < a.C; c += Team::size()) {
      Index size = 0;
      for (Index s = 0; s < a.S; ++s) size += labels(s) == c;
      shares[c] = class_share(a, size, kept);
    }
    Team::sync();
  }
};

// One V for each class, private to a thread of the team.
template <class V>
struct Slots {
  V* first;

  CTX_INLINE V& operator[](int c) const { return first[c * Team::size()]; }
};

// With two classes the sums stay in registers, and with few supports one can be had from the other without loss.
// on_row() is called for each real support.
template <class V, class Col, class SideOf, class OnRow>
CTX_INLINE Moments<V> two_prototypes(const Prototypes& a, const Col& support, SideOf side_of, Kept kept,
                                     const float* shares, V& negative, V& positive, OnRow on_row) {
  V all{}, yes{};
  const Moments<V> moments = measure(support, side_of, kept, a.standardize, [&](int side, V step) {
    on_row();
    all = all + step;
    yes = yes + step * float(side);
  });
  negative = prototype(all - yes, shares[0], moments);
  positive = prototype(yes, shares[1], moments);
  return moments;
}

// Reads some channels of every support, and leaves those channels of the prototypes in `prototypes`.
template <class V, class Col, class OnRow>
CTX_INLINE Moments<V> build_prototypes(const Prototypes& a, const Col& support, const Classes& classes,
                                       Slots<V> prototypes, OnRow on_row) {
  if (kRowsInFlight == 1 && a.C == 2 && a.S <= kFewRows)  // the GPU has a kernel of its own for this
    return two_prototypes(a, support, classes.labels, classes.kept, classes.shares, prototypes[0], prototypes[1],
                          on_row);
  for (int c = 0; c < a.C; ++c) prototypes[c] = V{};
  const Moments<V> moments = measure(support, classes.labels, classes.kept, a.standardize, [&](int c, V step) {
    on_row();
    prototypes[c] = prototypes[c] + step;
  });
  for (int c = 0; c < a.C; ++c) prototypes[c] = prototype(prototypes[c], classes.shares[c], moments);
  return moments;
}

CTX_INLINE float clause_sign(const Prototypes& a, Index r, Index c) {
  const int64_t entry = *a.clauses.at<int64_t>(r, c);
  return float((entry > 0) - (entry < 0));
}

// Clauses over the cosines of query q. sign_of(c) gives each lane's sign for class c.
template <class V, class SignOf>
CTX_INLINE Disjunction<V> clause(const Prototypes& a, const Cosines& cosines, Index q, SignOf sign_of) {
  const float scale = a.scale.get();
  return disjoin<V>(a.margin.get(), [&](Disjunction<V>& literals) {
    for (Index c = 0; c < a.C; ++c) {
      const V sign = sign_of(c);
      literals.add(sign == 0 ? splat<V>(-kInfinity) : sign * (scale * cosines(q, c)));
    }
  });
}

// Takes the gradient of query q's clause logits back to its cosines, the margin and the scale.
template <class T>
CTX_INLINE void clauses_backward(const Prototypes& a, Index b, Index q, const Cosines& cosines, Table grads) {
  const float scale = a.scale.get();
  float grad_margin = 0, grad_scale = 0;
  for (Index c = 0; c < a.C; ++c) grads.pair(q, c) = 0;
  for (Index r = 0; r < a.R; ++r) {
    const auto literals = clause<float>(a, cosines, q, [&](Index c) { return clause_sign(a, r, c); });
    if (magnitude(literals.top) == kInfinity) continue;
    const float grad = load<float>(a.scores.at<T>(b, q) + r, 1), weight = literals.weight(grad);
    grad_margin -= grad;
    for (Index c = 0; c < a.C; ++c) {
      const float sign = clause_sign(a, r, c), cosine = sign * cosines(q, c);
      const float grad_literal = sign ? weight * literals.sigmoid(scale * cosine) : 0;
      grads.pair(q, c) += grad_literal * sign * scale;
      grad_margin += grad_literal;
      grad_scale += grad_literal * cosine;
    }
  }
  a.grad_scalars.at<float>(b, q)[0] = grad_margin;
  a.grad_scalars.at<float>(b, q)[1] = grad_scale;
}

// Fills `grads` so that dz_q = sum_c pair(q, c) p_c - query(q) z_q and dp_c = sum_q pair(q, c) z_q - prototype(c) p_c.
template <class T>
CTX_INLINE void cosines_backward(const Prototypes& a, Index b, const Cosines& cosines, Table grads) {
  const auto shrinkage = [](float along, float inverse_length) {
    return inverse_length < kLongestInverse ? along * inverse_length * inverse_length : 0;
  };
  for (Index q = Team::rank(); q < a.Q; q += Team::size()) {
    if (a.R >= 0) clauses_backward<T>(a, b, q, cosines, grads);
    float along = 0;
    for (Index c = 0; c < a.C; ++c) {
      const float grad = a.R >= 0 ? grads.pair(q, c) : load<float>(a.scores.at<T>(b, q) + c, 1);
      grads.pair(q, c) = grad * cosines.query(q) * cosines.prototype(c);
      along += grad * cosines(q, c);
    }
    grads.query(q) = shrinkage(along, cosines.query(q));
  }
  Team::sync();
  for (Index c = Team::rank(); c < a.C; c += Team::size()) {
    float along = 0;
    for (Index q = 0; q < a.Q; ++q) along += grads.pair(q, c) * cosines.pair(q, c);
    grads.prototype(c) = shrinkage(along, cosines.prototype(c));
  }
  Team::sync();
}

// Writes the gradients of the supports and queries for the channels from d.
template <class V, class T>
CTX_INLINE void features_backward(const Prototypes& a, Index b, Index d, const Classes& classes, Table grads,
                                  const Moments<V>& moments, Slots<V> prototypes, Slots<V> grad_prototypes) {
  using Col = Column<V, T>;
  const Col grad_support(a.grad_support, b, a.S, d, a.D), grad_query(a.grad_query, b, a.Q, d, a.D);
  MomentsGradient<V> back;
  for (int c = 0; c < a.C; ++c) grad_prototypes[c] = prototypes[c] * -grads.prototype(c);
  Col(a.query, b, a.Q, d, a.D).template each<2>([&](Index q, V x) {
    const V z = moments.standardized(x);
    V grad = z * -grads.query(q);
    for (int c = 0; c < a.C; ++c) {
      grad = grad + prototypes[c] * grads.pair(q, c);
      grad_prototypes[c] = grad_prototypes[c] + z * grads.pair(q, c);
    }
    back.add(grad, z);
    grad_query.set(q, grad * moments.gain);
  });
  for (int c = 0; c < a.C; ++c)
    if (classes.shares[c]) back.add(grad_prototypes[c], prototypes[c]);
  back.spread_over(moments, classes.kept);
  Col(a.support, b, a.S, d, a.D).each([&](Index s, V x) {
    const int c = classes.labels(s);
    if (c < 0) return grad_support.set(s, V{});
    const V grad = grad_prototypes[c] * classes.shares[c];
    grad_support.set(s, a.standardize ? back.of_kept(moments, x, grad) : grad);
  });
}

}  // namespace ctx::CTX_BACKEND
