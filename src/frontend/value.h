// What an expression in a kernel stands for: a number, or a view of an array.
#pragma once

#include "ir/ir.h"

namespace tilery::frontend {

using ir::Kind;
using ir::Op;
using ir::Ops;

// An array in the IR, and what has happened to it so far. Times are those of Emitter::now.
struct Storage {
  Op* array = nullptr;  // A Param, Alloc or Tensor.
  int argument = -1;
  bool byte_swapped = false;
  std::vector<int64_t> spacing;  // Per axis; ranks the axes as NumPy's strides would.
  int born = 0;
  int last_read = 0;
  int last_write = 0;
  bool filled_again = false;  // By the front end itself, to carry a name across control flow.
  bool accumulating = false;  // A parallel loop adds to it in place of rebinding its name, so its old value is gone.
  bool may_fail = false;      // Computing its elements, or those that they come from, involves a check.
  bool read_whole = false;    // Noted only if it may fail.
  int stale_since = 0;        // See Copies.
  const Source* stale_by = nullptr;
};

struct Lens;

struct Axis {
  Op* extent = nullptr;
  int source = -1;  // The axis of the storage, or of the lens, that it walks; none if it is broadcast.
  Op* step = nullptr;
  bool operator==(const Axis&) const = default;
};

enum class Part : uint8_t { Whole, Real, Imaginary };

struct Value {
  DType dtype = DType::Bool;  // NumPy's: the IR holds a computed 16-bit float as float32.
  bool weak = false;          // Python's bool, int, float or complex. An int is Index, or U64 for a constant past that.
  Op* scalar = nullptr;
  Storage* storage = nullptr;
  Ops origin;  // The subscripts of the view's first element in the storage, or in the lens.
  std::vector<Axis> axes;
  bool read_only = false;
  Part part = Part::Whole;           // Of the complex elements of its storage.
  std::shared_ptr<const Lens> lens;  // Only some views have one: see lens.h.

  bool is_array() const { return storage != nullptr; }
  int rank() const { return static_cast<int>(axes.size()); }
  Ops shape() const {
    Ops extents;
    for (const Axis& axis : axes) extents.push_back(axis.extent);
    return extents;
  }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;

inline Value numpy_scalar(Op* op, DType dtype) { return {.dtype = dtype, .scalar = op}; }
inline Value python_number(Op* op) { return {.dtype = op->dtype(), .weak = true, .scalar = op}; }

// One iteration of a tile loop.
struct Tile {
  Op* begin = nullptr;
  Op* size = nullptr;
  Op* low = nullptr;  // All the loop's tiles lie in [low, high).
  Op* high = nullptr;
  bool shifted = false;
};

}  // namespace tilery::frontend
