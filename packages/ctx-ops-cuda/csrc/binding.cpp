// The Python module. It knows nothing of torch: a tensor is any object with data_ptr() and stride().
#include <pybind11/pybind11.h>

#include <cstring>
#include <vector>

#ifdef CTX_X86
#include <cpuid.h>
#endif

#include "kernels.h"
#include "labels.h"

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
    if (PyLong_Check(field.ptr())) put(integer(field));
    else if (PyFloat_Check(field.ptr())) put(PyFloat_AS_DOUBLE(field.ptr()));
    else put(field.is_none() ? View{} : view(field));
  }

 private:
  // A tensor whose last dimension is strided is copied, and the copy lives as long as this writer.
  View view(py::handle tensor) {
    static PyObject* const data_ptr = PyUnicode_InternFromString("data_ptr");
    static PyObject* const stride = PyUnicode_InternFromString("stride");
    py::tuple strides = call_method(tensor, stride);
    const size_t dims = strides.size();
    const auto stride_of = [&](size_t dim) { return dim < dims ? integer(PyTuple_GET_ITEM(strides.ptr(), dim)) : 1; };
    if (stride_of(dims - 1) != 1) {
      tensor = copies_.emplace_back(tensor.attr("contiguous")());
      strides = call_method(tensor, stride);
    }
    void* data = reinterpret_cast<void*>(integer(call_method(tensor, data_ptr)));
    if (!data && integer(tensor.attr("numel")())) throw py::value_error("a tensor has no memory of its own");
    return {data, stride_of(0), stride_of(1)};
  }

  static Index integer(py::handle number) {
    const Index value = PyLong_AsLongLong(number.ptr());
    if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
    return value;
  }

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
  std::vector<py::object> copies_;
};

Index launch(uintptr_t entry, int kernel, int dtype, bool backward, const py::tuple& fields, int threads, int device,
             uintptr_t stream, uintptr_t workspace) {
  Call call;
  std::memset(&call, 0, sizeof call);  // fields left off the end are null
  call.kernel = Kernel(kernel), call.dtype = Dtype(dtype), call.backward = backward;
  call.threads = threads, call.device = device;
  call.stream = reinterpret_cast<void*>(stream), call.workspace = reinterpret_cast<void*>(workspace);
  FieldWriter writer(call);
  for (py::handle field : fields) writer.write(field);
  if (device < 0 && !backward) check_labels(call);
  py::gil_scoped_release unlocked;
  return reinterpret_cast<Entry>(entry)(call);
}

// For calls that launch no kernel: `count` contiguous labels.
void check_labels_at(uintptr_t data, Index count, Index classes, bool sides) {
  check_labels({reinterpret_cast<void*>(data), 0, 1}, 1, count, classes, sides);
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

// Extensions that go with an instruction set: dot products of int16 and of bfloat16, and matrix units.
py::set cpu_extensions() {
  py::set names;
#ifdef CTX_X86
  unsigned a, b, c, d;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return names;
  if (c & 1 << 11) names.add("avx512 vnni");
  if (d & 1 << 22) names.add("avx512 amx");
  __get_cpuid_count(7, 1, &a, &b, &c, &d);
  if (a & 1 << 4) names.add("avx2 vnni");
  if (a & 1 << 5) names.add("avx512 bf16");
#endif
  return names;
}

}  // namespace
}  // namespace ctx

PYBIND11_MODULE(_native, module) {
  module.def("launch", ctx::launch);
  module.def("check_labels", ctx::check_labels_at);
  module.attr("CPU_ENTRIES") = ctx::cpu_entries();
  module.attr("CPU_EXTENSIONS") = ctx::cpu_extensions();
#ifdef CTX_CUDA
  module.attr("CUDA_ENTRY") = ctx::address(ctx::cuda::run);
  module.def("cuda_runs_on", ctx::cuda::runs_on);
#else
  module.attr("CUDA_ENTRY") = 0;
  module.def("cuda_runs_on", [](int) { return false; });
#endif
}
