// Refuses labels in host memory that would silently give a wrong answer. In Python that would outlast a small kernel.
#pragma once

#include <stdexcept>
#include <string>

#include "kernels.h"

namespace ctx {

// With `sides`, the two classes are those of an SVM, which are often written -1 and +1.
inline void check_labels(const View& labels, Index B, Index S, Index classes, bool sides) {
  int64_t top = -1;
  bool zero = false, minus_one = false;
  for (Index b = 0; b < B; ++b)
    for (Index s = 0; s < S; ++s) {
      const int64_t label = labels.at<int64_t>(b)[s * labels.inner];
      top = label > top ? label : top, zero |= label == 0, minus_one |= label == -1;
    }
  if (top >= classes)
    throw std::invalid_argument("labels must be below the number of classes, " + std::to_string(classes) +
                                ", or negative for padding, not " + std::to_string(top));
  if (sides && top == 1 && minus_one && !zero)
    throw std::invalid_argument(
        "labels hold +1 and -1 but no 0. The negative side is 0 and -1 is padding: pass (labels > 0).long(), "
        "or pad with -2 if there really is one side");
}

inline void check_labels(const Call& call) {
  const Svm& svm = call.args.svm;
  const Prototypes& scores = call.args.prototypes;
  if (call.kernel == Kernel::svm) check_labels(svm.labels, svm.B, svm.S, 2, true);
  if (call.kernel == Kernel::prototypes) check_labels(scores.labels, scores.B, scores.S, scores.C, false);
}

}  // namespace ctx
