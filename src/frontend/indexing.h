// Subscripts: a[i], a[1:-1, None], a[tile], a[indices], a[mask].
#pragma once

#include <variant>

#include "frontend/emitter.h"

namespace tilery::frontend {

struct Slice {
  std::optional<Value> start, stop, step;
};
struct NewAxis {};
struct Ellipsis {};
using Item = std::variant<Value, Slice, Tile, NewAxis, Ellipsis>;
using Items = std::vector<Item>;

// The elements that a subscript names.
struct Selection {
  Value view;               // With the axes that index arrays pick from left whole.
  bool is_element = false;  // NumPy gives a scalar.
  Ops shape;

  // Index arrays, broadcast together. Their shape replaces the axes that they pick from, at axis `place`.
  struct Picker {
    Value indices;
    int axis;       // Of `view`.
    int user_axis;  // Of the array that was indexed.
    bool of_mask;   // So its indices are in range.
  };
  std::vector<Picker> pickers;
  int place = 0;
  bool is_distinct = true;  // No element is named twice.
  Value indexed;

  // Where the pickers point, checked, for an index into their shape.
  Ops picks(Emitter& e, const Ops& index) const;
  // The index into `view` for one into `shape`, checked.
  Ops locate(Emitter& e, const Ops& index) const;
};

Selection select(Emitter& e, const Value& array, const Items& items);
Value read(Emitter& e, const Selection& selection);
inline Value get_item(Emitter& e, const Value& array, const Items& items) { return read(e, select(e, array, items)); }

}  // namespace tilery::frontend
