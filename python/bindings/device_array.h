// The array that ty.to_device returns.
#pragma once

#include <memory>

#include "leaf.h"
#include "runtime/cuda.h"

namespace tilery::python {

using DeviceMemory = std::shared_ptr<runtime::cuda::Memory>;

bool read_device_array(nb::handle object, Leaf& leaf);

nb::object device_array(DeviceMemory memory, const View& view);
nb::object device_view_of(nb::handle base, const View& view);

// Copies a host array's footprint to a GPU and points `leaf.data` there, with the same strides and alignment.
DeviceMemory upload(Leaf& leaf, int device, runtime::cuda::Stream stream);

}  // namespace tilery::python
