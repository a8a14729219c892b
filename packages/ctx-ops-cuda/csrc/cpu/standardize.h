// standardize: measure each column of an episode, then transform it row by row.
#pragma once

#include "rows.h"

#include "../shared/moments.h"

namespace ctx::CTX_BACKEND {

template <class T>
void standardize(const Call& call, const Standardize& a) {
  const int threads = threads_for(call, a.B * (a.S + a.Q) * a.D);
  const Index parts = ceil_div(threads, a.B), columns = ceil_div(ceil_div(a.D, kWide), parts);  // parts of an episode
  parallel(threads, a.B * parts, columns * sizeof(Moments<Wide>) / sizeof(Vec), [&](Index task, Vec* scratch) {
    const Index b = task / parts, begin = task % parts * columns * kWide, end = smaller(begin + columns * kWide, a.D);
    const Kept kept(a.S, Mask{a.mask, b});
    auto* moments = reinterpret_cast<Moments<Wide>*>(scratch);
    for (Index d = begin; d < end; d += kWide) {
      if (call.backward) standardize_backward<Wide, T>(a, b, d, kept);
      else moments[(d - begin) / kWide] = measure<Wide, T>(a, b, d, kept);
    }
    if (call.backward) return;
    Prefetcher<T> next_support(a.support, b, a.B, a.S + a.Q, a.D);
    const auto transform = [&](const T* from, T* to) {
      const Moments<Wide>* column = moments;
      for (Index d = begin; d < end; d += kWide) {
        next_support.advance();
        store(to + d, column++->standardized(load<Wide>(from + d, end - d)), end - d);
      }
    };
    for (Index s = 0; s < a.S; ++s) transform(a.support.at<T>(b, s), a.support_out.at<T>(b, s));
    for (Index q = 0; q < a.Q; ++q) transform(a.query.at<T>(b, q), a.query_out.at<T>(b, q));
  });
}

}  // namespace ctx::CTX_BACKEND
