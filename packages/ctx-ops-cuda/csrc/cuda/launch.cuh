// Choosing a kernel's types, giving its blocks scratch memory, and launching it on the caller's stream.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "lanes.cuh"

namespace ctx::cuda {

constexpr Index kReductionBytes = 1 << 10;    // of a block's shared memory are not scratch
constexpr Index kFreeSharedBytes = 47 << 10;  // a block may have 48 KB without asking
constexpr Index kMostSharedBytes = 98 << 10;  // more would leave too few blocks on a multiprocessor
constexpr Index kWorkspaceBytes = 256 << 20;  // fewer blocks are launched rather than use more than this
constexpr Index kMostBlocks = (Index(1) << 31) - 1;

Index standardize(const Call&, const Standardize&);
Index prototypes(const Call&, const Prototypes&);
Index prototype_tiles(const Call&, const Prototypes&);
Index svm(const Call&, const Svm&);
Index margin_or(const Call&, const MarginOr&);
Index inside(const Call&, const Inside&);

__host__ __device__ inline Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// Enough whole warps for `items` threads, between one warp and `most` threads.
inline int threads_for(Index items, int most) {
  return int(std::clamp<Index>(ceil_div(items, kWarp) * kWarp, kWarp, most));
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// The most scratch that a block gets in shared memory on this card. Turing allows 64 KB, and later cards 99 or more.
inline Index shared_limit(const Call& call) {
  int allowed = 0;
  check(cudaDeviceGetAttribute(&allowed, cudaDevAttrMaxSharedMemoryPerBlockOptin, call.device));
  return std::min(kMostSharedBytes, allowed - kReductionBytes);
}

// Kernels loop over their tasks, so any number of blocks does the job.
template <class... Params, class... Args>
void launch(const Call& call, void (*kernel)(Params...), Index blocks, int threads, Index shared_bytes, Args... args) {
  if (blocks == 0) return;
  if (shared_bytes > kFreeSharedBytes)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit(call)));
  cudaLaunchConfig_t config{};
  config.gridDim = unsigned(std::min(blocks, kMostBlocks));
  config.blockDim = threads;
  config.dynamicSmemBytes = shared_bytes;
  config.stream = static_cast<cudaStream_t>(call.stream);
  check(cudaLaunchKernelEx(&config, kernel, args...));
}

extern __shared__ Quad shared_memory[];

// A block's scratch: shared memory where it fits, else a slice of the caller's workspace.
struct Scratch {
  char* workspace;
  Index bytes;
  bool shared;

  Scratch(const Call& call, Index needed)
      : workspace(static_cast<char*>(call.workspace)),
        bytes(ceil_div(needed, sizeof(Quad)) * sizeof(Quad)),
        shared(bytes <= kFreeSharedBytes || bytes <= shared_limit(call)) {}

  Index shared_bytes() const { return shared ? bytes : 0; }
  Index blocks(Index tasks) const { return shared ? tasks : std::min(tasks, ceil_div(kWorkspaceBytes, bytes)); }
  Index workspace_bytes(Index tasks) const { return shared ? 0 : blocks(tasks) * bytes; }

  template <class X>
  CTX_INLINE X* get() const {
    return shared ? reinterpret_cast<X*>(shared_memory) : reinterpret_cast<X*>(workspace + blockIdx.x * bytes);
  }
};

// Launches kernel(args..., scratch), or returns the workspace it lacks.
template <class Kernel, class... Args>
Index launch_with_scratch(const Call& call, Kernel kernel, Index tasks, int threads, Index bytes, Args... args) {
  const Scratch scratch(call, bytes);
  if (!scratch.shared && !call.workspace) return scratch.workspace_bytes(tasks);
  launch(call, kernel, scratch.blocks(tasks), threads, scratch.shared_bytes(), args..., scratch);
  return 0;
}

// Calls function(T{}) with the call's element type.
template <class Function>
Index with_dtype(const Call& call, Function function) {
  if (call.dtype == Dtype::float32) return function(float{});
  return call.dtype == Dtype::bfloat16 ? function(__nv_bfloat16{}) : function(__half{});
}

template <class T>
bool starts_on_quad(const View& view) {
  return reinterpret_cast<uintptr_t>(view.data) % (4 * sizeof(T)) == 0;
}

// Calls function(V{}, T{}), where V is Quad if every row of the views is whole, aligned Quads, else float.
template <class Function>
Index with_lanes(const Call& call, Index D, std::initializer_list<View> views, Function function) {
  return with_dtype(call, [&](auto element) {
    bool quads = D % 4 == 0;
    for (const View& view : views)
      quads &= starts_on_quad<decltype(element)>(view) && (view.outer | view.inner) % 4 == 0;
    return quads ? function(Quad{}, element) : function(float{}, element);
  });
}

}  // namespace ctx::cuda
