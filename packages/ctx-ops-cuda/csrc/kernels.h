// What Python hands to a kernel. ctx_ops/kernels.py lists each struct's fields in the order they have here.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define CTX_INLINE __device__ __forceinline__
#define CTX_UNROLL _Pragma("unroll")
#else
#define CTX_INLINE inline __attribute__((always_inline))
#define CTX_UNROLL _Pragma("GCC unroll 32")
#endif

namespace ctx {

using Index = int64_t;

// A tensor's address and its first two strides, in elements. Its last dimension is dense.
struct View {
  void* data;
  Index outer, inner;

  template <class T>
  CTX_INLINE T* at(Index i, Index j = 0) const {
    return flat<T>() + i * outer + j * inner;
  }

  template <class T>
  CTX_INLINE T* flat() const {
    return static_cast<T*>(data);
  }
};

// A number given by value, or as a float32 tensor that only the kernel reads.
struct Scalar {
  View tensor;
  double value;

  CTX_INLINE float get() const { return tensor.data ? *tensor.at<float>(0) : float(value); }
};

// Where a struct has `grad` fields, a backward call reads them and writes the inputs' gradients.

struct Standardize {
  Index B, S, Q, D;
  View support, query, mask;
  View support_out, query_out;  // the results or, backward, the inputs' gradients
  View grad_support, grad_query;
};

// Cosines [B,Q,C] or, with R >= 0, clause logits [B,Q,R].
struct Prototypes {
  Index B, S, Q, D, C, R, standardize;
  View support, labels, query, clauses;
  Scalar margin, scale;
  View scores;  // the result or, backward, its gradient
  View grad_support, grad_query;
  View grad_scalars;              // float32 [B,Q,2]: each query's share of the margin's and the scale's gradient
  View support_rows, query_rows;  // on the CPU, forward: if given, [B,S] and [B,Q] rows of one matrix
};

struct Svm {
  Index B, S, D;
  double c;
  View x, labels, w, b;
};

struct MarginOr {
  Index rows, N;
  View logits;  // contiguous, like the two below
  Scalar margin;
  View out, grad;
};

struct Inside {
  Index rows, K, H;
  View logits, sets, out, grad;  // contiguous, but for the sets
};

// Only the CPU has the rest.
struct Attention {
  Index B, T, H, D;
  View qkv, out;  // [B,T,3HD] and [B,T,HD]
};

struct Int16Pack {
  Index N, K;
  View matrix, packed, steps;  // [K,N]; pairs of int16 as int32 [N/16,K/2,16], and [N], both rounded up
};

struct Int16Product {
  Index M, N, K, vnni;
  double gate[3];  // the activation's coefficients; zeros for none
  View left, packed, steps, bias, out;
};

struct Nearest {
  Index N, M, K, count;
  View queries, keys, scores, positions;  // [N,K] and [M,K]; [N,count] twice
};

struct BestReadings {
  Index N, R, C, K;
  View levels, steps, directions, out;  // int8 [N,R,C], [N,R], [K,C] and [N,K]
};

enum class Kernel {
  standardize,
  prototypes,
  svm,
  margin_or,
  inside,
  attention,
  int16_pack,
  int16_product,
  nearest,
  best_readings
};
enum class Dtype { float32, bfloat16, float16 };

struct Call {
  Kernel kernel;
  Dtype dtype;
  bool backward;
  int threads, device;  // for the CPU and for CUDA; the CPU's device is -1
  void* stream;
  void* workspace;
  union {
    Standardize standardize;
    Prototypes prototypes;
    Svm svm;
    MarginOr margin_or;
    Inside inside;
    Attention attention;
    Int16Pack int16_pack;
    Int16Product int16_product;
    Nearest nearest;
    BestReadings best_readings;
  } args;
};

// Runs the call and returns 0, or does nothing and returns the bytes of device workspace to call again with.
using Entry = Index (*)(const Call&);

}  // namespace ctx
