// NumPy's arrays and scalars, through its C API.
#pragma once

#include <memory>

#include "leaf.h"
#include "runtime/memory_pool.h"

namespace tilery::python {

using HostMemory = std::unique_ptr<void, runtime::ReleaseHost>;

namespace numpy {

void initialise();

// A structured array is read as the first bytes of its records, which give its shape, and views that can be returned.
bool read_array(nb::handle object, Leaf& leaf);
bool read_scalar(nb::handle object, Leaf& leaf);
bool read_complex(nb::handle object, Leaf& real, Leaf& imaginary);

nb::handle dtype_object(DType dtype);
DType dtype_from(nb::handle dtype_like);  // Throws for one that Tilery lacks.
bool is_array(nb::handle object);
bool is_integer_scalar(nb::handle object);
bool is_dtype(nb::handle object);
bool takes_dtype(nb::handle dtype);
nb::handle dtype_of_array(nb::handle array);
nb::handle field_names(nb::handle array);  // Null unless it is structured.
inline bool has_fields(nb::handle array) { return field_names(array).is_valid(); }

// An array that owns `memory`, from its first byte, and gives it back to the pool when it dies.
nb::object adopt(HostMemory memory, const View& view);
nb::object view_of(nb::handle base, const View& view);
// The elements at `offset` in each record, with further axes within the record.
nb::object view_within(nb::handle records, nb::handle dtype, int64_t offset, std::span<const int64_t> shape,
                       std::span<const int64_t> strides);
nb::object view_over(nb::handle owner, void* data, const View& view, bool writable);
// An array with this layout whose elements have no bytes, so that nothing done to it touches memory.
nb::object stand_in(std::span<const int64_t> shape, std::span<const int64_t> strides);
// The layout of what was made of a stand-in, and its offset unless it is a copy.
std::optional<int64_t> read_view_of(nb::handle stand_in, nb::handle view, int& rank, std::span<int64_t> shape,
                                    std::span<int64_t> strides);
nb::object scalar_at(void* data, DType dtype);

}  // namespace numpy
}  // namespace tilery::python
