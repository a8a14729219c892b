// Just enough of CUDA to run the real kernels on the host. A block's threads are fibers that take turns, each running
// to its next barrier. The turns alternate in direction between blocks, so a missing barrier shows as a wrong result.
#pragma once

#include <math.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <stdexcept>
#include <utility>

#define __CUDACC__
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ thread_local

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
struct cudaFuncAttributes {};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, void (*)()) { return cudaSuccess; }

namespace shim {

constexpr size_t kSharedBytes = 99 << 10, kStackBytes = 64 << 10, kMostThreads = 1024;
constexpr size_t kStaticBytes = 512, kFreeBytes = 48 << 10;  // what reductions take; what a kernel need not ask for
inline size_t card_bytes = kSharedBytes;                     // the most that a kernel may ask for
inline std::map<void*, size_t> granted_bytes;
unsigned char* dynamic_shared_memory();

struct Barrier {
  unsigned arrived = 0, generation = 0;
};

struct Fiber {
  ucontext_t context;
  const Barrier* waits_at;
  unsigned generation;
  bool done;
};

struct Warp {
  Barrier barrier;
  uint64_t values[2][32];  // exchanges use the two rows in turn, so one barrier each is enough
};

inline ucontext_t scheduler;
inline Fiber fibers[kMostThreads];
inline Warp warps[kMostThreads / 32];
inline Barrier block_barrier;
inline std::function<void()> body;

inline void wait(Barrier& barrier, unsigned threads) {
  Fiber& self = fibers[threadIdx.x];
  self.waits_at = &barrier, self.generation = barrier.generation;
  if (++barrier.arrived == threads) barrier = {0, barrier.generation + 1};
  swapcontext(&self.context, &scheduler);
}

// Every lane's value, once the whole warp has offered one.
inline const uint64_t* exchange(uint64_t value) {
  Warp& warp = warps[threadIdx.x / 32];
  uint64_t* values = warp.values[warp.barrier.generation % 2];
  values[threadIdx.x % 32] = value;
  wait(warp.barrier, 32);
  return values;
}

inline bool can_run(const Fiber& fiber) {
  return !fiber.done && !(fiber.waits_at && fiber.waits_at->generation == fiber.generation);
}

// One warp runs as far as it can before the next starts, which is the order most likely to expose a race.
inline void run_block(bool reversed) {
  static char stacks[kMostThreads][kStackBytes];
  block_barrier = {};
  for (unsigned t = 0; t < blockDim.x; ++t) {
    Fiber& fiber = fibers[t];
    fiber.waits_at = nullptr, fiber.done = false, warps[t / 32].barrier = {};
    getcontext(&fiber.context);
    fiber.context.uc_stack = {stacks[t], 0, kStackBytes};
    fiber.context.uc_link = &scheduler;
    makecontext(&fiber.context, [] { body(), fibers[threadIdx.x].done = true; }, 0);
  }
  for (bool block_moved = true; std::exchange(block_moved, false);)
    for (unsigned first = 0; first < blockDim.x; first += 32)
      for (bool warp_moved = true; std::exchange(warp_moved, false);)
        for (unsigned t = first; t < first + 32; ++t) {
          threadIdx = reversed ? blockDim.x - 1 - t : t;
          if (!can_run(fibers[threadIdx.x])) continue;
          swapcontext(&scheduler, &fibers[threadIdx.x].context);
          warp_moved = block_moved = true;
        }
  for (unsigned t = 0; t < blockDim.x; ++t)
    if (!fibers[t].done) throw std::runtime_error("a thread waits at a barrier that others never reach");
}

}  // namespace shim

enum cudaDeviceAttr { cudaDevAttrMaxSharedMemoryPerBlockOptin };
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  return *value = shim::card_bytes, cudaSuccess;
}

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel kernel, cudaFuncAttribute, int bytes) {
  if (bytes + shim::kStaticBytes > shim::card_bytes) return cudaErrorInvalidConfiguration;
  return shim::granted_bytes[reinterpret_cast<void*>(kernel)] = bytes, cudaSuccess;
}

template <class... Params, class... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params...), Args... args) {
  gridDim = config->gridDim, blockDim = config->blockDim;
  const size_t granted = shim::granted_bytes[reinterpret_cast<void*>(kernel)];
  if (!gridDim.x || !blockDim.x || blockDim.x % 32 || blockDim.x > shim::kMostThreads ||
      config->dynamicSmemBytes > std::max(granted, shim::kFreeBytes - shim::kStaticBytes))
    return cudaErrorInvalidConfiguration;
  shim::body = [=] { kernel(args...); };
  unsigned char* shared = shim::dynamic_shared_memory();
  for (unsigned block = 0; block < gridDim.x; ++block) {
    blockIdx = block;
    std::memset(shared, 0xff, config->dynamicSmemBytes + 64);  // NaN, should anything read what nobody wrote
    shim::run_block(block % 2);
    for (size_t i = 0; i < 64; ++i)
      if (shared[config->dynamicSmemBytes + i] != 0xff) throw std::runtime_error("a write past shared memory");
  }
  return cudaSuccess;
}

inline void __syncthreads() { shim::wait(shim::block_barrier, blockDim.x); }
inline void __syncwarp() { shim::exchange(0); }

template <class X>
X __shfl_xor_sync(unsigned, X x, int distance) {
  uint64_t bits = 0;
  std::memcpy(&bits, &x, sizeof x);
  bits = shim::exchange(bits)[threadIdx.x % 32 ^ distance];
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

inline unsigned __ballot_sync(unsigned, bool flag) {
  const uint64_t* flags = shim::exchange(flag);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= flags[lane] << lane;
  return bits;
}

inline bool __any_sync(unsigned lanes, bool flag) { return __ballot_sync(lanes, flag); }

#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __expf expf
#define __logf logf
inline float __fdividef(float a, float b) { return a / b; }
