// Shares a ty.DeviceArray's memory with other libraries, and theirs with it.
#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <algorithm>

#include "array/evaluation.h"
#include "device_array.h"
#include "dlpack.h"
#include "numpy_arrays.h"

namespace tilery::python {
namespace {

nb::capsule lease(const Array& array) {
  return {new array::Export(array.buffer), [](void* held) noexcept { delete static_cast<array::Export*>(held); }};
}

Array borrowed(DType dtype, std::span<const int64_t> shape, int device, char* data, std::shared_ptr<void> lender) {
  Array array = array::dense(dtype, shape);
  array.buffer = std::make_shared<array::Buffer>(device);
  array.buffer->data = data;
  array.buffer->lender = std::move(lender);
  array.buffer->is_foreign = true;
  if (is_gpu(device)) array.buffer->on_gpu = std::make_unique<runtime::cuda::Memory>(device, data);
  return array;
}

Array from_capsule(nb::handle capsule) {
  nb::ndarray<nb::ro> tensor;
  nb::ndarray<> changeable;
  const bool writable = nb::try_cast(capsule, changeable, false);
  if (writable) tensor = nb::ndarray<nb::ro>(changeable);
  if (!writable && !nb::try_cast(capsule, tensor, false))
    throw nb::buffer_error("__dlpack__ did not give a DLPack capsule");
  const std::optional<DType> dtype = dlpack::dtype_of({tensor.dtype().code, tensor.dtype().bits, tensor.dtype().lanes});
  if (!dtype) throw nb::buffer_error("this array's dtype is not one of Tilery's. Convert it first.");
  const int type = tensor.device_type();
  if (type != dlpack::kHost && type != dlpack::kPinnedHost && type != dlpack::kCuda)
    throw nb::buffer_error("this array is neither on the CPU nor on a CUDA device. Move it first.");
  Array array =
      borrowed(*dtype, {tensor.shape_ptr(), tensor.ndim()}, type == dlpack::kCuda ? tensor.device_id() : kCpu,
               static_cast<char*>(const_cast<void*>(tensor.data())), std::make_shared<nb::ndarray<nb::ro>>(tensor));
  for (int axis = 0; axis < array.rank; ++axis) array.strides[axis] = tensor.stride(axis) * bytes_of(*dtype);
  array.writable = writable;
  return array;
}

// In the Array API and __cuda_array_interface__, 1 is the default stream and -1 asks for no ordering.
runtime::cuda::Stream consumer_of(nb::handle stream) {
  const intptr_t number = stream.is_none() ? 1 : nb::cast<intptr_t>(stream);
  return number <= 1 ? nullptr : reinterpret_cast<runtime::cuda::Stream>(number);  // NOLINT(performance-no-int-to-ptr)
}

nb::object to_capsule(const Array& array, nb::handle stream, nb::handle max_version) {
  const nb::capsule owner = lease(array);
  if (is_gpu(array.device()))
    array::without_lock([&, consumer = consumer_of(stream)] { array.buffer->on_gpu->share(consumer); });
  const std::vector<size_t> shape(array.extents().begin(), array.extents().end());
  std::vector<int64_t> strides;
  for (const int64_t stride : array.steps()) {
    if (stride % bytes_of(array.dtype) != 0)
      throw nb::buffer_error("DLPack needs strides of whole elements. Copy the array.");
    strides.push_back(stride / bytes_of(array.dtype));
  }
  const dlpack::DataType type = dlpack::data_type(array.dtype);
  const auto exported = [&]<class... Traits>() {
    const nb::ndarray<nb::array_api, Traits...> tensor(
        array.data(), shape.size(), shape.data(), owner, strides.data(), {type.code, type.bits, type.lanes},
        is_gpu(array.device()) ? dlpack::kCuda : dlpack::kHost, std::max(array.device(), 0));
    return nb::cast(tensor, nb::rv_policy::reference).attr("__dlpack__")(nb::arg("max_version") = max_version);
  };
  return array.writable ? exported.operator()<>() : exported.operator()<nb::ro>();
}

nb::dict cuda_array_interface(const Array& array) {
  if (!is_gpu(array.device())) throw nb::attribute_error("only an array on a CUDA device has __cuda_array_interface__");
  array::before_writing(array.buffer);
  array.buffer->is_foreign = true;  // Nothing says when the other library has done with it.
  array.buffer->on_gpu->share(nullptr);
  nb::dict described;
  described["version"] = 3;
  described["shape"] = tuple_of(array.extents());
  described["strides"] = tuple_of(array.steps());
  described["typestr"] = numpy::dtype_object(array.dtype).attr("str");
  described["data"] =
      nb::make_tuple(array.size() == 0 ? 0 : reinterpret_cast<uintptr_t>(array.data()), !array.writable);
  described["stream"] = 1;
  return described;
}

// Without a lease, which would compute all that reads the array.
nb::object only_element(const Array& array) {
  if (array.size() != 1) {
    throw UserError(ErrorKind::ValueError,
                    fmt::format("an array of shape {} is not one number. Use any(), all() or an index.",
                                array::shape_text(array.extents())));
  }
  array::evaluate(array.buffer);
  const Array here = is_gpu(array.device()) ? array::transferred(array, kCpu) : array;
  return numpy::scalar_at(here.data(), here.dtype).attr("item")();
}

}  // namespace

Array from_numpy(nb::handle source) {
  Leaf leaf;
  expect(numpy::read_array(source, leaf), "a NumPy array is expected");
  if (numpy::has_fields(source)) {
    throw UserError(ErrorKind::TypeError,
                    "a DeviceArray has no fields. Move each by itself, and pass them in a dict or a dataclass.");
  }
  if (leaf.type.byte_swapped) return from_numpy(source.attr("astype")(numpy::dtype_object(leaf.type.dtype)));
  Array array =
      borrowed(leaf.type.dtype, leaf.layout().shape, kCpu, leaf.data, std::make_shared<nb::object>(nb::borrow(source)));
  array.strides = leaf.strides;
  array.writable = leaf.writable;
  return array;
}

nb::object to_numpy(const Array& array) {
  expect(!is_gpu(array.device()), "NumPy cannot read a GPU's memory");
  const nb::capsule owner = lease(array);
  return numpy::view_over(owner, array.data(), {array.dtype, 0, array.extents(), array.steps()}, array.writable);
}

void bind_array_exchange(nb::module_& module, nb::class_<Array>& type) {
  using Self = const Array&;
  type.def_prop_ro("__cuda_array_interface__", cuda_array_interface)
      .def("__bool__", [](Self array) { return nb::bool_(only_element(array)); })
      .def("__int__", [](Self array) { return nb::int_(only_element(array)); })
      .def("__float__", [](Self array) { return nb::float_(only_element(array)); })
      .def("__complex__",
           [](Self array) { return nb::module_::import_("builtins").attr("complex")(only_element(array)); })
      .def("__index__", [](Self array) {
        if (array.rank > 0 || !is_integer(array.dtype))
          throw UserError(ErrorKind::TypeError, "only an integer array without axes can be an index");
        return only_element(array);
      });
  module.def("from_numpy", from_numpy);
  module.def("adopted", [](nb::handle fresh) {
    Array array = from_numpy(fresh);
    array.buffer->is_foreign = false;
    return array;
  });
  module.def("read_only", [](Array array) {
    array.writable = false;
    return array;
  });
  module.def("keep_to_stream", [](Self array) {
    array::evaluate(array.buffer);
    if (array.buffer->on_gpu) array.buffer->on_gpu->keep_to_stream();
  });
  module.def("is_dense", [](Self array) { return is_dense(array.layout()); });
  module.def("is_fresh", [](Self array) { return !array.buffer->is_foreign; });
  module.def("to_numpy", to_numpy);
  module.def("from_capsule", from_capsule);
  module.def("to_capsule", to_capsule, nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("transferred", array::transferred);
}

}  // namespace tilery::python
