// The CUDA kernels' front door. Nothing here waits for the device, so every call can be captured in a CUDA graph.
#include "launch.cuh"

namespace ctx::cuda {
namespace {

class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device) {
    check(cudaGetDevice(&previous_));
    check(cudaSetDevice(device));
  }
  ~OnDevice() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_, previous_;
};

__global__ void probe() {}

}  // namespace

// False if the driver is too old for this build, or the card for its machine code.
bool runs_on(int device) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || device >= count) return false;
  const OnDevice guard(device);
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, probe) == cudaSuccess;
}

Index run(const Call& call) {
  const OnDevice guard(call.device);
  switch (call.kernel) {
    case Kernel::standardize: return standardize(call, call.args.standardize);
    case Kernel::prototypes: return prototypes(call, call.args.prototypes);
    case Kernel::svm: return svm(call, call.args.svm);
    case Kernel::margin_or: return margin_or(call, call.args.margin_or);
    case Kernel::inside: return inside(call, call.args.inside);
    default: return 0;  // only the CPU has the others
  }
}

}  // namespace ctx::cuda
