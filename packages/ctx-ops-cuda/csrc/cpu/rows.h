// Reading episodes that are not in cache.
#pragma once

#include "threads.h"

namespace ctx::CTX_BACKEND {

constexpr Index kLargestEpisode = 1 << 16;  // that is fetched ahead; two must fit the second-level cache

template <class T>
CTX_INLINE void prefetch_wide(const T* values) {
  CTX_UNROLL
  for (size_t i = 0; i < kWide; i += 64 / sizeof(T)) __builtin_prefetch(values + i, 0, 2);
}

// Asks for the next episode's rows in step with the reads of this one's, so that memory never idles.
template <class T>
class Prefetcher {
 public:
  Prefetcher(const View& view, Index episode, Index B, Index rows, Index D)
      : next_(view.at<T>(smaller(episode + 1, B - 1))),
        wanted_(episode + 1 < B && view.inner == D && rows * D < kLargestEpisode) {}

  // Call once for each Wide that is read.
  CTX_INLINE void advance() {
    if (wanted_) prefetch_wide(next_), next_ += kWide;
  }

 private:
  const T* next_;
  const bool wanted_;
};

// An episode's rows, which lie in its own matrix or are picked from a common one.
template <class T>
struct Rows {
  const T* matrix;
  Index stride;
  const int64_t* picked;

  CTX_INLINE Rows(const View& values, const View& rows, Index b)
      : matrix(values.at<T>(b)), stride(values.inner), picked(rows.data ? rows.at<int64_t>(b) : nullptr) {}

  CTX_INLINE const T* operator[](Index row) const { return matrix + (picked ? picked[row] : row) * stride; }
};

// As Column, for rows that are too many or too scattered to be in cache: it asks for their next channels.
template <class V, class T>
struct ColdColumn {
  Rows<T> matrix;
  Index rows, channel, width;

  CTX_INLINE V operator[](Index row) const { return load<V>(matrix[row] + channel, width); }

  template <class Visit>
  CTX_INLINE void each(Visit visit) const {
    for (Index row = 0; row < rows; ++row) prefetch_wide(matrix[row] + channel + kWide), visit(row, (*this)[row]);
  }
};

// Asks for an episode's queries and then for the next one's supports, in the order in which they lie. Memory gives most
// when it is asked at an even pace.
template <class T>
class Lookahead {
 public:
  Lookahead(const Prototypes& a, Index b)
      : queries_(a.query, a.query_rows, b),
        supports_(a.support, a.support_rows, smaller(b + 1, a.B - 1)),
        Q_(a.Q),
        rows_(a.Q + (reaches_supports(a) ? a.S : 0)),
        width_(a.D),
        steps_(kTileRows + 4 * ceil_div(a.C, kTileVectors)) {
    go_to(0);
  }

  static bool reaches_supports(const Prototypes& a) { return a.S * a.D < kLargestEpisode; }

  CTX_INLINE void skip_to(Index row) {
    if (row > row_) go_to(row);
  }

  // One Wide.
  CTX_INLINE void advance() {
    if (!next_) return;
    prefetch_wide(next_);
    if ((next_ += kWide) >= end_) go_to(row_ + 1);
  }

  // A column of a tile takes a step a row to stage, and four for each group of classes. They share its advances.
  CTX_INLINE void step() {
    if ((wait_ -= kTileRows) < 0) wait_ += steps_, advance();
  }

 private:
  CTX_INLINE void go_to(Index row) {
    row_ = row, next_ = row >= rows_ ? nullptr : row < Q_ ? queries_[row] : supports_[row - Q_];
    if (next_) end_ = next_ + width_;
  }

  const Rows<T> queries_, supports_;
  const Index Q_, rows_, width_, steps_;
  Index row_, wait_ = 0;
  const T *next_, *end_;
};

}  // namespace ctx::CTX_BACKEND
