#include "frontend/arrays.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/control.h"
#include "frontend/dtypes.h"
#include "frontend/python_numbers.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

constexpr size_t kMostParts = 256;

Op* as_double(Emitter& e, const Value& value) { return e.b.cast(only_element(e, value).scalar, DType::F64); }

}  // namespace

Op* non_negative(Emitter& e, Op* extent, std::string_view message) {
  ir::Builder& b = e.b;
  Op* valid = b.le(b.index(0), extent);
  if (e.known(valid)) return extent;
  e.check(valid, ErrorKind::ValueError, Message(message));
  return b.max(extent, b.index(0));
}

Ops as_shape(Emitter& e, const Values& extents) {
  Ops shape = as_indices(e, extents, "an extent");
  for (Op*& extent : shape) extent = non_negative(e, extent, "negative dimensions are not allowed");
  return shape;
}

void set_name(const Value& value, const std::string& name) {
  if (value.is_array() && value.storage->array->attrs.text.empty()) value.storage->array->attrs.text = name;
}

Ops strides_for(ir::Builder& b, const Ops& shape, const std::vector<int64_t>& spacing) {
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (!spacing.empty()) std::ranges::sort(order, {}, [&](size_t axis) { return spacing[axis]; });
  Ops strides(shape.size());
  Op* stride = b.index(1);
  for (const size_t axis : order) {
    strides[axis] = stride;
    stride = b.mul(stride, shape[axis]);
  }
  return strides;
}

Value empty(Emitter& e, const Ops& shape, DType dtype, const std::vector<int64_t>& spacing) {
  e.check_rank(shape.size());
  Ops operands = shape;
  std::ranges::copy(strides_for(e.b, shape, spacing), std::back_inserter(operands));
  return e.whole(e.add_storage(e.b.make(Kind::Alloc, ir::buffer_type(dtype), std::move(operands)), spacing), dtype);
}

Value full(Emitter& e, const Ops& shape, const Value& value, DType dtype) {
  if (!is_float(value.dtype)) check_fits(e, value, dtype);
  const Value source = broadcast_to(e, value, shape);
  return e.generate(dtype, shape, [&](const Ops& index) { return narrow(e.b, e.load(source, index), dtype); }, true);
}

Op* element_count(Emitter& e, const Ops& shape, const Message& too_many) {
  ir::Builder& b = e.b;
  Op* count = b.product(shape);
  if (shape.size() < 2 || count->range.low >= 0) return count;
  Op* rough = b.real(ir::value_type(DType::F64), 1);
  for (Op* extent : shape) rough = b.mul(rough, b.cast(extent, DType::F64));
  if (Op* fits = b.lt(rough, b.real(rough->type, 0x1p62)); !e.known(fits))
    e.check(fits, ErrorKind::ValueError, too_many);
  return count;
}

Op* count_steps(Emitter& e, Op* distance, Op* step) {
  ir::Builder& b = e.b;
  Op* zero = b.index(0);
  return b.ceil_div(e.known(b.le(zero, distance)) ? distance : b.max(distance, zero), step);
}

Value arange(Emitter& e, const Value& start, const Value& stop, const Value& step, std::optional<DType> dtype) {
  ir::Builder& b = e.b;
  e.check(python_bool(e, step).scalar, ErrorKind::ZeroDivisionError, Message("the step of np.arange is zero"));
  if (!is_float(result_type({start, stop, step}))) {
    const Steps steps = make_steps(e, start, stop, step);
    const DType type = dtype.value_or(DType::I64);
    return e.generate(type, {steps.count}, [&](const Ops& i) { return b.cast(steps.at(b, i[0]), type); }, true);
  }
  Op* first = as_double(e, start);
  Op* stride = as_double(e, step);
  Op* length = b.apply(Kind::Ceil, {b.apply(Kind::Div, {b.sub(as_double(e, stop), first), stride})});
  e.check(b.lt(length, b.real(length->type, 0x1p62)), ErrorKind::ValueError, Message("arange: cannot compute length"));
  Op* count = b.max(b.cast(b.max(length, b.real(length->type, 0)), DType::Index), b.index(0));
  // NumPy takes the step from the first two elements, in the result's type.
  const DType type = dtype.value_or(DType::F64);
  Op* base = widen(b, first, type);
  Op* delta = b.sub(widen(b, b.add(first, stride), type), base);
  return e.generate(type, {count}, [&](const Ops& i) { return b.add(base, b.mul(widen(b, i[0], type), delta)); });
}

Value linspace(Emitter& e, const Value& start, const Value& stop, const Value& count, bool endpoint) {
  return linspace_and_step(e, start, stop, count, endpoint)[0];
}

Values linspace_and_step(Emitter& e, const Value& start, const Value& stop, const Value& count, bool endpoint) {
  ir::Builder& b = e.b;
  const DType dtype = result_type({start, stop, python_number(b.real(ir::value_type(DType::F64), 0))});
  Op* length = non_negative(e, as_index(e, count, "num"), "the number of samples must be non-negative");
  Op* gaps = b.max(b.add(length, endpoint ? -1 : 0), b.index(1));
  const auto step_of = [&](Op* first, Op* last) {
    return b.apply(Kind::Div, {b.sub(widen(b, last, dtype), widen(b, first, dtype)), widen(b, gaps, dtype)});
  };
  Values ends = {start, stop};
  Ops shape = broadcast(e, ends);
  shape.insert(shape.begin(), length);
  const Value points = e.generate(dtype, shape, [&](const Ops& index) {
    const Ops rest(index.begin() + 1, index.end());
    Op* first = widen(b, e.load(ends[0], rest), dtype);
    Op* last = widen(b, e.load(ends[1], rest), dtype);
    return b.select(b.eq(index[0], gaps), last, b.add(b.mul(widen(b, index[0], dtype), step_of(first, last)), first));
  });
  return {points, map_elements(e, ends, dtype, [&](const Ops& x) {
            Op* step = step_of(x[0], x[1]);
            return b.select(b.lt(b.index(endpoint ? 1 : 0), length), step, b.real(step->type, NAN));
          })};
}

Value eye(Emitter& e, const Ops& shape, const Value& diagonal, DType dtype) {
  ir::Builder& b = e.b;
  Op* offset = as_index(e, diagonal, "k");
  return e.generate(dtype, shape, [&](const Ops& i) { return widen(b, b.eq(b.sub(i[1], i[0]), offset), dtype); });
}

Op* pick(ir::Builder& b, Op* position, const Ops& entries) {
  Op* chosen = entries.back();
  for (size_t k = entries.size() - 1; k-- > 0;) {
    chosen = b.select(b.eq(position, b.index(static_cast<int64_t>(k))), entries[k], chosen);
  }
  return chosen;
}

Op* flat_position(ir::Builder& b, const Ops& index, const Ops& shape) {
  Op* position = b.index(0);
  for (size_t k = 0; k < shape.size(); ++k) position = b.add(b.mul(position, shape[k]), index[k]);
  return position;
}

Ops index_at(ir::Builder& b, Op* position, const Ops& shape) {
  Ops index(shape.size());
  for (size_t k = shape.size(); k-- > 0;) {
    index[k] = k == 0 ? position : b.mod(position, shape[k]);
    position = b.floor_div(position, shape[k]);
  }
  return index;
}

Value counting(Emitter& e, Op* count) {
  return e.generate(DType::I64, {count}, [&](const Ops& i) { return e.b.cast(i[0], DType::I64); });
}

Value stack(Emitter& e, const Values& parts, int axis, std::optional<DType> dtype) {
  if (parts.empty()) return empty(e, {e.b.index(0)}, dtype.value_or(DType::F64));
  if (parts.size() > kMostParts) {
    e.refuse("an array written out in a kernel has at most 256 entries on an axis; make it a global or an argument");
  }
  Values strong = parts;
  for (Value& part : strong) {
    if (part.weak && part.dtype == DType::Index) part.dtype = DType::I64;
    part.weak = false;
  }
  const DType type = dtype.value_or(result_type(strong));
  Ops shape = parts[0].shape();
  for (const Value& part : parts) {
    Message mismatch("all parts of an array must have the same shape, not ");
    mismatch << parts[0].shape() << " and " << part.shape();
    if (part.rank() != parts[0].rank())
      e.refuse("all parts of an array must have the same rank", ErrorKind::ValueError);
    for (int k = 0; k < part.rank(); ++k) shape[k] = same_extent(e, shape[k], part.axes[k].extent, mismatch);
    check_fits(e, part, type);
  }
  axis = normalise_axis(e, axis, parts[0].rank() + 1);
  shape.insert(shape.begin() + axis, e.b.index(static_cast<int64_t>(parts.size())));
  return e.generate(type, shape, [&](const Ops& index) {
    Ops rest = index;
    rest.erase(rest.begin() + axis);
    Ops entries;
    for (const Value& part : parts) entries.push_back(widen(e.b, narrow(e.b, e.load(part, rest), type), type));
    return pick(e.b, index[axis], entries);
  });
}

Value astype(Emitter& e, const Value& value, DType dtype) {
  check_fits(e, value, dtype);
  if (!value.is_array()) return numpy_scalar(widen(e.b, narrow(e.b, value.scalar, dtype), dtype), dtype);
  const Value result = full(e, value.shape(), value, dtype);
  result.storage->spacing = spacing_of({value});
  return result;
}

Value as_array(Emitter& e, const Value& value) {
  return value.is_array() ? value : full(e, {}, value, result_type({value}));
}

Value snapshot(Emitter& e, const Value& value, const Value& target) {
  if (!value.is_array() || (value.storage->array->is(Kind::Tensor) && value.storage != target.storage)) return value;
  if (value.rank() == 0) return only_element(e, value);
  return e.generate(value.dtype, value.shape(), [&](const Ops& index) { return e.load(value, index); });
}

void fill(Emitter& e, const Value& target, const Value& value) {
  e.each(target.shape(), ir::Mode::Array, [&](const Ops& index) { e.store(target, index, e.load(value, index)); });
}

}  // namespace tilery::frontend
