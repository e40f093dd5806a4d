#include "frontend/python_numbers.h"

#include <algorithm>
#include <cmath>

#include "frontend/complex.h"
#include "frontend/dtypes.h"
#include "frontend/ufuncs.h"
#include "ir/fold.h"

namespace tilery::frontend {
namespace {

bool among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

Message overflow() {
  return Message("a Python int in a kernel has 64 bits, and this one left them; use a float, or np.int64 to wrap");
}

// An int that wrapped is a multiple of 2^64 from the true one, which float64 knows far better than that.
Op* is_unwrapped(ir::Builder& b, Op* exact, Op* rough) {
  return b.lt(b.apply(Kind::Abs, {b.sub(rough, b.cast(exact, DType::F64))}), b.real(rough->type, 0x1p62));
}

// What NumPy's function gives, as a Python number.
Value by_numpy(Emitter& e, std::string_view name, const Values& operands) {
  Op* result = ufunc(e, name, operands).scalar;
  return python_number(is_integer(result->dtype()) ? e.b.cast(result, DType::Index) : result);
}

Op* test(Emitter& e, std::string_view name, Op* x) { return ufunc(e, name, {python_number(x)}).scalar; }

Value float_operator(Emitter& e, std::string_view name, const Values& operands) {
  ir::Builder& b = e.b;
  Values reals;
  for (const Value& operand : operands) reals.push_back(python_float(e, operand));
  Op* x = reals[0].scalar;
  Op* y = reals.back().scalar;
  Op* zero = b.real(x->type, 0);
  if (among(name, {"divide", "floor_divide", "remainder"})) {
    e.check(b.ne(y, zero), ErrorKind::ZeroDivisionError, Message("division by zero"));
  }
  const Value result = by_numpy(e, name, reals);
  if (name == "power") {
    Op* finite = b.both(test(e, "isfinite", x), test(e, "isfinite", y));
    const auto never = [&](Op* a, Op* c) { return b.invert(b.both(finite, b.both(a, c))); };
    e.check(never(b.eq(x, zero), b.lt(y, zero)), ErrorKind::ZeroDivisionError,
            Message("zero cannot be raised to a negative power"));
    e.check(never(b.lt(x, zero), b.ne(y, b.apply(Kind::Floor, {y}))), ErrorKind::ValueError,
            Message("a negative number to a fractional power would be complex; make the base complex"));
    // Only a power above 1 in size can overflow, which spares most guards a call of pow.
    e.check(never(b.lt(b.real(x->type, 0.5), b.apply(Kind::Abs, {y})), test(e, "isinf", result.scalar)),
            ErrorKind::OverflowError, Message("the result of ** is too large for a float"));
  }
  return result;
}

// Python compares an int with a float exactly, so where the int rounds to the float, they are compared as ints.
Value compare_exactly(Emitter& e, std::string_view name, const Values& operands) {
  ir::Builder& b = e.b;
  Value rounded = by_numpy(e, name, operands);
  const size_t at = is_float(operands[0].dtype) ? 0 : 1;
  Op* real = operands[at].scalar;
  Op* integer = operands[1 - at].scalar;
  constexpr int64_t kExact = int64_t{1} << 53;
  if (!is_float(real->dtype()) || integer->dtype() != DType::Index) return rounded;
  if (-kExact <= integer->range.low && integer->range.high <= kExact) return rounded;
  Values integers = operands;
  integers[at] = numpy_scalar(b.cast(b.apply(Kind::Abs, {real}), DType::U64), DType::U64);
  Op* size = b.cast(b.apply(Kind::Abs, {b.cast(integer, DType::I64)}), DType::U64);
  integers[1 - at] = numpy_scalar(size, DType::U64);
  Op* by_size = b.select(b.lt(integer, b.index(0)), by_numpy(e, name, {integers[1], integers[0]}).scalar,
                         by_numpy(e, name, integers).scalar);
  return python_number(b.select(b.eq(b.cast(integer, DType::F64), real), by_size, rounded.scalar));
}

Op* shift_left(Emitter& e, const Values& operands) {
  ir::Builder& b = e.b;
  Op* x = operands[0].scalar;
  Op* count = operands[1].scalar;
  if (const auto bits = ir::constant_of(count); bits && *bits >= 0 && *bits < 63)
    return checked(e, Kind::Mul, x, b.index(int64_t{1} << *bits));
  const Value shifted = by_numpy(e, "left_shift", operands);
  e.check(b.eq(by_numpy(e, "right_shift", {shifted, operands[1]}).scalar, x), ErrorKind::OverflowError, overflow());
  return shifted.scalar;
}

Value int_operator(Emitter& e, std::string_view name, Values operands) {
  ir::Builder& b = e.b;
  for (Value& operand : operands) operand = python_int(e, operand, "trunc");
  Op* x = operands[0].scalar;
  Op* y = operands.back().scalar;
  Op* zero = b.index(0);
  if (name == "add") return python_number(checked(e, Kind::Add, x, y));
  if (name == "subtract") return python_number(checked(e, Kind::Sub, x, y));
  if (name == "multiply") return python_number(checked(e, Kind::Mul, x, y));
  if (name == "negative") return python_number(checked(e, Kind::Sub, zero, x));
  if (name == "positive") return operands[0];
  if (name == "absolute") return python_number(b.max(x, checked(e, Kind::Sub, zero, x)));
  if (name == "python_min") return python_number(b.min(x, y));
  if (name == "python_max") return python_number(b.max(x, y));
  if (name == "floor_divide" || name == "remainder") {
    e.check(b.ne(y, zero), ErrorKind::ZeroDivisionError, Message("integer division or modulo by zero"));
    if (name == "remainder") return python_number(b.mod(x, y));
    e.check(b.either(b.ne(x, b.index(INT64_MIN)), b.ne(y, b.index(-1))), ErrorKind::OverflowError, overflow());
    return python_number(b.floor_div(x, y));
  }
  if (name == "power") {
    if (e.known(b.lt(y, zero))) return float_operator(e, name, operands);
    e.check(b.le(zero, y), ErrorKind::ValueError,
            Message("an int to a negative power would be a float; make the base a float"));
    return python_number(
        integer_power(b, x, y, [&](Op* p, Op* q, Op* needed) { return checked(e, Kind::Mul, p, q, needed); }));
  }
  if (name == "left_shift" || name == "right_shift") {
    e.check(b.le(zero, y), ErrorKind::ValueError, Message("negative shift count"));
    if (name == "left_shift") return python_number(shift_left(e, operands));
    if (const auto bits = ir::constant_of(y); bits && *bits >= 0 && *bits < 63)
      return python_number(b.floor_div(x, int64_t{1} << *bits));
  }
  return by_numpy(e, name, operands);
}

}  // namespace

void check_unwrapped(Emitter& e, Op* exact, Op* rough) {
  e.check(is_unwrapped(e.b, exact, rough), ErrorKind::OverflowError, overflow());
}

Op* check_room(Emitter& e, Op* number, Op* least_step, Op* greatest_step) {
  ir::Builder& b = e.b;
  Op* lowest = b.sub(b.index(INT64_MIN), b.min(least_step, b.index(0)));
  Op* highest = b.sub(b.index(INT64_MAX), b.max(greatest_step, b.index(0)));
  return b.make(Kind::Check, {}, {b.both(b.le(lowest, number), b.le(number, highest))},
                {.error = ErrorKind::OverflowError, .text = overflow().text});
}

Op* checked(Emitter& e, Kind kind, Op* x, Op* y, Op* needed) {
  ir::Builder& b = e.b;
  if (ir::exact_range(kind, x->range, y->range)) return b.apply(kind, {x, y});
  Op* p = b.cast(x, DType::I64);
  Op* q = b.cast(y, DType::I64);
  Op* wrapped = b.apply(kind, {p, q});
  const auto differ = [&](Op* a, Op* c) { return b.apply(Kind::Xor, {a, c}); };
  Op* fits = nullptr;
  if (kind == Kind::Mul) {
    fits = is_unwrapped(b, wrapped, b.mul(b.cast(p, DType::F64), b.cast(q, DType::F64)));
  } else {
    fits = b.le(b.integer(p->type, 0), b.both(differ(p, wrapped), differ(q, kind == Kind::Add ? wrapped : p)));
  }
  if (needed) {
    e.check(b.either(b.invert(needed), fits), ErrorKind::OverflowError, overflow());
    return b.cast(wrapped, DType::Index);
  }
  // The check says what it tests, and the result stays an index, so that prove_bounds sees through both.
  const std::string sum = kind == Kind::Add ? "{} + {}" : kind == Kind::Sub ? "{} - {}" : "{} * {}";
  b.make(Kind::Check, {}, {fits, x, y},
         {.combiner = kind, .error = ErrorKind::OverflowError, .text = sum + " overflows: " + overflow().text});
  return b.apply(kind, {x, y});
}

Value python_operator(Emitter& e, std::string_view name, const Values& operands) {
  const DType common = result_type(operands);
  if (is_complex(common)) return python_complex_operator(e, name, operands);
  const bool compares = among(name, {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"});
  const bool keeps_bool = among(name, {"bitwise_and", "bitwise_or", "bitwise_xor", "python_min", "python_max"});
  if (compares) return compare_exactly(e, name, operands);
  if (name == "logical_not" || (keeps_bool && common == DType::Bool)) return by_numpy(e, name, operands);
  return is_float(common) || name == "divide" ? float_operator(e, name, operands) : int_operator(e, name, operands);
}

Value math_function(Emitter& e, std::string_view name, const Values& operands) {
  ir::Builder& b = e.b;
  Values reals;
  Op* numbers = b.boolean(true);
  Op* finite = b.boolean(true);
  for (const Value& operand : operands) {
    reals.push_back(python_float(e, operand));
    numbers = b.both(numbers, b.invert(test(e, "isnan", reals.back().scalar)));
    finite = b.both(finite, test(e, "isfinite", reals.back().scalar));
  }
  const Value result = by_numpy(e, name, reals);
  const auto refuse_when = [&](Op* a, Op* c, ErrorKind kind) {
    e.check(b.invert(b.both(a, c)), kind,
            Message(kind == ErrorKind::ValueError ? "math domain error" : "math range error"));
  };
  const bool has_pole = among(name, {"log", "log2", "log10", "log1p", "arctanh"});
  if (has_pole || among(name, {"sqrt", "sin", "cos", "tan", "arcsin", "arccos", "arccosh", "fmod", "power"})) {
    refuse_when(numbers, test(e, "isnan", result.scalar), ErrorKind::ValueError);
  }
  if (name == "power")
    refuse_when(b.both(finite, b.invert(truth(b, reals[0].scalar))), test(e, "isinf", result.scalar),
                ErrorKind::ValueError);
  if (has_pole || among(name, {"exp", "exp2", "expm1", "sinh", "cosh", "power"})) {
    refuse_when(finite, test(e, "isinf", result.scalar), has_pole ? ErrorKind::ValueError : ErrorKind::OverflowError);
  }
  return result;
}

Value python_bool(Emitter& e, const Value& value) { return python_number(truth(e.b, only_element(e, value).scalar)); }

Value python_float(Emitter& e, const Value& value) {
  return python_number(e.b.cast(only_element(e, value).scalar, DType::F64));
}

Value python_int(Emitter& e, const Value& value, std::string_view rounding) {
  ir::Builder& b = e.b;
  Value number = only_element(e, value);
  if (is_float(number.dtype)) {
    number = python_number(ufunc(e, rounding, {number}).scalar);
    check_fits(e, number, DType::Index);
  } else if (number.dtype == DType::U64) {
    e.check(b.le(number.scalar, b.integer(number.scalar->type, INT64_MAX)), ErrorKind::OverflowError, overflow());
  }
  return python_number(b.cast(number.scalar, DType::Index));
}

Value python_item(Emitter& e, const Value& value) {
  if (value.dtype == DType::Bool) return python_bool(e, value);
  if (is_complex(value.dtype)) return python_complex(e, value, std::nullopt);
  return is_float(value.dtype) ? python_float(e, value) : python_int(e, value, "trunc");
}

}  // namespace tilery::frontend
