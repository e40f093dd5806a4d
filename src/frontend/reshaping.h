// The views that need a lens, and memory layouts. Each function gives a view exactly where NumPy does.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// In C's order; one extent may be -1.
Value reshape(Emitter& e, const Value& value, const Values& extents);
// The same, for a shape that is known to have the value's size.
Value reshape_to(Emitter& e, const Value& value, const Ops& shape);
Value ravel(Emitter& e, const Value& value);
// The elements in C's order as a view, whatever their strides.
Value flattened(Emitter& e, const Value& value);
// The attribute `flat`.
Value flat_iterator(Emitter& e, const Value& value);

// It replaces the two axes, and comes last.
Value writable_diagonal(Emitter& e, const Value& value, const Value& offset, int first, int second);
Value diagonal_view(Emitter& e, const Value& value, const Value& offset, int first, int second);
// The method `view`, between types of one size.
Value reinterpret(Emitter& e, const Value& value, DType dtype);
// An element's bits as another type. Both are given in their compute types.
Op* reinterpret_element(ir::Builder& b, Op* element, DType from, DType to);

// A view's strides as NumPy would have them, in its storage's units.
Ops numpy_strides(Emitter& e, const Value& view);
// Whether it is sure to be dense in C's order.
bool is_contiguous(Emitter& e, const Value& value);

// As `full`, in NumPy's `order`: C, F, A or K. The last two follow `model`.
Value full_in_order(Emitter& e, const Ops& shape, const Value& value, DType dtype, char order, const Value& model);
// The spacing, as in Storage, of such an array.
std::vector<int64_t> spacing_in_order(Emitter& e, int rank, char order, const Value& model);

}  // namespace tilery::frontend
