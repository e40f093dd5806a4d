// Casts that processors lack, or disagree on.
#include "transform/expand/expansions.h"
#include "transform/loops.h"

namespace tilery::transform {
namespace {

using namespace ir;

constexpr int64_t kExtraFractionBits = 13;  // That float32 has over float16.
constexpr int64_t kExtraBias = (127 - 15) << 23;
constexpr int64_t kInfinity = 0x7F800000;

Op* number(Builder& b, const Op* like, int64_t value) { return b.integer(like->type, value); }
Op* shift_left(Builder& b, Op* x, int64_t count) { return b.apply(Kind::Shl, {x, number(b, x, count)}); }
Op* shift_right(Builder& b, Op* x, int64_t count) { return b.apply(Kind::Shr, {x, number(b, x, count)}); }
Op* masked(Builder& b, Op* x, int64_t mask) { return b.both(x, number(b, x, mask)); }

// Drops the low bits, rounding to nearest and ties to even.
Op* round_off(Builder& b, Op* bits, int64_t count) {
  Op* is_odd = masked(b, shift_right(b, bits, count), 1);
  return shift_right(b, b.add(b.add(bits, (int64_t{1} << (count - 1)) - 1), is_odd), count);
}

Op* widen_half(Builder& b, Op* x) {
  Op* bits = b.cast(b.bitcast(x, DType::U16), DType::I32);
  if (x->dtype() == DType::BF16) return b.bitcast(shift_left(b, bits, 16), DType::F32);
  Op* magnitude = masked(b, bits, 0x7FFF);
  Op* moved = shift_left(b, magnitude, kExtraFractionBits);
  Op* units = b.cast(magnitude, DType::F32);
  Op* subnormal = b.bitcast(b.mul(units, b.real(units->type, 0x1p-24)), DType::I32);
  Op* finite = b.select(b.lt(magnitude, number(b, bits, 0x0400)), subnormal, b.add(moved, kExtraBias));
  Op* result = b.select(b.lt(magnitude, number(b, bits, 0x7C00)), finite, b.either(moved, number(b, bits, kInfinity)));
  return b.bitcast(b.either(result, shift_left(b, masked(b, bits, 0x8000), 16)), DType::F32);
}

Op* narrow_to_half(Builder& b, Op* x, DType to) {
  Op* bits = b.bitcast(x, DType::U32);
  Op* is_nan = b.ne(x, x);
  Op* top = shift_right(b, bits, 16);
  if (to == DType::BF16) {
    Op* quiet = b.either(top, number(b, bits, 0x0040));
    return b.bitcast(b.cast(b.select(is_nan, quiet, round_off(b, bits, 16)), DType::U16), to);
  }
  Op* size = b.apply(Kind::Abs, {x});
  // In a sum with one half, float32's last place is that of float16's subnormals.
  Op* half = b.real(x->type, 0.5);
  Op* subnormal = b.sub(b.bitcast(b.add(size, half), DType::U32), b.bitcast(half, DType::U32));
  Op* normal = round_off(b, b.add(b.bitcast(size, DType::U32), -kExtraBias), kExtraFractionBits);
  Op* finite = b.select(b.lt(size, b.real(x->type, 0x1p-14)), subnormal, normal);
  Op* special = b.select(is_nan, number(b, bits, 0x7E00), number(b, bits, 0x7C00));
  Op* result = b.select(b.lt(size, b.real(x->type, 0x1p16)), finite, special);
  return b.bitcast(b.cast(b.either(result, masked(b, top, 0x8000)), DType::U16), to);
}

// Float64 to float32, truncated and with the last bit set if inexact: rounding that again is rounding once.
Op* round_to_odd(Builder& b, Op* x) {
  Op* nearest = b.cast(x, DType::F32);
  Op* back = b.cast(nearest, DType::F64);
  Op* grew = b.lt(b.apply(Kind::Abs, {x}), b.apply(Kind::Abs, {back}));
  Op* truncated = b.sub(b.bitcast(nearest, DType::U32), b.cast(grew, DType::U32));
  return b.bitcast(b.either(truncated, b.cast(b.ne(x, back), DType::U32)), DType::F32);
}

// Out of range, these give what NumPy gives on x86-64.
Op* to_integer(Builder& b, Op* x, DType to) {
  if (to != DType::U64) return b.cast(b.cast(x, bytes_of(to) < 4 || to == DType::I32 ? DType::I32 : DType::I64), to);
  Op* top_bit = b.real(x->type, 0x1p63);
  Op* is_large = b.le(top_bit, x);
  Op* rest = b.cast(b.cast(b.select(is_large, b.sub(x, top_bit), x), DType::I64), to);
  return b.apply(Kind::Xor, {rest, shift_left(b, b.cast(is_large, to), 63)});
}

// x86's conversion to bfloat16 flushes subnormals, and every processor with FMA has the ones for float16. GPUs
// gained theirs with tensor cores; widening bfloat16 is best left a shift.
bool converts_natively(const Target& target, const Op* x, DType half) {
  if (target.backend == Backend::Cpu) return target.has_fma && half == DType::F16;
  return target.has_tensor_cores && x->dtype() != DType::BF16 && is_in_launch(x);
}

}  // namespace

Op* expand_cast(Builder& b, const Target& target, Op* x, DType to) {
  if (x->dtype() == to || x->is(Kind::Const)) return b.cast(x, to);
  if (is_half(x->dtype())) {
    return expand_cast(b, target, converts_natively(target, x, x->dtype()) ? b.cast(x, DType::F32) : widen_half(b, x),
                       to);
  }
  if (is_half(to)) {
    Op* single = x->dtype() == DType::F64 ? round_to_odd(b, x) : b.cast(x, DType::F32);
    return converts_natively(target, single, to) ? b.cast(single, to) : narrow_to_half(b, single, to);
  }
  return is_float(x->dtype()) && is_integer(to) ? to_integer(b, x, to) : b.cast(x, to);
}

}  // namespace tilery::transform
