// PyTorch's tensors, through DLPack's C exchange table and the Python API. Tilery neither links nor imports torch.
#pragma once

#include "numpy_arrays.h"

namespace tilery::python::torch {

bool read_tensor(nb::handle object, Leaf& leaf);

// Whether tensors are read by calling libtorch directly, which is quicker.
bool has_shortcuts();

// The rest need a tensor to have been read.
void* current_stream(int device);

// Tells autograd that a tensor has changed.
void mark_written(nb::handle tensor);

// The arguments from which allocate() makes a tensor laid out as `view`.
nb::object recipe_for(const View& view);

// An uninitialised tensor from torch's own allocator. `data` is null if it has no elements.
struct Allocation {
  nb::object tensor;
  void* data;
};
Allocation allocate(nb::handle recipe, int device);

// Gives a fresh tensor another layout of the same memory. False if it has that one already.
bool restride(nb::handle tensor, const View& view);

// A tensor that owns `memory`, from its first byte, and gives it back to the pool when it dies.
nb::object adopt(HostMemory memory, const View& view);

// Tensors cannot have negative strides. A reversed view is a copy if `may_copy`, and otherwise an error.
nb::object view_of(nb::handle base, const View& view, bool may_copy);

}  // namespace tilery::python::torch
