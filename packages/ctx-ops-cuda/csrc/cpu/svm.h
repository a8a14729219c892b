// svm_fit: a thread for each episode or, when episodes are few and large, all threads on one Gram matrix.
#pragma once

#include "threads.h"

#include "../shared/svm.h"

namespace ctx::CTX_BACKEND {

// The tiles of the Gram matrix from row i up to the diagonal.
template <class T>
CTX_INLINE void gram_rows(const Svm& a, Index b, Kept kept, Index i, float* gram, Index n) {
  for (Index j = 0; j <= i; j += kTile)
    gram_tile<Vec, T>(a, b, kept.first, i, j, 0, W, gram, n, [](float x) { return x; });
}

template <class T>
void svm(const Call& call, const Svm& a) {
  const Index n = ceil_div(a.S, W) * W, strips = ceil_div(a.S, kTile);  // whole vectors, for the solver's loops
  const Index gram_vectors = n * n / W, vectors = gram_vectors + kSolverArrays * 2 * n / W;
  const int threads = threads_for(call, a.B * a.S * a.S * (a.D + 256) / 4);
  const bool one_at_a_time = a.B < threads && a.S > 64;
  parallel(one_at_a_time ? 1 : threads, a.B, vectors, [&](Index b, Vec* scratch) {
    const Kept kept(a.S, Labels(a.labels, b, 2));
    float* gram = reinterpret_cast<float*>(scratch);
    for (Index i = 0; i < gram_vectors; ++i) scratch[i] = Vec{};
    if (one_at_a_time) {
      parallel(threads, strips, 0, [&](Index task, Vec*) {  // short and long strips in turn, to share the work evenly
        gram_rows<T>(a, b, kept, (task % 2 ? strips - 1 - task / 2 : task / 2) * kTile, gram, n);
      });
    } else {
      for (Index i = 0; i < a.S; i += kTile) gram_rows<T>(a, b, kept, i, gram, n);
    }
    fit_from_gram<Vec, T>(a, b, kept, gram, n, reinterpret_cast<double*>(scratch + gram_vectors));
  });
}

}  // namespace ctx::CTX_BACKEND
