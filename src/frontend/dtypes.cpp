#include "frontend/dtypes.h"
#include "ir/complex.h"

#include <fmt/core.h>

#include <cmath>

namespace tilery::frontend {
namespace {

int kind_rank(DType dtype) { return is_complex(dtype) ? 3 : is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType signed_of_size(int bytes) { return bytes == 2 ? DType::I16 : bytes == 4 ? DType::I32 : DType::I64; }

Op* integer_fits(ir::Builder& b, Op* value, DType dtype) {
  if (value->dtype() == DType::U64) return b.boolean(dtype == DType::U64);
  if (bytes_of(dtype) == 8) return is_signed(dtype) ? b.boolean(true) : b.le(b.index(0), value);
  const int64_t end = int64_t{1} << (bits_of(dtype) - (is_signed(dtype) ? 1 : 0));
  return b.both(b.le(b.index(is_signed(dtype) ? -end : 0), value), b.lt(value, b.index(end)));
}

}  // namespace

DType float_for(DType dtype) {
  if (is_float(dtype)) return dtype;
  return bytes_of(dtype) == 1 ? DType::F16 : bytes_of(dtype) == 2 ? DType::F32 : DType::F64;
}

DType promote(DType a, DType b) {
  if (a == b || b == DType::Bool) return a;
  if (a == DType::Bool) return b;
  if (is_complex(a) || is_complex(b)) return complex_of(promote(part_type(a), part_type(b)));
  if (is_float(a) != is_float(b)) {
    if (is_float(b)) std::swap(a, b);
    return bytes_of(b) == 1 ? a : promote(a, float_for(b));
  }
  if (is_half(a) && is_half(b)) return DType::F32;
  if (info(a).family == info(b).family) return bytes_of(a) > bytes_of(b) ? a : b;
  if (is_signed(b)) std::swap(a, b);
  if (bytes_of(a) > bytes_of(b)) return a;
  return b == DType::U64 ? DType::F64 : signed_of_size(2 * bytes_of(b));
}

DType result_type(const Values& values) {
  DType strong = DType::Bool;
  int weak_kind = 0;
  for (const Value& value : values) {
    if (value.weak) {
      weak_kind = std::max(weak_kind, kind_rank(value.dtype));
    } else {
      strong = promote(strong, value.dtype);
    }
  }
  if (weak_kind <= kind_rank(strong)) return strong;
  if (weak_kind == 3) return is_float(strong) ? complex_of(strong) : DType::C128;
  return weak_kind == 2 ? DType::F64 : DType::I64;
}

bool casts_within_kind(DType from, DType to) {
  return kind_rank(from) <= kind_rank(to) && !(is_signed(from) && is_unsigned(to));
}

std::string type_name(const Value& value) {
  constexpr std::string_view kPythonTypes[] = {"bool", "int", "float", "complex"};
  if (value.weak) return fmt::format("a Python {}", kPythonTypes[kind_rank(value.dtype)]);
  const std::string element = fmt::format("{} {}", is_signed(value.dtype) ? "an" : "a", info(value.dtype).name);
  return value.is_array() ? fmt::format("{} array of rank {}", element, value.rank()) : element;
}

Op* narrow(ir::Builder& b, Op* element, DType dtype) {
  if (!is_complex(dtype) && dtype != DType::Bool) element = real_part(b, element);
  const bool widened = is_half(dtype) && element->is(Kind::Cast) && element->operands[0]->dtype() == dtype;
  return widened ? element->operands[0] : b.cast(element, dtype);
}

Op* truth(ir::Builder& b, Op* element) {
  return element->dtype() == DType::Bool ? element : b.ne(element, b.integer(element->type, 0));
}

void check_fits(Emitter& e, const Value& value, DType dtype) {
  if (value.weak && is_complex(value.dtype) && !is_complex(dtype) && dtype != DType::Bool) {
    e.refuse(fmt::format("a Python complex cannot become {}; take .real or abs()", info(dtype).name),
             ErrorKind::TypeError);
  }
  if (!value.weak || !is_integer(dtype) || value.dtype == DType::Bool) return;
  ir::Builder& b = e.b;
  Op* number = value.scalar;
  const std::string_view name = dtype == DType::Index ? "a 64-bit int" : info(dtype).name;
  if (is_float(value.dtype)) {
    e.check(b.eq(number, number), ErrorKind::ValueError, Message("cannot convert float NaN to integer"));
    const double end = std::ldexp(1.0, bits_of(dtype) - (is_signed(dtype) ? 1 : 0));
    Op* whole = b.apply(Kind::Trunc, {number});
    e.check(
        b.both(b.le(b.real(number->type, is_signed(dtype) ? -end : 0), whole), b.lt(whole, b.real(number->type, end))),
        ErrorKind::OverflowError, Message("float out of bounds for ") << name);
    return;
  }
  Message message("Python integer ");
  if (value.dtype == DType::Index) message << number << " ";
  e.check(integer_fits(b, number, dtype), ErrorKind::OverflowError, message << "out of bounds for " << name);
}

Value only_element(Emitter& e, const Value& value) {
  if (!value.is_array()) return value;
  const Ops shape = value.shape();
  e.check(e.b.eq(e.b.product(shape), e.b.index(1)), ErrorKind::ValueError,
          Message("an array of shape ") << shape
                                        << " is not one value; use np.where, & and |, or NumPy's functions for each "
                                           "element, and .any(), .all() or an index for one answer");
  return numpy_scalar(e.load(value, Ops(shape.size(), e.b.index(0))), value.dtype);
}

Op* as_index(Emitter& e, const Value& value, std::string_view what) {
  if (value.rank() > 0 || is_float(value.dtype) || (value.dtype == DType::Bool && !value.weak)) {
    e.refuse(fmt::format(
                 "{} must be an integer, not {}; {}", what, type_name(value),
                 value.rank() > 0 ? "for an array's length, write len(x)" : "divide with //, or convert it with int()"),
             ErrorKind::TypeError);
  }
  Op* number = e.load(value);
  // Nothing is this large, so it is as out of range as the true value.
  if (value.dtype == DType::U64) number = e.b.min(number, e.b.integer(number->type, INT64_MAX));
  return e.b.cast(number, DType::Index);
}

Ops as_indices(Emitter& e, const Values& values, std::string_view what) {
  Ops indices;
  for (const Value& value : values) indices.push_back(as_index(e, value, what));
  return indices;
}

}  // namespace tilery::frontend
