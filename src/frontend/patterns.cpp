#include "frontend/patterns.h"

#include <numbers>

#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/dtypes.h"
#include "frontend/formula.h"
#include "frontend/joining.h"
#include "frontend/python_numbers.h"
#include "frontend/reductions.h"
#include "frontend/reshaping.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

Formula as_positions(Emitter& e, const Value& value) {
  if (is_float(value.dtype)) e.refuse("indices must be integers; convert them with astype", ErrorKind::TypeError);
  return {e, astype(e, value, DType::I64)};
}

void require_within(Emitter& e, const Formula& positions, Op* extent) {
  const Formula valid = (!(positions < 0)) & (positions < python_number(extent));
  e.check(reduce(e, "all", valid, {}).scalar, ErrorKind::ValueError,
          Message("an index is out of bounds for size ") << extent);
}

}  // namespace

Value tri(Emitter& e, const Ops& shape, const Value& diagonal, DType dtype) {
  ir::Builder& b = e.b;
  Op* offset = as_index(e, diagonal, "k");
  return e.generate(dtype, shape, [&](const Ops& i) { return widen(b, b.le(b.sub(i[1], i[0]), offset), dtype); });
}

Value triangle(Emitter& e, const Value& value, const Value& diagonal, bool upper) {
  ir::Builder& b = e.b;
  if (value.rank() == 0) e.refuse("a triangle needs an array, not a number", ErrorKind::TypeError);
  const Value matrices = value.rank() > 1 ? value : broadcast_to(e, value, Ops(2, value.axes[0].extent));
  Op* offset = as_index(e, diagonal, "k");
  return e.generate(value.dtype, matrices.shape(), [&](const Ops& index) {
    Op* element = e.load(matrices, index);
    Op* own = b.sub(index.back(), index[index.size() - 2]);
    return b.select(upper ? b.le(offset, own) : b.le(own, offset), element, b.integer(element->type, 0));
  });
}

Value diag_at(Emitter& e, const Value& value, const Value& diagonal) {
  ir::Builder& b = e.b;
  if (value.rank() == 2) return diagonal_view(e, value, diagonal, 0, 1);
  if (value.rank() != 1) e.refuse("np.diag needs one or two axes", ErrorKind::ValueError);
  Op* length = value.axes[0].extent;
  Op* offset = as_index(e, diagonal, "k");
  Op* distance = b.max(offset, checked(e, Kind::Sub, b.index(0), offset));
  const Ops shape(2, checked(e, Kind::Add, length, distance));
  if (shape[0] != length && !e.known(b.lt(b.index(0), length))) {
    // There may be no element to read in place of the zeros.
    const Value result = full(e, shape, python_whole(e, 0), value.dtype);
    set_item(e, writable_diagonal(e, result, diagonal, 0, 1), {Ellipsis{}}, value);
    return result;
  }
  return e.generate(value.dtype, shape, [&](const Ops& index) {
    Op* row = b.add(index[0], b.min(offset, b.index(0)));
    Op* element = e.load(value, {b.min(b.max(row, b.index(0)), b.add(length, -1))});
    return b.select(b.eq(b.sub(index[1], index[0]), offset), element, b.integer(element->type, 0));
  });
}

void fill_diagonal(Emitter& e, const Value& array, const Value& value) {
  const Value zero = python_whole(e, 0);
  Value line = writable_diagonal(e, array, zero, 0, 1);
  for (int k = 1; k < array.rank() && array.rank() > 2; ++k)
    same_extent(e, array.axes[0].extent, array.axes[k].extent, Message("all dimensions must be of equal length"));
  while (line.rank() > 1) line = writable_diagonal(e, line, zero, 0, 1);
  if (value.rank() == 0) return set_item(e, line, {Ellipsis{}}, value);
  // NumPy goes round a vector that is too short, and does nothing with an empty one.
  Op* count = element_count(e, value.shape());
  line.axes[0].extent = e.choose(e.b.eq(count, e.b.index(0)), count, line.axes[0].extent);
  set_item(e, line, {Ellipsis{}}, cycled(e, value, line.shape()));
}

Values mesh(Emitter& e, const Values& vectors, bool cartesian, bool sparse, bool copied) {
  const int rank = static_cast<int>(vectors.size());
  Values grids;
  for (int k = 0; k < rank; ++k)
    grids.push_back(
        along(e, reshape(e, vectors[k], {python_whole(e, -1)}), cartesian && rank > 1 && k < 2 ? 1 - k : k, rank));
  if (!sparse) broadcast(e, grids);
  for (Value& grid : grids) {
    if (copied) grid = full(e, grid.shape(), grid, grid.dtype);
    grid.read_only |= !copied && !sparse;
  }
  return grids;
}

Values unravel_index(Emitter& e, const Value& positions, const Ops& shape) {
  Formula rest = as_positions(e, positions);
  require_within(e, rest, element_count(e, shape));
  Values indices(shape.size());
  for (size_t k = shape.size(); k-- > 0;) {
    indices[k] = k == 0 ? rest : rest.apply("remainder", python_number(shape[k]));
    rest = rest.apply("floor_divide", python_number(shape[k]));
  }
  return indices;
}

Value ravel_multi_index(Emitter& e, const Values& indices, const Ops& shape, std::string_view mode) {
  if (indices.size() != shape.size()) e.refuse("give one index for each dimension", ErrorKind::ValueError);
  element_count(e, shape);
  Formula position(e, e.b.index(0));
  for (size_t k = 0; k < shape.size(); ++k) {
    const Formula extent(e, shape[k]);
    Formula index = as_positions(e, indices[k]);
    if (mode == "wrap") {
      index = index.apply("remainder", extent);
    } else if (mode == "clip") {
      index = index.apply("minimum", extent - 1).apply("maximum", 0);
    } else if (mode != "raise") {
      e.refuse("`mode` must be 'raise', 'wrap' or 'clip'", ErrorKind::ValueError);
    }
    if (mode == "raise" || !e.known(e.b.lt(e.b.index(0), shape[k]))) require_within(e, index, shape[k]);
    position = position * extent + index;
  }
  return position;
}

Value geomspace(Emitter& e, const Value& start, const Value& stop, const Value& count, bool endpoint) {
  if (start.rank() > 0 || stop.rank() > 0 || is_complex(result_type({start, stop})))
    e.refuse("in a kernel np.geomspace runs between two real numbers; use np.logspace");
  const Formula first(e, astype(e, only_element(e, start), DType::F64));
  const Formula last(e, astype(e, only_element(e, stop), DType::F64));
  e.check((!(first.equals(0) | last.equals(0))).scalar, ErrorKind::ValueError,
          Message("a geometric sequence cannot include zero"));
  const Formula sign = first.apply("sign");
  const Value exponents = linspace(e, (first / sign).apply("log10"), (last / sign).apply("log10"), count, endpoint);
  Formula points = Formula(e, python_real(e, 10)).apply("power", exponents) * sign;
  // The ends are exact.
  const Formula length(e, exponents.axes[0].extent);
  const Formula position(e, counting(e, length.scalar));
  if (endpoint) points = position.equals(length - 1).choose(last, points);
  return position.equals(0).choose(first, points);
}

Value vander(Emitter& e, const Value& points, const std::optional<Value>& columns, bool increasing) {
  if (points.rank() != 1) e.refuse("x must be a one-dimensional array or sequence", ErrorKind::ValueError);
  const DType dtype = promote(points.dtype, DType::I64);
  const Value powers = astype(e, counting(e, columns ? as_shape(e, {*columns})[0] : points.axes[0].extent), dtype);
  return Formula(e, expand_dims(e, points, 1)).apply("power", increasing ? powers : flip(e, powers, 0));
}

Value window(Emitter& e, std::string_view name, const Value& length) {
  const Formula count(e, e.b.max(as_index(e, length, "a window's length"), e.b.index(0)));
  // From -1 to 1; a single point is in the middle.
  const Formula x = (Formula(e, counting(e, count.scalar)) * 2 + 1 - count) / (count - 1).apply("maximum", 1);
  const auto wave = [&](double periods) { return (x * (periods * std::numbers::pi)).apply("cos"); };
  if (name == "bartlett") return -x.apply("absolute") + 1;
  if (name == "blackman") return wave(1) * 0.5 + 0.42 + wave(2) * 0.08;
  return name == "hanning" ? wave(1) * 0.5 + 0.5 : wave(1) * 0.46 + 0.54;
}

}  // namespace tilery::frontend
