#include "numpy_arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <fmt/core.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "support/error.h"

namespace tilery::python::numpy {
namespace {

// These live as long as the process.
std::array<PyObject*, std::size(kDTypes)> descriptors{};
PyObject* pool_handler = nullptr;
PyTypeObject* memmap_type = nullptr;

PyArray_Descr* descriptor(DType dtype) { return reinterpret_cast<PyArray_Descr*>(dtype_object(dtype).ptr()); }
PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

std::optional<DType> dtype_of(const PyArray_Descr* described) {
  using enum DType;
  static constexpr DType kByNumber[] = {Bool, I8, U8, I16, U16, I32, U32, I64, U64, I64, U64, F32, F64};
  static_assert(std::size(kByNumber) == NPY_DOUBLE + 1 && sizeof(long) == 8);
  const int number = described->type_num;
  if (number >= 0 && number <= NPY_DOUBLE) return kByNumber[number];
  if (number == NPY_HALF) return F16;
  if (number == NPY_CFLOAT || number == NPY_CDOUBLE) return number == NPY_CFLOAT ? C64 : C128;
  if (number >= NPY_USERDEF && number == descriptor(BF16)->type_num) return BF16;
  return std::nullopt;
}

void* reallocate(void* /*context*/, void* memory, size_t bytes) {
  void* moved = runtime::allocate_host(static_cast<int64_t>(bytes));
  if (!moved || !memory) return moved;
  std::memcpy(moved, memory, std::min<size_t>(bytes, runtime::size_of_host_block(memory)));
  runtime::release_host(memory);
  return moved;
}

void* allocate(void* /*context*/, size_t bytes) { return runtime::allocate_host(static_cast<int64_t>(bytes)); }

void* allocate_zeros(void* context, size_t count, size_t item_bytes) {
  void* memory = allocate(context, count * item_bytes);
  return memory ? std::memset(memory, 0, count * item_bytes) : nullptr;
}

void release(void* /*context*/, void* memory, size_t /*bytes*/) { runtime::release_host(memory); }

nb::object new_array(PyArray_Descr* described, const View& view, void* data, bool writable) {
  Py_INCREF(reinterpret_cast<PyObject*>(described));
  return checked(PyArray_NewFromDescr(&PyArray_Type, described, static_cast<int>(view.shape.size()), view.shape.data(),
                                      view.strides.data(), data, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

}  // namespace

void initialise() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  static PyDataMem_Handler handler = {"tilery", 1, {nullptr, allocate, allocate_zeros, reallocate, release}};
  pool_handler = checked(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
  memmap_type = reinterpret_cast<PyTypeObject*>(nb::getattr(nb::module_::import_("numpy"), "memmap").release().ptr());
}

bool read_array(nb::handle object, Leaf& leaf) {
  if (!PyArray_CheckExact(object.ptr()) && !Py_IS_TYPE(object.ptr(), memmap_type)) {
    if (!PyArray_Check(object.ptr())) return false;
    throw UserError(ErrorKind::TypeError,
                    fmt::format("a kernel would ignore what {} adds to a plain array. Pass np.asarray(x) if that is "
                                "what you mean.",
                                class_name(object)));
  }
  PyArrayObject* array = as_array(object);
  const std::optional<DType> dtype = dtype_of(PyArray_DESCR(array));
  if (!dtype) {
    throw UserError(ErrorKind::TypeError,
                    fmt::format("kernels do not take arrays of dtype {}. Convert it with astype to bool, an integer "
                                "type, float16, bfloat16, float32, float64, complex64 or complex128.",
                                text_of(object.attr("dtype"))));
  }
  const int rank = PyArray_NDIM(array);
  if (rank > TY_MAX_RANK) check_rank(rank);
  leaf.type = {Library::NumPy, *dtype, true, PyArray_ISBYTESWAPPED(array), static_cast<int16_t>(rank)};
  leaf.writable = PyArray_ISWRITEABLE(array);
  leaf.data = PyArray_BYTES(array);
  for (int axis = 0; axis < rank; ++axis) {
    leaf.shape[axis] = PyArray_DIM(array, axis);
    leaf.strides[axis] = PyArray_STRIDE(array, axis);
  }
  return true;
}

bool read_scalar(nb::handle object, Leaf& leaf) {
  if (!PyArray_IsScalar(object.ptr(), Generic)) return false;
  const nb::object described = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(object.ptr())));
  const std::optional<DType> dtype = dtype_of(reinterpret_cast<PyArray_Descr*>(described.ptr()));
  if (!dtype || is_complex(*dtype)) return false;
  leaf.type = {Library::NumPy, *dtype};
  leaf.scalar = 0;
  if (*dtype != DType::BF16) {
    PyArray_ScalarAsCtype(object.ptr(), &leaf.scalar);  // Of a user-defined type, this would give a pointer.
  } else if (PyArray_Pack(descriptor(*dtype), &leaf.scalar, object.ptr()) < 0) {
    throw nb::python_error();
  }
  return true;
}

bool read_complex(nb::handle object, Leaf& real, Leaf& imaginary) {
  const bool single = PyArray_IsScalar(object.ptr(), CFloat);
  if (!single && !PyArray_IsScalar(object.ptr(), CDouble)) return false;
  real.type = imaginary.type = {Library::NumPy, single ? DType::F32 : DType::F64};
  std::array<int64_t, 2> words{};
  PyArray_ScalarAsCtype(object.ptr(), words.data());
  real.scalar = words[0];
  imaginary.scalar = single ? words[0] >> 32 : words[1];
  return true;
}

nb::handle dtype_object(DType dtype) {
  PyObject*& known = descriptors[static_cast<size_t>(dtype)];
  if (!known) {
    if (dtype == DType::BF16) nb::module_::import_("ml_dtypes");  // It teaches NumPy the name.
    known = nb::module_::import_("numpy").attr("dtype")(std::string(info(dtype).name).c_str()).release().ptr();
  }
  return known;
}

bool is_dtype(nb::handle object) { return PyArray_DescrCheck(object.ptr()); }

nb::object adopt(HostMemory memory, const View& view) {
  nb::object array = new_array(descriptor(view.dtype), view, memory.get(), true);
  // With a memory handler rather than a base object, it owns its data as any fresh array does, and can be resized.
  auto* fields = reinterpret_cast<PyArrayObject_fields*>(array.ptr());
  fields->data = static_cast<char*>(memory.release());
  fields->mem_handler = Py_NewRef(pool_handler);
  PyArray_ENABLEFLAGS(as_array(array), NPY_ARRAY_OWNDATA);
  return array;
}

nb::object view_of(nb::handle base, const View& view) {
  PyArrayObject* array = as_array(base);
  // It has its base's byte order. A broadcast view is read-only in NumPy too.
  nb::object described = nb::borrow(dtype_object(view.dtype));
  if (PyArray_ISBYTESWAPPED(array)) described = described.attr("newbyteorder")();
  nb::object result =
      new_array(reinterpret_cast<PyArray_Descr*>(described.ptr()), view, PyArray_BYTES(array) + view.offset,
                PyArray_ISWRITEABLE(array) && !overlaps_itself(view.layout()));
  if (PyArray_SetBaseObject(as_array(result), Py_NewRef(base.ptr())) < 0) throw nb::python_error();
  return result;
}

nb::object scalar_at(void* data, DType dtype) { return checked(PyArray_Scalar(data, descriptor(dtype), nullptr)); }

}  // namespace tilery::python::numpy
