// ty.DeviceArray: the array of tilery.array, which ty.to_device returns.
#pragma once

#include "array/statement.h"
#include "leaf.h"

namespace tilery::python {

using array::Array;

// Null if it is something else.
const Array* as_device_array(nb::handle object);
nb::object to_python(Array array);
Array with_view(const Array& base, const View& view);

// Computes the array if it is pending.
bool read_device_array(nb::handle object, Leaf& leaf);

void bind_array_operations(nb::module_& module, nb::class_<Array>& type);
void bind_array_exchange(nb::module_& module, nb::class_<Array>& type);

// These share their memory.
Array from_numpy(nb::handle source);
nb::object to_numpy(const Array& array);

// Copies a host array's footprint to a GPU and points `leaf.data` there, with the same strides and alignment.
using DeviceMemory = std::unique_ptr<runtime::cuda::Memory>;
DeviceMemory upload(Leaf& leaf, int device, runtime::cuda::Stream stream);

}  // namespace tilery::python
