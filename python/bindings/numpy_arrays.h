// NumPy's arrays and scalars, through its C API.
#pragma once

#include <memory>

#include "leaf.h"
#include "runtime/memory_pool.h"

namespace tilery::python {

using HostMemory = std::unique_ptr<void, runtime::ReleaseHost>;

namespace numpy {

void initialise();

bool read_array(nb::handle object, Leaf& leaf);
bool read_scalar(nb::handle object, Leaf& leaf);
bool read_complex(nb::handle object, Leaf& real, Leaf& imaginary);

nb::handle dtype_object(DType dtype);
bool is_dtype(nb::handle object);

// An array that owns `memory`, from its first byte, and gives it back to the pool when it dies.
nb::object adopt(HostMemory memory, const View& view);
nb::object view_of(nb::handle base, const View& view);
nb::object scalar_at(void* data, DType dtype);

}  // namespace numpy
}  // namespace tilery::python
