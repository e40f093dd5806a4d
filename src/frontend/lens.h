// An imagined array between a view and its storage. A view that merges axes, runs along a diagonal or takes the
// elements for another type is an ordinary view of one of these.
#pragma once

#include <functional>

#include "frontend/value.h"

namespace tilery::frontend {

struct Lens {
  std::function<Ops(const Ops&)> locate;  // The storage's subscripts for its own.
  Ops strides;                            // As NumPy would have them, in the storage's units. None for `.flat`.
  std::vector<int64_t> spacing;           // As in Storage.
  std::optional<DType> stored;            // The elements' own type, if views may take them for another.
};

// The type whose bits a view reads and writes.
inline DType stored_type(const Value& view) { return view.lens ? view.lens->stored.value_or(view.dtype) : view.dtype; }
inline Value as_stored(Value view) {
  view.dtype = stored_type(view);
  return view;
}

// Whether a view is `.flat`, whose slices are copies when they are read.
inline bool is_flat_iterator(const Value& view) { return view.lens && view.lens->strides.empty() && view.rank() > 0; }

}  // namespace tilery::frontend
