// inside, with a row in each lane. Classes go in fours, and the 16 subset sums of each four's exponentials are
// tabled, so a set costs two look-ups for every four classes. Both sides are summed: a difference would cancel.
#pragma once

#include "threads.h"

#include "../shared/membership.h"

namespace ctx::CTX_BACKEND {

constexpr int kGroup = 4, kSubsets = 1 << kGroup, kWhole = kSubsets - 1;
constexpr float kLeastMass = 1e-25f;  // a side lighter than this, beside the top class, is summed from its own top

// Each set as a subset number for each group, with its prior odds.
class PackedSets {
 public:
  explicit PackedSets(const Inside& a)
      : groups(2 * ceil_div(a.K, 2 * kGroup)),
        subsets_(ceil_div(a.H * groups, sizeof(Vec))),
        priors_(ceil_div(a.H, W)) {
    for (Index h = 0; h < a.H; ++h) {
      const uint8_t* __restrict member = a.sets.at<uint8_t>(h);
      uint8_t* __restrict packed = subsets_.data<uint8_t>() + h * groups;
      const Index K = a.K, whole = K / kGroup;
      uint32_t size = 0;
      for (Index g = 0; g < whole; ++g) {
        uint32_t flags;  // four bytes, each 0 or 1; the products collect them in the top byte
        __builtin_memcpy(&flags, member + g * kGroup, sizeof flags);
        packed[g] = (flags * 0x01020408) >> 24 & kWhole;
        size += (flags * 0x01010101) >> 24;
      }
      for (Index g = whole; g < groups; ++g) packed[g] = 0;
      for (Index k = whole * kGroup; k < K; ++k) packed[whole] |= (member[k] & 1) << k % kGroup, size += member[k];
      priors_.data<float>()[h] = prior_odds_against(size, K);
    }
  }

  const uint8_t* subsets(Index h) const { return subsets_.data<uint8_t>() + h * groups; }
  float prior(Index h) const { return priors_.data<float>()[h]; }

  const Index groups;  // an even number, so that sums can go two at a time

 private:
  Buffer subsets_, priors_;
};

// Up to W rows of logits, in a thread's scratch memory.
template <class T>
class MembershipTile {
 public:
  static Index vectors(const PackedSets& sets) { return sets.groups * 2 * (kGroup + kSubsets); }

  MembershipTile(const Inside& a, const PackedSets& sets, Index first, Vec* scratch)
      : a_(a),
        sets_(sets),
        first_(first),
        rows_(smaller<Index>(a.rows - first, W)),
        logits_(scratch),
        sums_(logits_ + sets.groups * kGroup),
        grad_logits_(sums_ + sets.groups * kSubsets),
        grad_sums_(grad_logits_ + sets.groups * kGroup) {
    Vec top = splat<Vec>(-kInfinity);
    for (Index k = 0; k < a.K; ++k)
      top = larger(top, logits_[k] = gather(a.logits.flat<T>() + first * a.K + k, a.K, rows_));
    for (Index k = 0; k < sets.groups * kGroup; ++k) {
      Vec* sums = sums_ + k / kGroup * kSubsets;
      const Vec term = k < a.K ? exp_negative(logits_[k] - top) : Vec{};
      const int bit = 1 << k % kGroup;
      sums[0] = Vec{};
      for (int subset = 0; subset < bit; ++subset) sums[bit + subset] = sums[subset] + term;
    }
  }

  void forward() const {
    for (Index h = 0; h < a_.H; ++h) {
      Side<Vec> members, others;
      const float prior = sets_.prior(h);
      if (prior && !sum_from_table(h, members, others)) sum_exactly(h, members, others);
      scatter(a_.out.flat<T>() + first_ * a_.H + h, a_.H, prior ? log_odds(members, others, prior) : Vec{}, rows_);
    }
  }

  void backward() const {
    for (Index i = 0; i < sets_.groups * (kGroup + kSubsets); ++i) grad_logits_[i] = Vec{};  // and grad_sums_
    for (Index h = 0; h < a_.H; ++h)
      if (sets_.prior(h)) set_backward(h, gather(a_.grad.flat<T>() + first_ * a_.H + h, a_.H, rows_));
    for (Index k = 0; k < a_.K; ++k) {
      const Index group = k / kGroup * kSubsets;
      const int bit = 1 << k % kGroup;
      Vec weight{};
      for (int subset = bit; subset < kSubsets; subset = (subset + 1) | bit) weight += grad_sums_[group + subset];
      const Vec tabled = weight == 0 ? Vec{} : weight * sums_[group + bit];  // an infinite logit's entry is NaN
      scatter(a_.out.flat<T>() + first_ * a_.K + k, a_.K, grad_logits_[k] + tabled, rows_);
    }
  }

 private:
  // False if a side's sum is too small to trust, or not a number.
  bool sum_from_table(Index h, Side<Vec>& members, Side<Vec>& others) const {
    const uint8_t* subsets = sets_.subsets(h);
    Vec ins[2] = {}, outs[2] = {};
    for (Index g = 0; g < sets_.groups; g += 2) {
      CTX_UNROLL
      for (int k = 0; k < 2; ++k) {
        ins[k] += sums_[(g + k) * kSubsets + subsets[g + k]];
        outs[k] += sums_[(g + k) * kSubsets + (subsets[g + k] ^ kWhole)];
      }
    }
    const Vec in = ins[0] + ins[1], out = outs[0] + outs[1];
    if (any(~((in > kLeastMass) & (out > kLeastMass)))) return false;
    members = {Vec{}, in}, others = {Vec{}, out};
    return true;
  }

  void sum_exactly(Index h, Side<Vec>& members, Side<Vec>& others) const {
    const uint8_t* member = a_.sets.at<uint8_t>(h);
    for (Index k = 0; k < a_.K; ++k) member[k] ? members.raise(logits_[k]) : others.raise(logits_[k]);
    for (Index k = 0; k < a_.K; ++k) member[k] ? members.add(logits_[k]) : others.add(logits_[k]);
  }

  void set_backward(Index h, Vec grad) const {
    Side<Vec> members, others;
    const bool tabled = sum_from_table(h, members, others);
    if (!tabled) sum_exactly(h, members, others);
    const Vec in = members.weight(grad), out = others.weight(-grad);
    if (tabled) {
      const uint8_t* subsets = sets_.subsets(h);
      for (Index g = 0; g < sets_.groups; ++g) {
        const int subset = subsets[g];
        grad_sums_[g * kSubsets + (subset ^ kWhole)] += out;
        grad_sums_[g * kSubsets + subset] += in;
      }
    } else {
      const uint8_t* member = a_.sets.at<uint8_t>(h);
      for (Index k = 0; k < a_.K; ++k)
        grad_logits_[k] += member[k] ? in * members.term(logits_[k]) : out * others.term(logits_[k]);
    }
  }

  const Inside& a_;
  const PackedSets& sets_;
  const Index first_, rows_;
  Vec *const logits_, *const sums_, *const grad_logits_, *const grad_sums_;
};

template <class T>
void inside(const Call& call, const Inside& a) {
  const PackedSets sets(a);
  const int threads = threads_for(call, a.rows * a.H * (a.K + 32) / 2);
  parallel(threads, ceil_div(a.rows, W), MembershipTile<T>::vectors(sets), [&](Index task, Vec* scratch) {
    const MembershipTile<T> tile(a, sets, task * W, scratch);
    call.backward ? tile.backward() : tile.forward();
  });
}

}  // namespace ctx::CTX_BACKEND
