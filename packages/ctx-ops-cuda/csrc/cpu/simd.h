// Vectors as wide as the instruction set's registers. Everything here lives in that instruction set's own namespace,
// and no standard template is used: the linker would keep one copy of it, perhaps the AVX-512 one.
#pragma once

#include "../kernels.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace ctx::CTX_BACKEND {

#if defined(__AVX512F__)
constexpr int W = 16;
#elif defined(__AVX2__)
constexpr int W = 8;
#else
constexpr int W = 4;
#endif
constexpr int kRowsInFlight = 1;                              // the processor reorders loads by itself
constexpr int kTileRows = 6, kTileVectors = W == 16 ? 4 : 2;  // the part of a matrix product that registers hold

using Vec = float __attribute__((vector_size(4 * W)));
using Ints = int32_t __attribute__((vector_size(4 * W)));
using Bits = uint32_t __attribute__((vector_size(4 * W)));
using Shorts = uint16_t __attribute__((vector_size(2 * W)));

struct BFloat16 {
  uint16_t bits;

  static CTX_INLINE Vec widen(Bits x) { return Vec(x << 16); }

  static CTX_INLINE Bits narrow(Vec x) {
    const Bits bits = Bits(x);
    return x == x ? (bits + 0x7fff + ((bits >> 16) & 1)) >> 16 : Bits{} + 0x7fc0;
  }
};

struct Float16 {
  uint16_t bits;

  static CTX_INLINE Vec widen(Bits x) {
    const Ints size = Ints(x & 0x7fff), moved = (size << 13) + (112 << 23);
    const Ints subnormal = Ints(__builtin_convertvector(size, Vec) * 0x1p-24f);
    const Ints unsigned_value = size < 0x400 ? subnormal : size < 0x7c00 ? moved : moved | 0x7f800000;
    return Vec(Bits(unsigned_value) | (x & 0x8000) << 16);
  }

  static CTX_INLINE Bits narrow(Vec x) {
    const Bits size = Bits(x) & 0x7fffffff;
    const Bits normal = (size - (112 << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
    const Bits subnormal = Bits(Vec(size) + 0.5f) - 0x3f000000;  // the addition rounds to a multiple of 2^-24
    const Bits huge = x == x ? Bits{} + 0x7c00 : Bits{} + 0x7e00;
    return (Vec(size) < 0x1p-14f ? subnormal : Vec(size) < 0x1p16f ? normal : huge) | (Bits(x) >> 16 & 0x8000);
  }
};

// The first `width` elements of a Vec or Shorts from memory, with zeros after them, and back. `width` is any integer.
#ifdef __AVX512F__
CTX_INLINE __mmask16 first_lanes(Index width) { return (1 << (width < 0 ? 0 : width < W ? width : W)) - 1; }
CTX_INLINE void read_part(Vec& to, const void* from, Index width) {
  to = _mm512_maskz_loadu_ps(first_lanes(width), from);
}
CTX_INLINE void write_part(void* to, Vec from, Index width) { _mm512_mask_storeu_ps(to, first_lanes(width), from); }

CTX_INLINE void read_part(Shorts& to, const void* from, Index width) {
  to = Shorts(_mm256_maskz_loadu_epi16(first_lanes(width), from));
}

CTX_INLINE void write_part(void* to, Shorts from, Index width) {
  _mm256_mask_storeu_epi16(to, first_lanes(width), __m256i(from));
}
#else
template <class Raw>
__attribute__((noinline)) void read_part(Raw& to, const void* from, Index width) {
  to = Raw{};
  if (width > 0) __builtin_memcpy(&to, from, (width < W ? width : W) * sizeof to[0]);
}

template <class Raw>
__attribute__((noinline)) void write_part(void* to, Raw from, Index width) {
  if (width > 0) __builtin_memcpy(to, &from, (width < W ? width : W) * sizeof from[0]);
}
#endif

template <class Raw>
CTX_INLINE Raw read(const void* from, Index width, bool whole) {
  Raw all, part;
  if (whole) return __builtin_memcpy(&all, from, sizeof all), all;
  return read_part(part, from, width), part;
}

template <class Raw>
CTX_INLINE void write(void* to, Raw raw, Index width) {
  if (__builtin_expect(width >= W, 1)) __builtin_memcpy(to, &raw, sizeof raw);
  else write_part(to, raw, width);
}

template <class T>
CTX_INLINE Vec load_vec(const T* from, Index width, bool whole) {
  if constexpr (sizeof(T) == sizeof(float)) return read<Vec>(from, width, whole);
  else return T::widen(__builtin_convertvector(read<Shorts>(from, width, whole), Bits));
}

// V is a float, a Vec, or four of them.
template <class V, class T>
CTX_INLINE V load(const T* from, Index width) {
  if constexpr (sizeof(V) > sizeof(Vec)) {
    const auto part = [&](int i, bool whole) { return load_vec(from + i * W, width - i * W, whole); };
    if (__builtin_expect(width >= 4 * W, 1)) return {{part(0, true), part(1, true), part(2, true), part(3, true)}};
    return {{part(0, false), part(1, false), part(2, false), part(3, false)}};
  } else if constexpr (sizeof(V) == sizeof(Vec)) {
    return load_vec(from, width, width >= W);
  } else if constexpr (sizeof(T) == sizeof(float)) {
    return *from;
  } else {
    return T::widen(Bits{from->bits})[0];
  }
}

template <class T>
CTX_INLINE void store(T* to, Vec x, Index width) {
  if constexpr (sizeof(T) == sizeof(float)) write(to, x, width);
  else write(to, __builtin_convertvector(T::narrow(x), Shorts), width);
}

template <class T>
CTX_INLINE void store(T* to, float x, Index) {
  if constexpr (sizeof(T) == sizeof(float)) *to = x;
  else store(to, Vec{x}, 1);
}

// One lane from each of `width` rows, and back. Spare lanes repeat the last row.
template <class T>
CTX_INLINE Vec gather(const T* from, Index stride, Index width) {
  T lanes[W];
  CTX_UNROLL
  for (int i = 0; i < W; ++i) lanes[i] = from[(i < width ? i : width - 1) * stride];
  return load<Vec>(lanes, W);
}

template <class T>
CTX_INLINE void scatter(T* to, Index stride, Vec x, Index width) {
  T lanes[W];
  store(lanes, x, W);
  CTX_UNROLL
  for (int i = 0; i < W; ++i)
    if (i < width) to[i * stride] = lanes[i];
}

CTX_INLINE Ints lane_numbers() {
  Ints numbers{};
  CTX_UNROLL
  for (int i = 0; i < W; ++i) numbers[i] = i;
  return numbers;
}

// Lane i takes lane from[i].
CTX_INLINE Vec permute(Vec x, Ints from) {
#ifdef __clang__
  Vec other;
  for (int i = 0; i < W; ++i) other[i] = x[from[i]];
  return other;
#else
  return __builtin_shuffle(x, from);
#endif
}

CTX_INLINE Vec exchange(Vec x, int distance) { return permute(x, lane_numbers() ^ distance); }

CTX_INLINE float total(Vec x) {
  CTX_UNROLL
  for (int distance = W / 2; distance > 0; distance /= 2) x += exchange(x, distance);
  return x[0];
}

// The largest lane, in every lane.
CTX_INLINE Vec largest(Vec x) {
  CTX_UNROLL
  for (int distance = W / 2; distance > 0; distance /= 2) x = exchange(x, distance) > x ? exchange(x, distance) : x;
  return x;
}

// Swaps the upper halves of a's groups of 2 * distance lanes with the lower halves of b's.
CTX_INLINE void trade(Vec& a, Vec& b, int distance) {
  const Ints upper = (lane_numbers() & distance) != 0;
  const Vec kept = upper ? exchange(b, distance) : a;
  b = upper ? b : exchange(a, distance), a = kept;
}

// Transposes each square of N lanes of N vectors.
template <int N>
CTX_INLINE void transpose(Vec (&rows)[N]) {
  CTX_UNROLL
  for (int distance = N / 2; distance > 0; distance /= 2) {
    CTX_UNROLL
    for (int i = 0; i < N; ++i)
      if (!(i & distance)) trade(rows[i], rows[i + distance], distance);
  }
}

// Keeps a compiler from loading a value again for each use.
CTX_INLINE Vec in_register(Vec x) {
#ifdef __AVX2__
  asm("" : "+v"(x));
#endif
  return x;
}

CTX_INLINE unsigned lane_bits(Ints mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(__m512i(mask));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(mask));
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

CTX_INLINE bool any(bool flag) { return flag; }
CTX_INLINE bool any(Ints mask) { return lane_bits(mask); }

// The square root, with a negative rounding error counted as zero.
CTX_INLINE float root(float x) { return __builtin_sqrtf(x < 0 ? 0 : x); }

CTX_INLINE Vec root(Vec x) {
  x = x < 0 ? Vec{} : x;
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return Vec{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]), __builtin_sqrtf(x[3])};
#endif
}

// As `larger` and `magnitude` in shared/lanes.h, for which a compiler that must honour NaN finds no one instruction.
CTX_INLINE Vec larger(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_maskz_max_ps(0xffff, b, a);
#elif defined(__AVX2__)
  return _mm256_max_ps(b, a);
#else
  return b > a ? b : a;
#endif
}

CTX_INLINE Vec magnitude(Vec x) { return Vec(Bits(x) & 0x7fffffff); }

CTX_INLINE float inverse(float x) { return 1 / x; }
CTX_INLINE Vec inverse(Vec x) { return 1 / x; }
CTX_INLINE Vec inverse_or_zero(Vec x) { return x == 0 ? Vec{} : 1 / x; }

CTX_INLINE float exp_negative(float x) { return __builtin_expf(x); }
CTX_INLINE float logarithm(float x) { return __builtin_logf(x); }

// exp(x) for |x| <= 87, as 2^n exp(r) with |r| <= ln(2) / 2.
CTX_INLINE Vec exp_in_range(Vec x) {
  constexpr float kRounder = 0x1.8p23f + 127;  // adding it leaves the nearest integer, biased, in the low bits
  const Vec rounded = x * 1.44269504f + kRounder, n = rounded - kRounder;
  const Vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;
  const Vec series = 1 + r * (1 + r * (0.49999232f + r * (0.16667114f + r * (0.04189012f + r * 0.00831252f))));
  return series * Vec(Bits(rounded) << 23);
}

// For x <= 0. Subnormal results are zero.
CTX_INLINE Vec exp_negative(Vec x) { return x < -87 ? Vec{} : exp_in_range(x); }

// 1 / (1 + exp(x)), which is sigmoid(-x). Subnormal results are zero.
CTX_INLINE Vec falling_sigmoid(Vec x) { return x > 87 ? Vec{} : 1 / (1 + exp_in_range(larger(x, Vec{} - 87))); }

// log(x) for positive normal x = 2^n m, from the series of 2 atanh((m - 1) / (m + 1)). NaN stays NaN.
CTX_INLINE Vec logarithm(Vec x) {
  const Ints n = Ints(Bits(x) - 0x3f3504f3) >> 23;  // leaves m between sqrt(1/2) and sqrt(2)
  const Vec m = Vec(Bits(x) - (Bits(n) << 23)), s = (m - 1) / (m + 1), t = s * s;
  const Vec series = s * (2 + t * (2.f / 3 + t * (2.f / 5 + t * (2.f / 7))));
  return __builtin_convertvector(n, Vec) * 0.693147181f + (series + x * 0);
}

// On the CPU an episode belongs to one thread.
struct Team {
  static CTX_INLINE int rank() { return 0; }
  static CTX_INLINE int size() { return 1; }
  static CTX_INLINE void sync() {}
  static CTX_INLINE int64_t max(int64_t x) { return x; }
  static CTX_INLINE double sum(double x) { return x; }
};

}  // namespace ctx::CTX_BACKEND

#include "../shared/four.h"

namespace ctx::CTX_BACKEND {

// Walking down a column four registers wide pays for each row's label and address once.
using Wide = Four<Vec>;
constexpr int kWide = 4 * W;

template <class T>
CTX_INLINE void store(T* to, Wide x, Index width) {
  CTX_UNROLL
  for (int i = 0; i < 4; ++i) store(to + i * W, x.items[i], width - i * W);
}

}  // namespace ctx::CTX_BACKEND

#include "../shared/lanes.h"
