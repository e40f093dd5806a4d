#include "ir/fold.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/layout.h"

namespace tilery::ir {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr int64_t kLargestMultiple = int64_t{1} << 20;

struct HalfFormat {
  int fraction_bits;
  int lowest_exponent;  // Of a normal number.
  int bias() const { return 1 - lowest_exponent; }
};

HalfFormat half_format(DType dtype) { return dtype == DType::F16 ? HalfFormat{10, -14} : HalfFormat{7, -126}; }

double round_to(DType dtype, double value) {
  if (dtype == DType::F32) return static_cast<float>(value);
  if (!is_half(dtype) || !std::isfinite(value) || value == 0) return value;
  const HalfFormat format = half_format(dtype);
  const int step = std::max(std::ilogb(value), format.lowest_exponent) - format.fraction_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -step)), step);
  return std::abs(rounded) >= std::ldexp(2.0, format.bias()) ? std::copysign(INFINITY, value) : rounded;
}

int64_t half_bits(DType dtype, double value) {
  const HalfFormat format = half_format(dtype);
  const int64_t sign = std::signbit(value) ? 0x8000 : 0;
  const int64_t infinity = int64_t{2 * format.bias() + 1} << format.fraction_bits;
  if (std::isnan(value)) return infinity | (int64_t{1} << (format.fraction_bits - 1));
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), format.lowest_exponent);
  const auto significand = static_cast<int64_t>(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  return sign | ((int64_t{exponent - format.lowest_exponent} << format.fraction_bits) + significand);
}

std::optional<double> fold_real(Kind kind, double a, double b) {
  switch (kind) {
    case Kind::Add: return a + b;
    case Kind::Sub: return a - b;
    case Kind::Mul: return a * b;
    case Kind::Div: return a / b;
    case Kind::Neg: return -a;
    case Kind::Abs: return std::abs(a);
    case Kind::Min: return std::isnan(a) || a < b ? a : b;
    case Kind::Max: return std::isnan(a) || a > b ? a : b;
    case Kind::Lesser: return b < a ? b : a;
    case Kind::Greater: return b > a ? b : a;
    case Kind::Sqrt: return std::sqrt(a);
    case Kind::Rsqrt: return 1 / std::sqrt(a);
    case Kind::Floor: return std::floor(a);
    case Kind::Ceil: return std::ceil(a);
    case Kind::Trunc: return std::trunc(a);
    case Kind::Rint: return std::nearbyint(a);
    case Kind::CopySign: return std::copysign(a, b);
    default: return std::nullopt;
  }
}

// Wide enough for both signed and unsigned 64-bit values.
using Wide = __int128;

Wide widen(const Constant& value) {
  return is_unsigned(value.dtype) ? Wide{static_cast<uint64_t>(value.bits)} : Wide{value.bits};
}

Wide floor_quotient(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

std::optional<Wide> fold_integer(Kind kind, Wide a, Wide b) {
  switch (kind) {
    case Kind::Add: return a + b;
    case Kind::Sub: return a - b;
    case Kind::Mul: return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    case Kind::Div: return b == 0 ? 0 : a / b;
    case Kind::Rem: return b == 0 ? 0 : a % b;
    case Kind::FloorDiv: return b == 0 ? 0 : floor_quotient(a, b);
    case Kind::Mod: return b == 0 ? 0 : a - b * floor_quotient(a, b);
    case Kind::Neg: return -a;
    case Kind::Abs: return a < 0 ? -a : a;
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    case Kind::And: return a & b;
    case Kind::Or: return a | b;
    case Kind::Xor: return a ^ b;
    case Kind::Not: return ~a;
    case Kind::CountBits: return std::popcount(static_cast<uint64_t>(a));
    case Kind::Shl: return static_cast<uint64_t>(a) << (b & 63);
    case Kind::Shr: return a >> (b & 63);
    default: return std::nullopt;
  }
}

template <class Number>
bool compare(Kind kind, Number a, Number b) {
  return kind == Kind::Eq ? a == b : kind == Kind::Ne ? a != b : kind == Kind::Lt ? a < b : a <= b;
}

std::optional<Constant> convert(DType to, const Constant& value) {
  if (is_float(value.dtype)) {
    // Out of range, the result is the target's.
    const bool fits = is_float(to) || to == DType::Bool || std::abs(value.real()) < 0x1p63;
    return fits ? std::optional(Constant::of_real(to, value.real())) : std::nullopt;
  }
  if (to == DType::F32) return Constant::of_real(to, static_cast<float>(widen(value)));
  if (is_float(to)) return Constant::of_real(to, static_cast<double>(widen(value)));
  return Constant::of_integer(to, value.bits);
}

std::optional<Constant> reinterpret(DType to, const Constant& value) {
  const int64_t bits = value.stored();
  if (is_half(to)) return std::nullopt;
  if (!is_float(to)) return Constant::of_integer(to, bits);
  const double real =
      to == DType::F32 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
  return std::isnan(real) ? std::nullopt : std::optional(Constant::of_real(to, real));
}

Layout layout_of(const Argument& array) { return {array.address, bytes_of(array.dtype), array.shape, array.strides}; }

std::optional<Constant> given(const Context& context, const Op* op) {
  if (op->attrs.param >= std::ssize(context.arguments)) return std::nullopt;
  const Argument& argument = context.arguments[op->attrs.param];
  switch (op->kind) {
    case Kind::Scalar: return Constant{op->dtype(), argument.bits};
    case Kind::Size: return Constant{DType::Index, argument.shape[op->attrs.axis]};
    case Kind::Stride: return Constant{DType::Index, argument.strides[op->attrs.axis]};
    case Kind::Address: return Constant{DType::Index, argument.address};
    default: break;
  }
  const Overlap self = overlaps_itself(layout_of(argument)) ? Overlap::Partial : Overlap::None;
  const Overlap found = op->attrs.param == op->attrs.other
                            ? self
                            : overlap(layout_of(argument), layout_of(context.arguments[op->attrs.other]));
  return Constant{DType::Index, static_cast<int64_t>(found)};
}

int64_t power_of_two_in(int64_t value) {
  return value == 0
             ? kLargestMultiple
             : std::min(kLargestMultiple, int64_t{1} << std::min(30, std::countr_zero(static_cast<uint64_t>(value))));
}

int64_t multiple_after(Kind kind, const Range& a, const Range& b) {
  return kind == Kind::Mul ? std::min(kLargestMultiple, a.multiple * b.multiple) : std::min(a.multiple, b.multiple);
}

Range quotient_range(const Range& a, const Range& b) {
  if (b.low < 0) return {};
  const int64_t least = std::max<int64_t>(b.low, 1);
  const int64_t most = std::max<int64_t>(b.high, 1);
  Range result{static_cast<int64_t>(floor_quotient(a.low, a.low < 0 ? least : most)),
               static_cast<int64_t>(floor_quotient(a.high, a.high < 0 ? most : least))};
  if (b.low == 0) result = {std::min<int64_t>(result.low, 0), std::max<int64_t>(result.high, 0)};
  if (b.low == b.high && b.low > 0 && a.multiple % b.low == 0) result.multiple = a.multiple / b.low;
  return result;
}

Range hull(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), std::min(a.multiple, b.multiple)};
}

Range below(const Op* extent) { return {0, std::max<int64_t>(extent->range.high, 1) - 1}; }

}  // namespace

Constant Constant::of_integer(DType dtype, int64_t value) {
  if (is_float(dtype)) return *convert(dtype, {DType::I64, value});
  if (dtype == DType::Bool) return {dtype, value != 0 ? 1 : 0};
  const int spare = 64 - bits_of(dtype);
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return {dtype, is_signed(dtype) ? static_cast<int64_t>(high) >> spare : static_cast<int64_t>(high >> spare)};
}

Constant Constant::of_real(DType dtype, double value) {
  if (is_float(dtype)) return {dtype, std::bit_cast<int64_t>(round_to(dtype, value))};
  if (dtype == DType::Bool) return {dtype, value != 0 ? 1 : 0};
  return of_integer(dtype, std::abs(value) < 0x1p64 ? static_cast<int64_t>(static_cast<Wide>(value)) : kLowest);
}

double Constant::real() const {
  return is_float(dtype) ? std::bit_cast<double>(bits) : static_cast<double>(widen(*this));
}

int64_t Constant::stored() const {
  if (is_half(dtype)) return half_bits(dtype, real());
  return dtype == DType::F32 ? std::bit_cast<uint32_t>(static_cast<float>(real())) : bits;
}

std::optional<Constant> fold(Kind kind, DType result, std::span<const Constant> operands) {
  const Constant& a = operands.front();
  const Constant& b = operands.back();
  if (kind == Kind::Select) return operands[a.bits != 0 ? 1 : 2];
  if (kind == Kind::Cast) return convert(result, a);
  if (kind == Kind::Bitcast) return reinterpret(result, a);
  if ((info(kind).traits & kGivesBool) != 0) {
    const bool holds = is_float(a.dtype) ? compare(kind, a.real(), b.real()) : compare(kind, widen(a), widen(b));
    return Constant{DType::Bool, holds ? 1 : 0};
  }
  if (is_float(result)) {
    const std::optional<double> real = fold_real(kind, a.real(), b.real());
    return real ? std::optional(Constant::of_real(result, *real)) : std::nullopt;
  }
  const std::optional<Wide> integer = fold_integer(kind, widen(a), widen(b));
  if (!integer) return std::nullopt;
  return Constant::of_integer(result, static_cast<int64_t>(result == DType::Bool ? *integer & 1 : *integer));
}

std::optional<Constant> hint(const Context& context, const Op* op) {
  if (op->is(Kind::Const)) return Constant{op->dtype(), op->attrs.bits};
  if (!op->invariant() || !op->has(kPure)) return std::nullopt;
  if (op->known) return op->known;
  if (op->operands.empty()) return op->known = given(context, op);
  std::vector<Constant> operands;
  for (const Op* operand : op->operands) {
    const std::optional<Constant> value = hint(context, operand);
    if (!value) return std::nullopt;
    operands.push_back(*value);
  }
  return op->known = op->is(Kind::Assume) ? operands[0] : fold(op->kind, op->dtype(), operands);
}

Range range_of_type(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (!is_integer(dtype) || bytes_of(dtype) == 8) return {};
  const int64_t span = int64_t{1} << bits_of(dtype);
  return is_signed(dtype) ? Range{-span / 2, span / 2 - 1} : Range{0, span - 1};
}

Constant identity(Kind combiner, DType dtype) {
  if (combiner == Kind::Add && is_float(dtype)) return Constant::of_real(dtype, -0.0);  // 0 + -0 is 0.
  const bool lowest = combiner == Kind::Max || combiner == Kind::Greater;
  if (!lowest && combiner != Kind::Min && combiner != Kind::Lesser) {
    return Constant::of_integer(dtype, combiner == Kind::Mul ? 1 : combiner == Kind::And ? -1 : 0);
  }
  if (is_float(dtype)) return Constant::of_real(dtype, lowest ? -INFINITY : INFINITY);
  if (dtype == DType::U64) return {dtype, lowest ? 0 : -1};
  const Range range = range_of_type(dtype);
  return {dtype, lowest ? range.low : range.high};
}

std::optional<Range> exact_range(Kind kind, const Range& a, const Range& b) {
  const auto apply = [&](Wide x, Wide y) { return kind == Kind::Add ? x + y : kind == Kind::Sub ? x - y : x * y; };
  const auto [low, high] =
      std::minmax({apply(a.low, b.low), apply(a.low, b.high), apply(a.high, b.low), apply(a.high, b.high)});
  if (low < kLowest || high > kHighest) return std::nullopt;
  return Range{static_cast<int64_t>(low), static_cast<int64_t>(high), multiple_after(kind, a, b)};
}

Range range_of(const Op& op) {
  const Range a = op.operands.empty() ? Range{} : op.operands[0]->range;
  const Range b = op.operands.size() < 2 ? Range{} : op.operands[1]->range;
  const int64_t common = std::min(a.multiple, b.multiple);
  switch (op.kind) {
    case Kind::Const: return {op.attrs.bits, op.attrs.bits, power_of_two_in(op.attrs.bits)};
    case Kind::Size: return {0, kHighest};
    case Kind::Overlap: return {0, static_cast<int64_t>(Overlap::Partial)};
    case Kind::Assume: {
      const Range& told = op.attrs.range;
      return {std::max(a.low, told.low), std::min(a.high, told.high), std::max(a.multiple, told.multiple)};
    }
    case Kind::Add:
    case Kind::Sub:
    case Kind::Mul: return exact_range(op.kind, a, b).value_or(Range{.multiple = multiple_after(op.kind, a, b)});
    case Kind::Abs: return a.low == kLowest ? Range{} : Range{0, std::max(-a.low, a.high), a.multiple};
    case Kind::Div: return a.low >= 0 ? quotient_range(a, b) : Range{};
    case Kind::FloorDiv: return quotient_range(a, b);
    case Kind::Rem:
    case Kind::Mod:
      if (b.low < 0 || (op.is(Kind::Rem) && a.low < 0)) return {};
      return {0, std::min(std::max<int64_t>(b.high - 1, 0), a.low >= 0 ? a.high : kHighest), common};
    case Kind::Shr:
      if (b.low != b.high || b.low < 0 || b.low > 62) return {};
      return {a.low >> b.low, a.high >> b.low, std::max<int64_t>(a.multiple >> b.low, 1)};
    case Kind::And:
      if (a.low < 0 && b.low < 0) return {};
      return {0, std::min(a.low < 0 ? kHighest : a.high, b.low < 0 ? kHighest : b.high),
              std::max(a.multiple, b.multiple)};
    case Kind::Or:
    case Kind::Xor:
      if (a.low < 0 || b.low < 0) return {};
      return {0, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(a.high, b.high)) + 1) - 1), common};
    case Kind::Min: return {std::min(a.low, b.low), std::min(a.high, b.high), common};
    case Kind::Max: return {std::max(a.low, b.low), std::max(a.high, b.high), common};
    case Kind::Select: return hull(b, op.operands[2]->range);
    case Kind::Cast: return range_of_type(op.operands[0]->dtype());
    case Kind::Subscript: return {0, std::max<int64_t>(b.high, 1) - 1};
    case Kind::Iota: return {0, op.type.lanes - 1};
    case Kind::Splat:
    case Kind::Lane: return a;
    default: return {};
  }
}

std::vector<Range> argument_ranges(const Op& op) {
  std::vector<Range> ranges;
  if (op.is(Kind::Tile)) {
    const int64_t most = op.attrs.count > 0 ? op.attrs.count : std::max<int64_t>(op.operands[0]->range.high, 1);
    return {below(op.operands[0]), {1, most}};
  }
  if (op.is(Kind::Tasks)) return {below(op.operands[0]), {0, op.operands[0]->range.high}};
  if (op.is(Kind::Launch)) return {below(op.operands[0]), {0, op.attrs.count - 1}};
  if (op.is(Kind::If)) return ranges;
  if (op.is(Kind::For) && !op.operands.empty()) return {below(op.operands[0])};
  for (const Op* extent : op.operands) ranges.push_back(below(extent));
  return ranges;
}

}  // namespace tilery::ir
