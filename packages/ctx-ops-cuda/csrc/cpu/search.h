// What a search asks of every image: matrix products of which only the largest entries are kept.
#pragma once

#include "products.h"

namespace ctx::CTX_BACKEND {

// The highest scores so far, in falling order, with their positions. Of equal ones the earlier stays ahead.
struct Leaders {
  float* scores;
  int64_t* positions;
  Index count;

  CTX_INLINE void clear() const {
    for (Index i = 0; i < count; ++i) scores[i] = -kInfinity, positions[i] = i;
  }

  // Offers the first `width` lanes, whose positions start at `first`.
  CTX_INLINE void offer(Vec offered, Index first, Index width) const {
    unsigned lanes = lane_bits((offered > scores[count - 1]) & (lane_numbers() < int(smaller<Index>(width, W))));
    for (; lanes; lanes &= lanes - 1) insert(offered[__builtin_ctz(lanes)], first + __builtin_ctz(lanes));
  }

  CTX_INLINE void insert(float score, Index position) const {
    Index i = count - 1;
    if (score <= scores[i]) return;
    for (; i > 0 && scores[i - 1] < score; --i) scores[i] = scores[i - 1], positions[i] = positions[i - 1];
    scores[i] = score, positions[i] = position;
  }
};

inline void nearest(const Call& call, const Nearest& a) {
  constexpr Index kRows = 8 * kTileRows;  // share a panel while it is in cache
  const Panels keys(a.keys, a.M, a.K);
  const Index deep = ceil_div(a.K, W);
  parallel(threads_for(call, a.N * a.M), ceil_div(a.N, kRows), kRows * deep, [&](Index task, Vec* queries) {
    const Index top = task * kRows, rows = smaller(a.N - top, kRows);
    const auto leaders = [&](Index r) {
      return Leaders{a.scores.at<float>(top + r), a.positions.at<int64_t>(top + r), a.count};
    };
    for (Index r = 0; r < kRows; ++r)
      for (Index i = 0; i < deep; ++i)
        queries[r * deep + i] = load<Vec>(a.queries.at<float>(top + smaller(r, rows - 1)) + i * W, a.K - i * W);
    for (Index r = 0; r < rows; ++r) leaders(r).clear();
    for (Index first = 0; first < a.M; first += Panels::kColumns)
      for (Index tile = 0, across = keys.vectors(first); tile < rows; tile += kTileRows) {
        Vec dots[kTileRows * kTileVectors];
        keys.multiply(queries + tile * deep, first, dots);
        for (Index r = 0; r < smaller<Index>(kTileRows, rows - tile); ++r)
          for (Index i = 0; i < across; ++i)
            leaders(tile + r).offer(dots[r * across + i], first + i * W, a.M - first - i * W);
      }
  });
}

// A task is kTileRows images, and a tile is the same region of each.
inline void best_readings(const Call& call, const BestReadings& a) {
  const Panels directions(a.directions, a.K, a.C);
  const Index deep = ceil_div(a.C, W), threads = threads_for(call, a.N * a.R * a.C);
  parallel(threads, ceil_div(a.N, kTileRows), a.R * kTileRows * deep, [&](Index task, Vec* regions) {
    const auto image = [&](Index r) { return smaller(task * kTileRows + r, a.N - 1); };
    for (Index r = 0; r < kTileRows; ++r)
      for (Index region = 0; region < a.R; ++region) {
        const int8_t* levels = a.levels.at<int8_t>(image(r), region);
        const float step = *a.steps.at<float>(image(r), region);
        float* values = reinterpret_cast<float*>(regions + (region * kTileRows + r) * deep);
        for (Index c = 0; c < a.C; ++c) values[c] = levels[c] * step;
      }
    for (Index first = 0; first < a.K; first += Panels::kColumns) {
      const Index across = directions.vectors(first);
      Vec best[kTileRows * kTileVectors], readings[kTileRows * kTileVectors];
      directions.multiply(regions, first, best);
      for (Index region = 1; region < a.R; ++region) {
        directions.multiply(regions + region * kTileRows * deep, first, readings);
        for (Index i = 0; i < kTileRows * across; ++i) best[i] = larger(best[i], readings[i]);
      }
      for (Index r = 0; r < kTileRows; ++r)
        for (Index i = 0; i < across; ++i)
          store(a.out.at<float>(image(r)) + first + i * W, best[r * across + i], a.K - first - i * W);
    }
  });
}

}  // namespace ctx::CTX_BACKEND
