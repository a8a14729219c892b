// Splitting work over the OpenMP pool that torch uses, with scratch memory for each thread.
#pragma once

#include <new>

#include "simd.h"

namespace ctx::CTX_BACKEND {

constexpr Index kWorkPerThread = 1 << 16;  // in values read; less is not worth waking a thread for

CTX_INLINE Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// Room for `count` vectors.
class Buffer {
 public:
  explicit Buffer(Index count) : memory_(::operator new((count + 1) * sizeof(Vec))) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { ::operator delete(memory_); }

  template <class T = Vec>
  T* data() const {
    return reinterpret_cast<T*>(ceil_div(reinterpret_cast<Index>(memory_), sizeof(Vec)) * sizeof(Vec));
  }

 private:
  void* memory_;
};

inline int threads_for(const Call& call, Index work) {
  return int(larger<Index>(1, smaller<Index>(call.threads, work / kWorkPerThread)));
}

// Calls run(task, scratch) for every task. Each thread takes a run of neighbouring tasks and `vectors` of scratch.
template <class Run>
void parallel(int threads, Index tasks, Index vectors, Run run) {
  threads = int(larger<Index>(1, smaller<Index>(threads, tasks)));
  const Index spacing = vectors + 128 / sizeof(Vec);  // no two threads share a cache line
  const Buffer scratch(threads * spacing);
  const auto share = [&](int t) __attribute__((noinline, flatten)) {
    const Index end = tasks * (t + 1) / threads;
    for (Index task = tasks * t / threads; task < end; ++task) run(task, scratch.data() + t * spacing);
  };
  if (threads == 1) return share(0);
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int t = 0; t < threads; ++t) share(t);
}

}  // namespace ctx::CTX_BACKEND
