// The CUDA sources, unchanged, as one host library.
#include "cuda/entry.cu"
#include "cuda/inside.cu"
#include "cuda/margin_or.cu"
#include "cuda/prototype_tiles.cu"
#include "cuda/prototypes.cu"
#include "cuda/standardize.cu"
#include "cuda/svm.cu"

thread_local ctx::cuda::Quad ctx::cuda::shared_memory[shim::kSharedBytes / sizeof(Quad) + 4];

unsigned char* shim::dynamic_shared_memory() { return reinterpret_cast<unsigned char*>(ctx::cuda::shared_memory); }

extern "C" __attribute__((visibility("default"))) ctx::Index entry(const ctx::Call& call) {
  return ctx::cuda::run(call);
}

extern "C" __attribute__((visibility("default"))) void set_shared_kilobytes(int kilobytes) {
  shim::card_bytes = kilobytes << 10;
  shim::granted_bytes.clear();
}
