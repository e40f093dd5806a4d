#include "frontend/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/growing.h"
#include "frontend/lens.h"
#include "frontend/python_numbers.h"
#include "frontend/reshaping.h"
#include "frontend/views.h"
#include "ir/complex.h"
#include "support/layout.h"

namespace tilery::frontend {
namespace {

constexpr ir::Type kIndex = ir::value_type(DType::Index);
constexpr int64_t kLargestWholeExtent = 16;
constexpr int64_t kLongestKnownStride = 4;

// Narrows an integer to the first size class that holds it, so that most arithmetic on it needs no overflow check.
Op* classify(ir::Builder& b, Op* value, bool is_size) {
  for (const int bits : {31, 62}) {
    const int64_t high = (int64_t{1} << bits) - 1;
    const int64_t low = is_size ? 0 : -high;
    if (b.decide(b.both(b.le(b.index(low), value), b.le(value, b.index(high))))) return b.assume(value, {low, high});
  }
  return value;
}

// Constants for the last few extents, as far as they are short, and for those of `param` that are pinned.
Ops classify_all(Emitter& e, Ops shape, int param, bool take_whole) {
  ir::Builder& b = e.b;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    const bool pinned = std::ranges::find(e.pinned, std::pair(param, axis)) != e.pinned.end();
    take_whole = take_whole && axis > 0 && b.decide(b.le(shape[axis], b.index(kLargestWholeExtent)));
    shape[axis] = take_whole || pinned ? b.specialise(shape[axis]) : classify(b, shape[axis], true);
  }
  return shape;
}

Ops extents_of(Emitter& e, int param, int rank) {
  e.check_rank(rank);
  Ops shape;
  for (int axis = 0; axis < rank; ++axis)
    shape.push_back(e.b.make(Kind::Size, kIndex, {}, {.param = param, .axis = axis}));
  return classify_all(e, shape, param, e.b.context().reach == ir::Reach::Example);
}

int append(Emitter& e, const ir::Argument& argument) {
  auto& arguments = e.b.function().context->arguments;
  arguments.push_back(argument);
  return static_cast<int>(arguments.size()) - 1;
}

// The axes from the closest spaced to the widest, which is C's order wherever the strides leave a choice.
std::vector<int> innermost_first(const ir::Argument& argument) {
  std::vector<int> order(argument.shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (std::ranges::count(argument.shape, 0) > 0) return order;
  const auto tells = [&](int axis) { return argument.shape[axis] > 1; };
  std::vector<int> sorted;
  std::ranges::copy_if(order, std::back_inserter(sorted), tells);
  // A broadcast axis, with stride zero, goes outermost.
  std::ranges::sort(sorted, {}, [&](int axis) {
    return std::tuple(argument.strides[axis] == 0, std::abs(argument.strides[axis]), -axis);
  });
  auto next = sorted.begin();
  for (int& axis : order) axis = tells(axis) ? *next++ : axis;
  return order;
}

Value array_argument(Emitter& e, const ir::Argument& argument, int param, const Ops& shape, Strides known) {
  ir::Builder& b = e.b;
  const int rank = static_cast<int>(shape.size());
  const int64_t item = bytes_of(argument.dtype);

  Op* empty = b.boolean(false);
  for (Op* extent : shape) empty = b.either(empty, b.eq(extent, b.index(0)));
  const auto or_unused = [&](int axis, Op* holds) {
    return b.either(b.either(empty, b.le(shape[axis], b.index(1))), holds);
  };
  Ops strides;
  Op* whole_elements = b.boolean(true);
  for (int axis = 0; axis < rank; ++axis) {
    strides.push_back(b.make(Kind::Stride, kIndex, {}, {.param = param, .axis = axis}));
    whole_elements = b.both(whole_elements, or_unused(axis, b.eq(b.mod(strides[axis], item), b.index(0))));
  }
  const bool in_bytes = !b.decide(whole_elements);

  std::vector<int64_t> spacing(rank);
  Op* dense = b.index(1);
  int64_t place = 0;
  for (const int axis : innermost_first(argument)) {
    spacing[axis] = known == Strides::Any ? rank - axis : argument.strides[axis] == 0 ? 0 : ++place;
    if (in_bytes) continue;
    const bool is_dense = known != Strides::Any && b.decide(or_unused(axis, b.eq(strides[axis], b.mul(dense, item))));
    strides[axis] = is_dense ? dense : b.floor_div(strides[axis], item);
    if (!is_dense && known == Strides::Short && place == 1 &&
        b.decide(b.le(b.apply(Kind::Abs, {strides[axis]}), b.index(kLongestKnownStride))))
      strides[axis] = b.specialise(strides[axis]);
    dense = b.mul(strides[axis], shape[axis]);
  }

  Ops operands = shape;
  operands.insert(operands.end(), strides.begin(), strides.end());
  const bool as_words = argument.byte_swapped && !is_complex(argument.dtype);
  const DType held = as_words ? unsigned_of_size(static_cast<int>(item)) : argument.dtype;
  // Any two arguments may overlap, until a pass shows otherwise.
  Op* array = b.make(Kind::Param, ir::buffer_type(held), std::move(operands),
                     {.param = param, .group = 1, .flags = in_bytes ? ir::kByteStrides : 0, .text = argument.name});
  Storage* storage = e.add_storage(array, std::move(spacing));
  storage->argument = param;
  storage->born = 0;
  storage->byte_swapped = argument.byte_swapped;
  return e.whole(storage, argument.dtype);
}

// Whether the caller can be given a view of this value's own memory.
bool is_returnable(const Value& value) {
  if (!value.is_array() || grows(*value.storage)) return false;
  const Storage& storage = *value.storage;
  if (storage.array->dtype() != value.dtype && storage.argument < 0) return false;
  // A lens counts on NumPy's layout, and a tensor's memory is in C's order.
  if (value.lens && storage.array->is(Kind::Tensor) && !std::ranges::is_sorted(storage.spacing, std::greater()))
    return false;
  return !storage.array->is(Kind::Tensor) || storage.last_write != 0 || storage.filled_again;
}

Value copy_out(Emitter& e, const Value& value) {
  const Value output = empty(e, value.shape(), value.dtype, spacing_of({value}));
  fill(e, output, value);
  return output;
}

// Moves each result into memory that the caller can keep. Views of one array stay views of one.
Values make_returnable(Emitter& e, Values values) {
  for (Value& value : values) {
    e.check_rank(value.rank());
    if (is_flat_iterator(value)) e.refuse("a kernel cannot return `.flat`; use ravel()");
    if (value.is_array()) e.will_read(value);
    if (value.weak || is_returnable(value)) continue;
    Storage* shared = value.storage;
    if (!shared || grows(*shared) || value.part != Part::Whole ||
        std::ranges::count(values, shared, &Value::storage) == 1) {
      value = copy_out(e, value);
      continue;
    }
    Storage* output = copy_out(e, e.whole(shared, stored_type(value))).storage;
    for (Value& view : values) view.storage = view.storage == shared ? output : view.storage;
  }
  return values;
}

Ops describe_view(Emitter& e, const Value& view) {
  ir::Builder& b = e.b;
  Op* array = view.storage->array;
  Ops strides = array->is(Kind::Tensor) ? b.dense_strides(ir::shape_of(array))
                                        : Ops(ir::strides_of(array).begin(), ir::strides_of(array).end());
  const int64_t unit = array->flag(ir::kByteStrides) ? 1 : bytes_of(array->dtype());
  const Ops first = e.subscripts(view, Ops(view.axes.size(), b.index(0)));
  Op* offset = b.index(0);
  for (size_t k = 0; k < strides.size(); ++k) offset = b.add(offset, b.mul(first[k], strides[k]));
  if (view.lens) strides = view.lens->strides;
  Ops operands = {array, b.add(b.mul(offset, unit), view.part == Part::Imaginary ? bytes_of(view.dtype) : 0)};
  for (const Axis& axis : view.axes) operands.push_back(axis.extent);
  for (const Axis& axis : view.axes)
    operands.push_back(axis.source < 0 ? b.index(0) : b.mul(b.mul(axis.step, strides[axis.source]), unit));
  return operands;
}

}  // namespace

Value add_argument(Emitter& e, const ir::Argument& argument) {
  ir::Builder& b = e.b;
  const int param = append(e, argument);
  // A captured array is first met anywhere.
  const ir::Builder::Outside outside(b, 1);
  if (argument.is_array)
    return array_argument(e, argument, param, extents_of(e, param, static_cast<int>(argument.shape.size())),
                          b.context().reach == ir::Reach::AnyStrides ? Strides::Any : Strides::Dense);
  Op* number = b.make(Kind::Scalar, ir::value_type(argument.dtype), {}, {.param = param});
  if (argument.dtype == DType::Index) number = classify(b, number, false);
  return {.dtype = argument.dtype, .weak = argument.weak, .scalar = widen(b, number, argument.dtype)};
}

Ops add_extents(Emitter& e, std::span<const int64_t> shape, bool take_whole) {
  Ops extents;
  for (const int64_t extent : shape) {
    const int param = append(e, {.name = "extent", .dtype = DType::Index, .weak = true, .bits = extent});
    extents.push_back(e.b.make(Kind::Scalar, kIndex, {}, {.param = param}));
  }
  return classify_all(e, extents, -1, take_whole);
}

Value add_array(Emitter& e, const ir::Argument& argument, const Ops& shape, Strides known) {
  return array_argument(e, argument, append(e, argument), shape, known);
}

bool arguments_overlap(Emitter& e, int first, int second) {
  Op* overlap = e.b.make(Kind::Overlap, kIndex, {}, {.param = first, .other = second});
  return e.b.decide(e.b.ne(overlap, e.b.index(static_cast<int64_t>(Overlap::None))));
}

std::vector<int> written_arguments(Emitter& e) {
  std::vector<int> written;
  for (const Storage& storage : e.storages()) {
    if (storage.argument >= 0 && storage.last_write != 0) written.push_back(storage.argument);
  }
  return written;
}

Value specialise(Emitter& e, const Value& value, std::string_view what) {
  if (value.is_array() || !e.decidable(value.scalar)) {
    e.refuse(
        fmt::format("{} must be known before the kernel starts; compute it from sizes and numeric arguments", what));
  }
  if (const Op* size = value.scalar->is(Kind::Assume) ? value.scalar->operands[0] : value.scalar;
      size->is(Kind::Size)) {
    e.pinned.emplace_back(size->attrs.param, size->attrs.axis);
  }
  Value constant = value;
  constant.scalar = e.b.specialise(value.scalar);
  return constant;
}

bool assume(Emitter& e, const Value& condition, std::string_view what) {
  // A guard for each part of a conjunction lets later passes find it.
  const std::function<bool(Op*)> holds = [&](Op* test) {
    return test->is(Kind::And) ? std::ranges::all_of(test->operands, holds) : e.b.decide(test);
  };
  Op* test = python_bool(e, condition).scalar;
  if (!e.decidable(test)) e.refuse(fmt::format("{} may depend only on sizes and numeric arguments", what));
  return holds(test);
}

std::vector<Returned> add_results(Emitter& e, const Values& values) {
  using Form = Returned::Form;
  std::vector<Returned> results;
  std::vector<Ops> filled;
  int outputs = 0;
  for (const Value& view : make_returnable(e, values)) {
    const Value& value = values[results.size()];
    const int slot = static_cast<int>(filled.size());
    if (value.weak) {
      results.push_back({Form::Number, slot});
      filled.push_back({real_part(e.b, value.scalar)});
      if (is_complex(value.dtype)) filled.push_back({imaginary_part(e.b, value.scalar)});
    } else if (value.is_array() && value.storage->argument >= 0 && is_whole(value)) {
      results.push_back({Form::Argument, -1, false, value.storage->argument});
    } else {
      ir::Attributes& attrs = view.storage->array->attrs;
      const bool in_output = view.storage->argument < 0;
      if (in_output && attrs.space != ir::Space::Output) {
        attrs.space = ir::Space::Output;
        attrs.slot = outputs++;
      }
      results.push_back({value.is_array() ? Form::Array : Form::Scalar, slot, in_output,
                         in_output ? attrs.slot : view.storage->argument});
      filled.push_back(describe_view(e, view));
    }
    results.back().rank = value.rank();
    results.back().item_bytes = bytes_of(value.dtype);
  }
  for (size_t slot = 0; slot < filled.size(); ++slot) {
    e.b.make(Kind::Result, {}, filled[slot], {.slot = static_cast<int>(slot)});
  }
  return results;
}

}  // namespace tilery::frontend
