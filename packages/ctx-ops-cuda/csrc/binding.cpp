// The Python module. It knows nothing of torch: a tensor is any object with data_ptr() and stride().
#include <pybind11/pybind11.h>

#include <cstring>

#include "kernels.h"

namespace py = pybind11;

namespace ctx {

// clang-format off
namespace baseline { Index run(const Call&); }
namespace avx2 { Index run(const Call&); }
namespace avx512 { Index run(const Call&); }
namespace cuda { Index run(const Call&); bool runs_on(int device); }
// clang-format on

namespace {

// Lays Python values out as a struct's fields: an int is an Index, a float a double, a tensor or None a View.
class FieldWriter {
 public:
  explicit FieldWriter(Call& call) : next_(reinterpret_cast<char*>(&call.args)), end_(next_ + sizeof call.args) {}

  void write(py::handle field) {
    if (PyLong_Check(field.ptr())) return put(field.cast<Index>());
    if (PyFloat_Check(field.ptr())) return put(field.cast<double>());
    if (field.is_none()) return put(View{});
    static PyObject* const data_ptr = PyUnicode_InternFromString("data_ptr");
    static PyObject* const stride = PyUnicode_InternFromString("stride");
    const py::tuple strides = call_method(field, stride);
    const auto stride_of = [&](size_t dim) { return dim < strides.size() ? strides[dim].cast<Index>() : 0; };
    void* data = reinterpret_cast<void*>(call_method(field, data_ptr).cast<uintptr_t>());
    if (!data && field.attr("numel")().cast<Index>()) throw py::value_error("a tensor has no memory of its own");
    put(View{data, stride_of(0), stride_of(1)});
  }

 private:
  static py::object call_method(py::handle object, PyObject* name) {
    PyObject* result = PyObject_CallMethodNoArgs(object.ptr(), name);
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  template <class Field>
  void put(const Field& field) {
    if (next_ + sizeof field > end_) throw py::value_error("too many kernel arguments");
    std::memcpy(next_, &field, sizeof field);
    next_ += sizeof field;
  }

  char* next_;
  char* const end_;
};

Index launch(uintptr_t entry, int kernel, int dtype, bool backward, const py::tuple& fields, int threads, int device,
             uintptr_t stream, uintptr_t workspace) {
  Call call{Kernel(kernel),
            Dtype(dtype),
            backward,
            threads,
            device,
            reinterpret_cast<void*>(stream),
            reinterpret_cast<void*>(workspace),
            {}};
  std::memset(&call.args, 0, sizeof call.args);  // fields left off the end are null
  FieldWriter writer(call);
  for (py::handle field : fields) writer.write(field);
  py::gil_scoped_release unlocked;
  return reinterpret_cast<Entry>(entry)(call);
}

uintptr_t address(Entry entry) { return reinterpret_cast<uintptr_t>(entry); }

// The instruction sets that this processor runs, slowest first.
py::dict cpu_entries() {
  py::dict entries;
  entries["baseline"] = address(baseline::run);
#ifdef CTX_X86
#define HAS(feature) __builtin_cpu_supports(feature)
  if (HAS("avx2") && HAS("fma") && HAS("bmi2")) entries["avx2"] = address(avx2::run);
  if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl")) entries["avx512"] = address(avx512::run);
#endif
  return entries;
}

}  // namespace
}  // namespace ctx

PYBIND11_MODULE(_native, module) {
  module.def("launch", ctx::launch);
  module.attr("CPU_ENTRIES") = ctx::cpu_entries();
#ifdef CTX_CUDA
  module.attr("CUDA_ENTRY") = ctx::address(ctx::cuda::run);
  module.def("cuda_runs_on", ctx::cuda::runs_on);
#else
  module.attr("CUDA_ENTRY") = 0;
  module.def("cuda_runs_on", [](int) { return false; });
#endif
}
