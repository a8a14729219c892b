// Four of a back end's units as one value: four floats on a GPU, four SIMD registers on a CPU.
// The back end first defines root, inverse, inverse_or_zero and total for its unit.
#pragma once

#include "../kernels.h"

namespace ctx::CTX_BACKEND {

template <class X>
struct alignas(sizeof(X) <= 4 ? 4 * sizeof(X) : alignof(X)) Four {
  X items[4];
};

template <class X, class Function>
CTX_INLINE Four<X> each_item(Function function) {
  return {{function(0), function(1), function(2), function(3)}};
}

#define CTX_FOUR_OPERATOR(op)                                             \
  template <class X>                                                      \
  CTX_INLINE Four<X> operator op(Four<X> a, Four<X> b) {                  \
    return each_item<X>([&](int i) { return a.items[i] op b.items[i]; }); \
  }                                                                       \
  template <class X>                                                      \
  CTX_INLINE Four<X> operator op(Four<X> a, float b) {                    \
    return each_item<X>([&](int i) { return a.items[i] op b; });          \
  }                                                                       \
  template <class X>                                                      \
  CTX_INLINE Four<X> operator op(float a, Four<X> b) {                    \
    return each_item<X>([&](int i) { return a op b.items[i]; });          \
  }
CTX_FOUR_OPERATOR(+)
CTX_FOUR_OPERATOR(-)
CTX_FOUR_OPERATOR(*)
#undef CTX_FOUR_OPERATOR

#define CTX_FOUR_FUNCTION(name)                                   \
  template <class X>                                              \
  CTX_INLINE Four<X> name(Four<X> x) {                            \
    return each_item<X>([&](int i) { return name(x.items[i]); }); \
  }
CTX_FOUR_FUNCTION(root)
CTX_FOUR_FUNCTION(inverse)
CTX_FOUR_FUNCTION(inverse_or_zero)
#undef CTX_FOUR_FUNCTION

template <class X>
CTX_INLINE float total(Four<X> x) {
  return total((x.items[0] + x.items[1]) + (x.items[2] + x.items[3]));
}

}  // namespace ctx::CTX_BACKEND
