// Arrays that follow from their indices: triangles, diagonals, grids and windows.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

Value tri(Emitter& e, const Ops& shape, const Value& diagonal, DType dtype);
// np.triu or np.tril.
Value triangle(Emitter& e, const Value& value, const Value& diagonal, bool upper);
// np.diag: a matrix's diagonal, or the matrix that has a vector on its diagonal.
Value diag_at(Emitter& e, const Value& value, const Value& diagonal);
void fill_diagonal(Emitter& e, const Value& array, const Value& value);

// Each vector along an axis of its own; unless `sparse`, repeated along the others. `cartesian` exchanges the first
// two.
Values mesh(Emitter& e, const Values& vectors, bool cartesian, bool sparse, bool copied);
Values unravel_index(Emitter& e, const Value& positions, const Ops& shape);
// `mode` is raise, wrap or clip.
Value ravel_multi_index(Emitter& e, const Values& indices, const Ops& shape, std::string_view mode);

Value geomspace(Emitter& e, const Value& start, const Value& stop, const Value& count, bool endpoint);
Value vander(Emitter& e, const Value& points, const std::optional<Value>& columns, bool increasing);
// `name` is hanning, hamming, blackman or bartlett.
Value window(Emitter& e, std::string_view name, const Value& length);

}  // namespace tilery::frontend
