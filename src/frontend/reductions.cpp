#include "frontend/reductions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "frontend/arrays.h"
#include "frontend/complex.h"
#include "frontend/dtypes.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// An array's axes, split into those that a reduction keeps and those that it combines.
class Split {
 public:
  Split(const Emitter& e, const Value& value, const Over& over)
      : reduces_(value.rank(), !over.axes), keepdims_(over.keepdims) {
    for (const int given : over.axes.value_or(std::vector<int>{})) {
      const int axis = normalise_axis(e, given, value.rank());
      if (reduces_[axis]) e.refuse("duplicate value in 'axis'", ErrorKind::ValueError);
      reduces_[axis] = true;
    }
    const std::vector<int64_t> spacing = spacing_of({value});
    for (int k = 0; k < value.rank(); ++k) {
      (reduces_[k] ? reduced : kept).push_back(value.axes[k].extent);
      if (!reduces_[k]) spacing_.push_back(spacing[k]);
    }
  }

  using Term = std::function<Op*(const Ops& index, const Ops& outer, const Ops& inner)>;

  // Combines terms of type `working`, and gives the results as `dtype`, without the reduced axes.
  Value combine(Emitter& e, Kind combiner, DType working, DType dtype, const Term& term) const {
    const auto element = [&](const Ops& outer) {
      const auto at = [&](const Ops& inner) { return term(join(outer, inner), outer, inner); };
      Op* result =
          reduced.empty() ? at({}) : e.over(Kind::Reduce, ir::value_type(working), reduced, {.combiner = combiner}, at);
      return widen(e.b, result, dtype);
    };
    if (kept.empty()) return numpy_scalar(element({}), dtype);
    const Value result = e.generate(dtype, kept, element);
    result.storage->spacing = spacing_;
    return result;
  }

  Value restore_axes(Emitter& e, Value result) const {
    for (size_t k = 0; keepdims_ && k < reduces_.size(); ++k) {
      if (reduces_[k]) result = expand_dims(e, result, static_cast<int>(k));
    }
    return result;
  }

  Ops kept, reduced;

 private:
  Ops join(const Ops& outer, const Ops& inner) const {
    Ops index;
    auto next_outer = outer.begin();
    auto next_inner = inner.begin();
    for (const bool reduces : reduces_) index.push_back(reduces ? *next_inner++ : *next_outer++);
    return index;
  }

  std::vector<bool> reduces_;
  std::vector<int64_t> spacing_;
  bool keepdims_;
};

DType sum_type(DType dtype) { return is_float(dtype) ? dtype : is_unsigned(dtype) ? DType::U64 : DType::I64; }

// The sum divided by the number of terms less `ddof`.
Value average(Emitter& e, const Value& value, const Over& over, DType dtype, const Value& ddof) {
  ir::Builder& b = e.b;
  const Split split(e, value, over);
  Op* count = b.sub(b.cast(b.product(split.reduced), DType::F64), b.cast(only_element(e, ddof).scalar, DType::F64));
  const Value sum = reduce(e, "sum", value, {over.axes}, dtype);
  const Value quotient = ufunc(e, "divide", {sum, python_number(b.max(count, b.real(count->type, 0)))});
  return split.restore_axes(e, is_float(dtype) ? quotient : astype(e, quotient, dtype));
}

DType mean_type(const Value& value, std::optional<DType> dtype) {
  return dtype.value_or(is_float(value.dtype) ? value.dtype : DType::F64);
}

// The sum over k of left(k) * right(k).
Op* contract(Emitter& e, DType dtype, Op* extent, const std::function<Ops(Op*)>& factors) {
  ir::Builder& b = e.b;
  const ir::Type type = ir::value_type(compute_type(dtype));
  const auto converted = [&](Op* k) {
    Ops pair = factors(k);
    for (Op*& factor : pair) factor = narrow(b, factor, dtype);
    return pair;
  };
  if (dtype == DType::Bool) {
    return e.over(Kind::Reduce, type, {extent}, {.combiner = Kind::Or},
                  [&](const Ops& k) { return b.apply(Kind::And, converted(k[0])); });
  }
  b.yield(converted(b.begin(Kind::Contract, type, {extent})->body().args[0]));
  return b.end();
}

}  // namespace

Value reduce(Emitter& e, std::string_view name, const Value& value, const Over& over, std::optional<DType> dtype) {
  ir::Builder& b = e.b;
  const Split split(e, value, over);
  const bool is_extreme = name == "min" || name == "max";
  const bool is_logical = name == "any" || name == "all";
  const DType own = result_type({value});
  const DType type = is_logical ? DType::Bool : dtype.value_or(is_extreme ? own : sum_type(own));
  Kind combiner = name == "sum" ? Kind::Add : name == "prod" ? Kind::Mul : name == "min" ? Kind::Min : Kind::Max;
  if (type == DType::Bool) combiner = name == "sum" || name == "max" || name == "any" ? Kind::Or : Kind::And;
  if (is_extreme) {
    Op* has_elements = b.boolean(true);
    for (Op* extent : split.reduced) has_elements = b.both(has_elements, b.lt(b.index(0), extent));
    if (!e.known(has_elements)) {
      e.check(has_elements, ErrorKind::ValueError,
              Message("an array of shape ") << value.shape() << " has no " << name << " along an empty axis");
    }
  }
  return combine(e, combiner, value, over, type);
}

Value combine(Emitter& e, Kind combiner, const Value& value, const Over& over, DType dtype) {
  const Split split(e, value, over);
  const auto term = [&](const Ops& index, const Ops&, const Ops&) { return widen(e.b, e.load(value, index), dtype); };
  return split.restore_axes(e, split.combine(e, combiner, compute_type(dtype), dtype, term));
}

Value mean(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype) {
  return average(e, value, over, mean_type(value, dtype), python_number(e.b.index(0)));
}

Value variance(Emitter& e, const Value& value, const Over& over, std::optional<DType> dtype, const Value& ddof) {
  const Value deviation = ufunc(e, "subtract", {value, mean(e, value, {over.axes, over.axes.has_value()}, dtype)});
  return average(e, squared_size(e, deviation), over, dtype.value_or(part_type(mean_type(value, {}))), ddof);
}

Value find_extreme(Emitter& e, std::string_view name, const Value& value, const Over& over) {
  ir::Builder& b = e.b;
  const Split split(e, value, over);
  const Value extreme = reduce(e, name, value, {over.axes});
  Op* count = b.product(split.reduced);
  // Narrow positions share their lanes with float32.
  const DType working = e.known(b.le(count, b.index(INT32_MAX))) ? DType::I32 : DType::I64;
  const auto position = [&](const Ops& index, const Ops& outer, const Ops& inner) {
    Op* element = widen(b, e.load(value, index), extreme.dtype);
    // A NaN is the extreme wherever there is one.
    Op* matches = b.either(b.eq(element, e.load(extreme, outer)), b.ne(element, element));
    return b.select(matches, b.cast(flat_position(b, inner, split.reduced), working),
                    b.cast(b.add(count, -1), working));
  };
  return split.restore_axes(e, split.combine(e, Kind::Min, working, DType::I64, position));
}

Value norm(Emitter& e, const Value& value, std::optional<double> order, const Over& over) {
  const size_t axes = over.axes ? over.axes->size() : value.axes.size();
  if (order && axes != 1)
    e.refuse("of the matrix norms only Frobenius's is supported; leave out ord, or give one axis");
  if (over.axes && axes > 2) e.refuse("Improper number of dimensions to norm.", ErrorKind::ValueError);
  const Value real = is_float(value.dtype) ? value : astype(e, value, DType::F64);
  const double p = order.value_or(2);
  if (p == 2) return ufunc(e, "sqrt", {reduce(e, "sum", squared_size(e, real), over)});
  const auto number = [&](double x) { return python_number(e.b.real(ir::value_type(DType::F64), x)); };
  if (p == 0) return reduce(e, "sum", ufunc(e, "not_equal", {real, number(0)}), over, part_type(real.dtype));
  const Value size = ufunc(e, "absolute", {real});
  if (std::isinf(p)) return reduce(e, p > 0 ? "max" : "min", size, over);
  return ufunc(e, "power", {reduce(e, "sum", ufunc(e, "power", {size, number(p)}), over), number(1 / p)});
}

Value matmul(Emitter& e, const Value& left, const Value& right) {
  if (left.rank() == 0 || right.rank() == 0)
    e.refuse("@ needs arrays with at least one axis; use * for a number", ErrorKind::ValueError);
  const int left_core = std::min(left.rank(), 2);
  const int right_core = std::min(right.rank(), 2);
  Message mismatch("matmul: shapes ");
  mismatch << left.shape() << " and " << right.shape()
           << " do not match in the contracted axis; transpose one with .T, or multiply elements with *";
  Op* depth = same_extent(e, left.axes.back().extent, right.axes[right.rank() - right_core].extent, mismatch);

  Values operands = {left, right};
  Ops shape = broadcast_leading(e, operands[0], left_core, operands[1], right_core);
  const auto batch = static_cast<ptrdiff_t>(shape.size());
  if (left_core == 2) shape.push_back(left.axes[left.rank() - 2].extent);
  if (right_core == 2) shape.push_back(right.axes.back().extent);

  const DType dtype = result_type({left, right});
  const auto element = [&](const Ops& index) {
    return contract(e, dtype, depth, [&](Op* k) {
      Ops row(index.begin(), index.begin() + (batch + left_core - 1));
      Ops column(index.begin(), index.begin() + batch);
      row.push_back(k);
      column.push_back(k);
      if (right_core == 2) column.push_back(index.back());
      return Ops{e.load(operands[0], row), e.load(operands[1], column)};
    });
  };
  return shape.empty() ? numpy_scalar(element({}), dtype) : e.generate(dtype, shape, element);
}

Value dot(Emitter& e, const Value& left, const Value& right) {
  if (left.rank() == 0 || right.rank() == 0) return ufunc(e, "multiply", {as_array(e, left), as_array(e, right)});
  if (left.rank() == 1 || right.rank() <= 2) return matmul(e, left, right);
  // Every row of the left meets every matrix of the right.
  Value rows = left;
  for (int k = 1; k < right.rank(); ++k) rows = expand_dims(e, rows, -2);
  const Value product = matmul(e, rows, right);
  return take(e, product, product.rank() - 2, e.b.index(0));
}

}  // namespace tilery::frontend
