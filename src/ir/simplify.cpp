// Rules that the builder applies to each pure operation. None changes a floating-point result.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/builder.h"
#include "ir/fold.h"

namespace tilery::ir {
namespace {

bool is_scalar_index(const Op* op) { return op->type == value_type(DType::Index); }

bool is_real(const Op* op, double value) {
  return op->is(Kind::Const) && op->attrs.bits == Constant::of_real(DType::F64, value).bits;
}

Op* fold_constants(Builder& b, Kind kind, Type type, const Ops& operands) {
  std::vector<Constant> values;
  for (const Op* operand : operands) {
    if (!operand->is(Kind::Const)) return nullptr;
    values.push_back({operand->dtype(), operand->attrs.bits});
  }
  const std::optional<Constant> result = fold(kind, type.dtype, values);
  return result ? b.constant(*result, type.lanes) : nullptr;
}

// The range of y - x, if that cannot overflow.
Range gap(Op* x, Op* y) {
  if (!exact_range(Kind::Sub, y->range, x->range)) return {};
  const Range by_terms = range_of(linear_form(y).add(linear_form(x), -1));
  const Range whole = *exact_range(Kind::Sub, y->range, x->range);
  return {std::max(by_terms.low, whole.low), std::min(by_terms.high, whole.high)};
}

Op* compare_indices(Builder& b, Kind kind, Op* x, Op* y) {
  Range difference = gap(x, y);
  if (x->range.high <= y->range.low) difference.low = std::max<int64_t>(difference.low, x->range.high < y->range.low);
  if (y->range.high <= x->range.low)
    difference.high = std::min<int64_t>(difference.high, y->range.high < x->range.low ? -1 : 0);
  if (kind == Kind::Lt || kind == Kind::Le) {
    const int64_t least = kind == Kind::Lt ? 1 : 0;
    return difference.low >= least ? b.boolean(true) : difference.high < least ? b.boolean(false) : nullptr;
  }
  if (difference.low > 0 || difference.high < 0) return b.boolean(kind == Kind::Ne);
  return difference.low == difference.high ? b.boolean(kind == Kind::Eq) : nullptr;
}

// Splits x into divisor * quotient + rest, taking out the terms that the divisor divides.
Op* divide_index(Builder& b, Kind kind, Op* x, Op* divisor) {
  const bool wants_quotient = kind == Kind::FloorDiv;
  if (x->range.low >= 0 && gap(x, divisor).low > 0) return wants_quotient ? b.index(0) : x;
  const int64_t by = constant_of(divisor).value_or(0);
  if (by <= 0) return nullptr;
  if (!wants_quotient && x->range.multiple % by == 0) return b.index(0);
  const Linear sum = linear_form(x);
  Linear quotient;
  Linear rest{.constant = sum.constant};
  for (const auto& [atom, factor] : sum.terms) {
    if (factor % by == 0) {
      quotient.add({{{atom, factor / by}}});
    } else {
      rest.add({{{atom, factor}}});
    }
  }
  // The unrolled steps of a device's thread then share their remainder.
  if (!x->invariant() && sum.constant % by == 0) quotient.constant = std::exchange(rest.constant, 0) / by;
  if (quotient == Linear{} || range_of(sum) == Range{} || range_of(rest) == Range{}) return nullptr;
  Op* remainder = b.build(rest);
  return wants_quotient ? b.add(b.build(quotient), b.floor_div(remainder, divisor)) : b.mod(remainder, divisor);
}

Op* multiply_indices(Builder& b, Op* x, Op* y) {
  if (y->is(Kind::Const)) return b.build(Linear{}.add(linear_form(x), y->attrs.bits));
  for (const auto& [scaled, other] : {std::pair(x, y), std::pair(y, x)}) {
    if (scaled->is(Kind::Mul) && scaled->operands[1]->is(Kind::Const)) {
      return b.mul(b.mul(scaled->operands[0], other), scaled->operands[1]);
    }
  }
  return nullptr;
}

Op* simplify_index(Builder& b, Kind kind, Op* x, Op* y) {
  switch (kind) {
    case Kind::Add: return b.build(linear_form(x).add(linear_form(y)));
    case Kind::Sub: return b.build(linear_form(x).add(linear_form(y), -1));
    case Kind::Neg: return b.mul(x, -1);
    case Kind::Mul: return multiply_indices(b, x, y);
    case Kind::Abs: return x->range.low >= 0 ? x : nullptr;
    case Kind::FloorDiv:
    case Kind::Mod: return divide_index(b, kind, x, y);
    case Kind::Min:
    case Kind::Max:
      if (const Op* ordered = compare_indices(b, Kind::Le, x, y))
        return is_constant(ordered, kind == Kind::Min) ? x : y;
      if (const Op* ordered = compare_indices(b, Kind::Le, y, x))
        return is_constant(ordered, kind == Kind::Min) ? y : x;
      return nullptr;
    case Kind::Eq:
    case Kind::Ne:
    case Kind::Lt:
    case Kind::Le: return compare_indices(b, kind, x, y);
    default: return nullptr;
  }
}

// Constants are on the right of operations that commute.
Op* simplify_integer(Builder& b, Kind kind, Type type, Op* x, Op* y) {
  const bool zero = is_constant(y, 0);
  const bool ones = is_constant(y, Constant::of_integer(x->dtype(), -1).bits);
  switch (kind) {
    case Kind::Add:
    case Kind::Sub:
    case Kind::Shl:
    case Kind::Shr: return zero ? x : nullptr;
    case Kind::Mul: return zero ? y : is_constant(y, 1) ? x : nullptr;
    case Kind::FloorDiv: return is_constant(y, 1) ? x : nullptr;
    case Kind::And: return zero ? y : ones || x == y ? x : nullptr;
    case Kind::Or: return ones ? y : zero || x == y ? x : nullptr;
    case Kind::Xor: return zero ? x : nullptr;
    case Kind::Not: return x->is(Kind::Not) ? x->operands[0] : nullptr;
    case Kind::Min:
    case Kind::Max: return x == y ? x : nullptr;
    case Kind::Eq:
    case Kind::Le: return x == y ? b.integer(type, 1) : nullptr;
    case Kind::Ne:
    case Kind::Lt: return x == y ? b.integer(type, 0) : nullptr;
    default: return nullptr;
  }
}

// Arithmetic on np.arange's elements stays on indices while it cannot wrap, where ranges and loops are understood.
Op* keep_as_index(Builder& b, Kind kind, Type type, const Ops& operands) {
  Ops indices;
  for (Op* operand : operands) {
    const bool converted = operand->is(Kind::Cast) && is_scalar_index(operand->operands[0]);
    if (!converted && !operand->is(Kind::Const)) return nullptr;
    indices.push_back(converted ? operand->operands[0] : b.index(operand->attrs.bits));
  }
  const Range& x = indices.front()->range;
  const bool exact = kind == Kind::Add || kind == Kind::Sub || kind == Kind::Mul
                         ? exact_range(kind, x, indices.back()->range).has_value()
                         : (info(kind).traits & kGivesBool) != 0 || (kind == Kind::Abs && x.low > Range{}.low);
  return exact ? b.cast(b.apply(kind, indices), type.dtype) : nullptr;
}

Op* simplify_real(Builder& b, Kind kind, Type type, Op* x, Op* y) {
  switch (kind) {
    case Kind::Add: return is_real(y, -0.0) ? x : nullptr;
    case Kind::Sub: return is_real(y, 0.0) ? x : nullptr;
    case Kind::Mul: return is_real(y, 1) ? x : nullptr;
    case Kind::Min: return is_real(y, INFINITY) ? x : nullptr;
    case Kind::Max: return is_real(y, -INFINITY) ? x : nullptr;
    case Kind::Neg: return x->is(Kind::Neg) ? x->operands[0] : nullptr;
    case Kind::Div: {
      // The reciprocal of a power of two is exact.
      int exponent = 0;
      const double divisor = y->is(Kind::Const) ? Constant{type.dtype, y->attrs.bits}.real() : 0;
      const bool exact = std::abs(std::frexp(divisor, &exponent)) == 0.5 && std::abs(exponent) < 100;
      return exact ? b.mul(x, b.real(type, 1 / divisor)) : nullptr;
    }
    default: return nullptr;
  }
}

Op* simplify_select(Builder& b, Op* condition, Op* x, Op* y) {
  if (condition->is(Kind::Const)) return is_constant(condition, 1) ? x : y;
  if (x == y) return x;
  if (condition->is(Kind::Not)) return b.select(condition->operands[0], y, x);
  if (x->dtype() == DType::Bool && (is_constant(y, 0) || y == condition)) return b.both(condition, x);
  if (x->dtype() == DType::Bool && is_constant(x, 1)) return b.either(condition, y);
  return nullptr;
}

// A test of a choice between constants, such as np.tril(np.ones(shape)) == 0, is a test of its condition.
Op* test_choice(Builder& b, Kind kind, Type type, const Ops& operands) {
  const auto is_const = [](const Op* op) { return op->is(Kind::Const); };
  const auto choice = std::ranges::find_if_not(operands, is_const);
  if (type.dtype != DType::Bool || choice == operands.end() || !std::all_of(choice + 1, operands.end(), is_const))
    return nullptr;
  const Ops& parts = (*choice)->operands;
  if (!(*choice)->is(Kind::Select) || !is_const(parts[1]) || !is_const(parts[2])) return nullptr;
  const auto with = [&](Op* value) {
    Ops constants = operands;
    constants[choice - operands.begin()] = value;
    return fold_constants(b, kind, type, constants);
  };
  Op* if_true = with(parts[1]);
  Op* if_false = with(parts[2]);
  if (!if_true || !if_false) return nullptr;
  return if_true == if_false ? if_true : is_constant(if_true, 1) ? parts[0] : b.invert(parts[0]);
}

// Whether every value of one type is also one of another.
bool holds_all(DType wide, DType narrow) {
  if (narrow == DType::Bool) return true;
  if (is_float(narrow)) return is_float(wide) && bytes_of(wide) > bytes_of(narrow);
  if (!is_integer(wide) || (is_signed(narrow) && is_unsigned(wide))) return false;
  return is_signed(wide) == is_signed(narrow) ? bytes_of(wide) >= bytes_of(narrow) : bytes_of(wide) > bytes_of(narrow);
}

Op* simplify_cast(Builder& b, Kind kind, Type type, Op* x) {
  if (x->type == type) return x;
  if (!x->is(kind)) return nullptr;
  Op* origin = x->operands[0];
  if (kind == Kind::Bitcast) return b.bitcast(origin, type.dtype);
  if (!holds_all(x->dtype(), origin->dtype())) return nullptr;
  if (origin->type == type) return origin;
  // Back ends convert 16-bit floats only to and from float32.
  return is_half(origin->dtype()) || is_half(type.dtype) ? nullptr : b.cast(origin, type.dtype);
}

Op* simplify_shuffle(Type type, const Ops& operands, const std::vector<int>& lanes) {
  const int width = operands[0]->type.lanes;
  if (type.lanes != width || lanes[0] % width != 0) return nullptr;
  for (int lane = 0; lane < width; ++lane) {
    if (lanes[lane] != lanes[0] + lane) return nullptr;
  }
  return operands[lanes[0] / width];
}

}  // namespace

Op* simplify(Builder& b, Kind kind, Type type, const Ops& operands, const Attributes& attrs) {
  if (operands.empty()) return nullptr;
  Op* x = operands.front();
  Op* y = operands.back();
  switch (kind) {
    case Kind::Assume: {
      const Range& told = attrs.range;
      const bool known = x->range.low >= told.low && x->range.high <= told.high && x->range.multiple >= told.multiple;
      return (known && attrs.text.empty()) || x->is(Kind::Const) ? x : nullptr;
    }
    case Kind::Splat: return x->is(Kind::Const) ? b.constant({x->dtype(), x->attrs.bits}, type.lanes) : nullptr;
    case Kind::Any:
    case Kind::Lane:
      return x->is(Kind::Splat)   ? x->operands[0]
             : x->is(Kind::Const) ? b.constant({x->dtype(), x->attrs.bits})
                                  : nullptr;
    case Kind::Part: return x->is(Kind::Complex) ? x->operands[attrs.axis] : nullptr;
    case Kind::Shuffle: return simplify_shuffle(type, operands, attrs.lanes);
    case Kind::Select: return simplify_select(b, x, operands[1], y);
    default: break;
  }
  if ((info(kind).traits & kLanewise) == 0) return nullptr;
  if (Op* folded = fold_constants(b, kind, type, operands)) return folded;
  if (Op* condition = test_choice(b, kind, type, operands)) return condition;
  if (kind == Kind::Cast || kind == Kind::Bitcast) return simplify_cast(b, kind, type, x);
  if (is_float(x->dtype())) return simplify_real(b, kind, type, x, y);
  if (Op* simpler = simplify_integer(b, kind, type, x, y)) return simpler;
  if (x->type == value_type(DType::I64)) return keep_as_index(b, kind, type, operands);
  return is_scalar_index(x) ? simplify_index(b, kind, x, y) : nullptr;
}

}  // namespace tilery::ir
