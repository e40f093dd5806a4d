#include "device_array.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <vector>

#include "dlpack.h"
#include "numpy_arrays.h"

namespace tilery::python {
namespace {

using runtime::cuda::Memory;

// Its memory belongs to CUDA's default stream.
struct DeviceArray {
  DeviceMemory memory;
  DType dtype;
  int64_t offset;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;

  char* data() const { return memory->data() + offset; }
  View view() const { return {dtype, offset, shape, strides}; }
};

nb::object to_gpu(nb::handle array, int device) {
  Leaf leaf;
  expect(numpy::read_array(array, leaf) && !leaf.type.byte_swapped, "to_gpu takes a native NumPy array");
  if (numpy::has_fields(array)) {
    throw UserError(ErrorKind::TypeError,
                    "a DeviceArray has no fields. Move each by itself, and pass them in a dict or a dataclass.");
  }
  const Layout layout = leaf.layout();
  const Footprint bytes = footprint(layout);
  DeviceMemory memory = std::make_shared<Memory>(device, bytes.end - bytes.begin, nullptr);
  const int64_t offset = layout.address - bytes.begin;
  {
    const nb::gil_scoped_release release;
    memory->write(0, leaf.data - offset, bytes.end - bytes.begin);
  }
  return device_array(std::move(memory), {leaf.type.dtype, offset, layout.shape, layout.strides});
}

nb::object to_host(const DeviceArray& array) {
  const Footprint bytes = footprint(array.view().layout());
  const int64_t size = bytes.end - bytes.begin;
  HostMemory copy(runtime::allocate_host(size));
  if (!copy) throw runtime::out_of_memory(size, "the CPU");
  {
    const nb::gil_scoped_release release;
    array.memory->read(copy.get(), bytes.begin, size);
  }
  const int64_t one = 1;
  const nb::object flat = numpy::adopt(std::move(copy), {DType::U8, 0, {&size, 1}, {&one, 1}});
  return numpy::view_of(flat, {array.dtype, array.offset - bytes.begin, array.shape, array.strides});
}

// In the Array API and __cuda_array_interface__, 1 is the default stream and -1 asks for no ordering.
runtime::cuda::Stream consumer_of(nb::handle stream) {
  const intptr_t number = stream.is_none() ? 1 : nb::cast<intptr_t>(stream);
  return number <= 1 ? nullptr : reinterpret_cast<runtime::cuda::Stream>(number);  // NOLINT(performance-no-int-to-ptr)
}

nb::object export_dlpack(nb::pointer_and_handle<DeviceArray> self, nb::handle stream, const nb::kwargs& options) {
  const DeviceArray& array = *self.p;
  {
    auto* const consumer = consumer_of(stream);
    const nb::gil_scoped_release release;
    array.memory->share(consumer);
  }
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  std::vector<int64_t> strides = array.strides;
  for (int64_t& stride : strides) stride /= bytes_of(array.dtype);
  const dlpack::DataType type = dlpack::data_type(array.dtype);
  const nb::ndarray<nb::array_api> exported(array.data(), shape.size(), shape.data(), self.h, strides.data(),
                                            {type.code, type.bits, type.lanes}, dlpack::kCuda, array.memory->device());
  return nb::cast(exported, nb::rv_policy::reference).attr("__dlpack__")(**options);
}

nb::dict cuda_array_interface(const DeviceArray& array) {
  array.memory->share(nullptr);
  const bool is_empty = std::ranges::find(array.shape, 0) != array.shape.end();
  nb::dict described;
  described["version"] = 3;
  described["shape"] = tuple_of(array.shape);
  described["strides"] = tuple_of(array.strides);
  described["typestr"] = numpy::dtype_object(array.dtype).attr("str");
  described["data"] = nb::make_tuple(is_empty ? 0 : reinterpret_cast<uintptr_t>(array.data()), false);
  described["stream"] = 1;
  return described;
}

std::string represent(const DeviceArray& array) {
  return fmt::format("DeviceArray(shape={}, dtype={}, device='{}')", nb::repr(tuple_of(array.shape)).c_str(),
                     info(array.dtype).name, device_name(array.memory->device()));
}

void refuse_conversion(const DeviceArray& /*array*/, const nb::args& /*args*/, const nb::kwargs& /*kwargs*/) {
  throw UserError(ErrorKind::TypeError, "this array is on a GPU. Copy it to NumPy with .to_device('cpu').");
}

}  // namespace

bool read_device_array(nb::handle object, Leaf& leaf) {
  if (!nb::isinstance<DeviceArray>(object)) return false;
  const auto& array = nb::cast<const DeviceArray&>(object);
  leaf.type = {Library::Tilery,
               array.dtype,
               true,
               false,
               static_cast<int16_t>(array.shape.size()),
               static_cast<int16_t>(array.memory->device())};
  leaf.writable = true;
  leaf.data = array.data();
  std::ranges::copy(array.shape, leaf.shape.begin());
  std::ranges::copy(array.strides, leaf.strides.begin());
  return true;
}

nb::object device_array(DeviceMemory memory, const View& view) {
  return nb::cast(DeviceArray{std::move(memory),
                              view.dtype,
                              view.offset,
                              {view.shape.begin(), view.shape.end()},
                              {view.strides.begin(), view.strides.end()}});
}

nb::object device_view_of(nb::handle base, const View& view) {
  const auto& array = nb::cast<const DeviceArray&>(base);
  return device_array(array.memory, {view.dtype, array.offset + view.offset, view.shape, view.strides});
}

DeviceMemory upload(Leaf& leaf, int device, runtime::cuda::Stream stream) {
  const Layout layout = leaf.layout();
  const Footprint bytes = footprint(layout);
  const int64_t padding = bytes.begin % 64;
  const int64_t before = layout.address - bytes.begin;
  DeviceMemory memory = std::make_shared<Memory>(device, padding + bytes.end - bytes.begin, stream);
  memory->write(padding, leaf.data - before, bytes.end - bytes.begin);
  leaf.data = memory->data() + padding + before;
  return memory;
}

void bind_device_array(nb::module_& module) {
  using Self = const DeviceArray&;
  nb::class_<DeviceArray>(module, "DeviceArray", "An array in a GPU's memory.")
      .def_prop_ro("shape", [](Self array) { return tuple_of(array.shape); })
      .def_prop_ro("strides", [](Self array) { return tuple_of(array.strides); })
      .def_prop_ro("ndim", [](Self array) { return array.shape.size(); })
      .def_prop_ro("dtype", [](Self array) { return nb::borrow(numpy::dtype_object(array.dtype)); })
      .def_prop_ro("device", [](Self array) { return device_name(array.memory->device()); })
      .def_prop_ro("__cuda_array_interface__", cuda_array_interface)
      .def(
          "to_device",
          [](nb::handle self, nb::handle device) {
            return nb::module_::import_("tilery").attr("to_device")(self, device);
          },
          nb::arg("device"), "As tilery.to_device(self, device).")
      .def("__dlpack__", export_dlpack, nb::kw_only(), nb::arg("stream") = nb::none(), nb::arg("options"))
      .def("__dlpack_device__", [](Self array) { return nb::make_tuple(+dlpack::kCuda, array.memory->device()); })
      .def("__array__", refuse_conversion)
      .def("__bool__", [](Self array) { return nb::bool_(to_host(array)); })
      .def("__int__", [](Self array) { return nb::int_(to_host(array)); })
      .def("__float__", [](Self array) { return nb::float_(to_host(array)); })
      .def("__complex__", [](Self array) { return to_host(array).attr("__complex__")(); })
      .def("__repr__", represent);
  module.def("to_gpu", to_gpu);
  module.def("to_host", to_host);
  module.def("synchronize", runtime::cuda::synchronize, nb::call_guard<nb::gil_scoped_release>(),
             "Waits for every GPU that Tilery has used, and raises the error of any deferred check that failed.");
}

}  // namespace tilery::python
