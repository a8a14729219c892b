// The CPU kernels. This file is compiled once for each instruction set, which CTX_BACKEND names.
#include "attention.h"
#include "inside.h"
#include "int16.h"
#include "margin_or.h"
#include "prototypes.h"
#include "search.h"
#include "standardize.h"
#include "svm.h"

namespace ctx::CTX_BACKEND {

template <class T>
void run_as(const Call& call) {
  switch (call.kernel) {
    case Kernel::standardize: return standardize<T>(call, call.args.standardize);
    case Kernel::prototypes: return prototypes<T>(call, call.args.prototypes);
    case Kernel::svm: return svm<T>(call, call.args.svm);
    case Kernel::margin_or: return margin_or<T>(call, call.args.margin_or);
    case Kernel::inside: return inside<T>(call, call.args.inside);
    case Kernel::attention: return attention<T>(call, call.args.attention);
    case Kernel::int16_pack: return int16_pack(call, call.args.int16_pack);
    case Kernel::int16_product: return int16_product(call, call.args.int16_product);
    case Kernel::nearest: return nearest(call, call.args.nearest);
    case Kernel::best_readings: return best_readings(call, call.args.best_readings);
  }
}

Index run(const Call& call) {
  switch (call.dtype) {
    case Dtype::float32: run_as<float>(call); break;
    case Dtype::bfloat16: run_as<BFloat16>(call); break;
    case Dtype::float16: run_as<Float16>(call); break;
  }
  return 0;
}

}  // namespace ctx::CTX_BACKEND
