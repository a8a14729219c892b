// prototype_scores and clause_scores. One pass over the supports leaves the moments and the prototypes in cache,
// and one pass over each query scores it.
#pragma once

#include "threads.h"

#include "../shared/prototypes.h"

namespace ctx::CTX_BACKEND {

// One episode's classifier, in a thread's scratch memory.
template <class T>
class Scorer {
 public:
  static Index vectors(const Prototypes& a) {
    return ceil_div(a.D, kWide) * (sizeof(Moments<Wide>) + a.C * sizeof(Wide)) / sizeof(Vec) + ceil_div(a.C, W);
  }

  Scorer(const Prototypes& a, Index b, Vec* scratch)
      : a_(a),
        b_(b),
        columns_(ceil_div(a.D, kWide)),
        moments_(reinterpret_cast<Moments<Wide>*>(scratch)),
        prototypes_(reinterpret_cast<Wide*>(moments_ + columns_)),
        classes_(a, b, reinterpret_cast<float*>(prototypes_ + columns_ * a.C)) {
    Prefetcher<T> next_support(a.support, b, a.B, a.S, a.D), next_query(a.query, b, a.B, a.Q, a.D);
    for (Index i = 0; i < columns_; ++i) {
      for (Index q = 0; q < smaller(a.Q, a.S); ++q) next_query.advance();
      moments_[i] =
          build_prototypes<Wide, T>(a, b, i * kWide, classes_, prototypes(i), [&] { next_support.advance(); });
    }
  }

  // The cosines of table.Q queries, starting at `first`.
  Cosines cosines(Index first, Table table) const {
    for (Index c = 0; c < a_.C; ++c) {
      Wide squares{};
      for (Index i = 0; i < columns_; ++i) squares = squares + prototypes(i)[c] * prototypes(i)[c];
      table.prototype(c) = total(squares);
    }
    for (Index q = 0; q < table.Q; ++q) {
      const T* query = a_.query.at<T>(b_, first + q);
      Index c = 0;
      for (; c + 4 <= a_.C; c += 4) project<4>(query, q, c, table);
      for (; c + 2 <= a_.C; c += 2) project<2>(query, q, c, table);
      if (c < a_.C) project<1>(query, q, c, table);
    }
    return Cosines(table);
  }

  void backward(const Cosines& cosines, Table grads, Wide* grad_prototypes) const {
    cosines_backward<T>(a_, b_, cosines, grads);
    for (Index i = 0; i < columns_; ++i)
      features_backward<Wide, T>(a_, b_, i * kWide, classes_, grads, moments_[i], prototypes(i), {grad_prototypes});
  }

 private:
  Slots<Wide> prototypes(Index column) const { return {prototypes_ + column * a_.C}; }

  // One query's squared length, and its dot products with N prototypes from c.
  template <int N>
  void project(const T* query, Index q, Index c, Table table) const {
    Wide squares{}, dots[N] = {};
    for (Index i = 0; i < columns_; ++i) {
      const Wide z = moments_[i].standardized(load<Wide>(query + i * kWide, a_.D - i * kWide));
      squares = squares + z * z;
      CTX_UNROLL
      for (int k = 0; k < N; ++k) dots[k] = dots[k] + z * prototypes(i)[c + k];
    }
    table.query(q) = total(squares);
    CTX_UNROLL
    for (int k = 0; k < N; ++k) table.pair(q, c + k) = total(dots[k]);
  }

  const Prototypes& a_;
  const Index b_, columns_;
  Moments<Wide>* const moments_;
  Wide* const prototypes_;
  const Classes classes_;
};

template <class T>
void prototypes_forward(int threads, const Prototypes& a) {
  // Clause signs with a clause in each lane: signs[r / W * C + c][r % W].
  const Index sign_vectors = ceil_div(larger<Index>(a.R, 0), W) * a.C;
  const Buffer sign_buffer(sign_vectors);
  Vec* const signs = sign_buffer.data();
  for (Index i = 0; i < sign_vectors; ++i) signs[i] = Vec{};
  for (Index r = 0; r < a.R; ++r)
    for (Index c = 0; c < a.C; ++c) signs[r / W * a.C + c][r % W] = clause_sign(a, r, c);

  constexpr Index kQueryTile = 64;
  const Index parts = a.Q > a.S ? ceil_div(threads, a.B) : 1, part = ceil_div(a.Q, parts);  // of an episode's queries
  const Index scorer_vectors = Scorer<T>::vectors(a);
  const Index table_vectors = ceil_div(Table{nullptr, smaller(part, kQueryTile), a.C}.size(), W);
  parallel(threads, a.B * parts, scorer_vectors + table_vectors, [&](Index task, Vec* scratch) {
    const Index b = task / parts, begin = task % parts * part, end = smaller(begin + part, a.Q);
    const Scorer<T> scorer(a, b, scratch);
    for (Index first = begin; first < end; first += kQueryTile) {
      const Table table{reinterpret_cast<float*>(scratch + scorer_vectors), smaller(end - first, kQueryTile), a.C};
      const Cosines cosines = scorer.cosines(first, table);
      for (Index q = 0; q < table.Q; ++q) {
        T* scores = a.scores.at<T>(b, first + q);
        if (a.R < 0)
          for (Index c = 0; c < a.C; ++c) store(scores + c, cosines(q, c), 1);
        for (Index r = 0; r < a.R; r += W) {
          const auto sign_of = [&](Index c) { return signs[r / W * a.C + c]; };
          store(scores + r, clause<Vec>(a, cosines, q, sign_of).value(), a.R - r);
        }
      }
    }
  });
}

template <class T>
void prototypes_backward(int threads, const Prototypes& a) {
  const Index scorer_vectors = Scorer<T>::vectors(a), cells = Table{nullptr, a.Q, a.C}.size();
  parallel(threads, a.B, scorer_vectors + 4 * a.C + ceil_div(2 * cells, W), [&](Index b, Vec* scratch) {
    const Scorer<T> scorer(a, b, scratch);
    Wide* grad_prototypes = reinterpret_cast<Wide*>(scratch + scorer_vectors);
    float* tables = reinterpret_cast<float*>(grad_prototypes + a.C);
    scorer.backward(scorer.cosines(0, {tables, a.Q, a.C}), {tables + cells, a.Q, a.C}, grad_prototypes);
  });
}

template <class T>
void prototypes(const Call& call, const Prototypes& a) {
  const int threads = threads_for(call, a.B * (a.S + a.Q * ceil_div(a.C, 2)) * a.D);
  call.backward ? prototypes_backward<T>(threads, a) : prototypes_forward<T>(threads, a);
}

}  // namespace ctx::CTX_BACKEND
