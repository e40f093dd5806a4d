#include "frontend/random.h"

#include <fmt/core.h>

#include <array>
#include <numbers>

#include "frontend/dtypes.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// The first counter, so that draws of different kinds are independent.
enum class Distribution : uint8_t { Uniform, Normal, Integers };

// 64 bits as two uint32s, which keeps as many lanes busy as float32 does.
struct Words {
  Op* low;
  Op* high;
};

Op* shift(ir::Builder& b, Kind kind, Op* x, int64_t count) { return b.apply(kind, {x, b.integer(x->type, count)}); }

Words split(ir::Builder& b, Op* integer) {
  if (integer->dtype() == DType::Index && integer->range.low >= 0 && integer->range.high <= UINT32_MAX)
    return {b.cast(integer, DType::U32), b.integer(ir::value_type(DType::U32), 0)};
  Op* bits = b.cast(integer, DType::U64);
  return {b.cast(bits, DType::U32), b.cast(shift(b, Kind::Shr, bits, 32), DType::U32)};
}

// Threefry-2x32 with 20 rounds (Salmon and others, 2011). It needs no wide multiplication, which vectors lack.
Words threefry(ir::Builder& b, const Words& key, const Words& counter) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  constexpr int64_t kParity = 0x1BD11BDA;
  const auto mix = [&](Op* x, Op* y) { return b.apply(Kind::Xor, {x, y}); };
  const std::array keys{key.low, key.high, mix(mix(key.low, key.high), b.integer(key.low->type, kParity))};
  Op* x = b.add(counter.low, keys[0]);
  Op* y = b.add(counter.high, keys[1]);
  for (int round = 0; round < 20; ++round) {
    const int by = kRotations[round % 8];
    x = b.add(x, y);
    y = mix(b.either(shift(b, Kind::Shl, y, by), shift(b, Kind::Shr, y, 32 - by)), x);
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x = b.add(x, keys[injection % 3]);
    y = b.add(y, b.add(keys[(injection + 1) % 3], injection));
  }
  return {x, y};
}

using Transform = std::function<Op*(const Words& bits, Op* first, Op* second)>;

// Each counter is enciphered under the result so far, so the steps for outer loops' indices leave the inner loops.
Value draw(Emitter& e, Distribution distribution, Values key, const Ops& size, DType dtype, const Value& first,
           const Value& second, const Transform& transform) {
  ir::Builder& b = e.b;
  for (const Value& part : key) {
    if (is_integer(part.dtype)) continue;
    e.refuse(fmt::format("a seed or counter must be an integer, not {}; convert it with int()", type_name(part)),
             ErrorKind::TypeError);
  }
  Ops shape = broadcast(e, key);
  const auto key_rank = std::ssize(shape);
  shape.insert(shape.end(), size.begin(), size.end());
  for (const Value* parameter : {&first, &second}) {
    if (parameter->rank() <= std::ssize(shape)) continue;
    e.refuse("a parameter of ty.random has more axes than the result; give size=, or an array as the counter",
             ErrorKind::ValueError);
  }
  const Values parameters{broadcast_to(e, first, shape), broadcast_to(e, second, shape)};
  const auto element = [&](const Ops& index) {
    const Ops outer(index.begin(), index.begin() + key_rank);
    Words bits = threefry(b, split(b, e.load(key[0], outer)), split(b, b.index(static_cast<int64_t>(distribution))));
    for (size_t k = 1; k < key.size(); ++k) bits = threefry(b, bits, split(b, e.load(key[k], outer)));
    for (size_t k = key_rank; k < index.size(); ++k) bits = threefry(b, bits, split(b, index[k]));
    return transform(bits, e.load(parameters[0], index), e.load(parameters[1], index));
  };
  return shape.empty() ? numpy_scalar(element({}), dtype) : e.generate(dtype, shape, element);
}

void require_real(const Emitter& e, DType dtype) {
  if (dtype == DType::F32 || dtype == DType::F64) return;
  e.refuse("random floats are float32 or float64; convert them with astype", ErrorKind::TypeError);
}

// The top `count` bits of a word, at most 31, times `unit`.
Op* top_bits(ir::Builder& b, Op* word, int count, DType dtype, double unit) {
  Op* whole = b.cast(b.cast(shift(b, Kind::Shr, word, 32 - count), DType::I32), dtype);
  return b.mul(whole, b.real(whole->type, unit));
}

// The top half of the product of `bits` and a uint64.
Op* scale_down(ir::Builder& b, const Words& bits, Op* span) {
  const auto wide = [&](Op* word) { return b.cast(word, DType::U64); };
  const auto top = [&](Op* x) { return shift(b, Kind::Shr, x, 32); };
  const auto bottom = [&](Op* x) { return b.both(x, b.integer(x->type, UINT32_MAX)); };
  Op* middle = b.add(b.mul(wide(bits.high), bottom(span)), top(b.mul(wide(bits.low), bottom(span))));
  Op* carry = top(b.add(bottom(middle), b.mul(wide(bits.low), top(span))));
  return b.add(b.add(b.mul(wide(bits.high), top(span)), top(middle)), carry);
}

}  // namespace

Value random_uniform(Emitter& e, const Values& key, const Ops& size, DType dtype, const Value& low, const Value& high) {
  require_real(e, dtype);
  ir::Builder& b = e.b;
  return draw(e, Distribution::Uniform, key, size, dtype, low, high, [&](const Words& bits, Op* from, Op* to) {
    Op* fraction = dtype == DType::F32
                       ? top_bits(b, bits.high, 24, dtype, 0x1p-24)
                       : b.add(top_bits(b, bits.high, 27, dtype, 0x1p-27), top_bits(b, bits.low, 26, dtype, 0x1p-53));
    Op* span = b.sub(b.cast(to, dtype), b.cast(from, dtype));
    // The sign is right already. Setting it keeps the product out of a fused operation, which not every target has.
    return b.add(b.cast(from, dtype), b.apply(Kind::CopySign, {b.mul(fraction, span), span}));
  });
}

// Box and Muller's transform, with a word for the radius and one for the angle.
Value random_normal(Emitter& e, const Values& key, const Ops& size, DType dtype, const Value& mean,
                    const Value& spread) {
  require_real(e, dtype);
  ir::Builder& b = e.b;
  const auto real = [&](double value) { return b.real(ir::value_type(dtype), value); };
  return draw(e, Distribution::Normal, key, size, dtype, mean, spread, [&](const Words& bits, Op* centre, Op* scale) {
    scale = b.cast(scale, dtype);
    Op* valid = b.invert(b.lt(scale, real(0)));
    if (!e.known(valid)) e.check(valid, ErrorKind::ValueError, Message("scale < 0"));
    Op* fraction = b.mul(b.add(b.cast(bits.high, dtype), real(0.5)), real(0x1p-32));
    Op* radius = b.apply(Kind::Sqrt, {b.mul(b.apply(Kind::Log, {fraction}), real(-2))});
    Op* angle = b.mul(b.add(b.cast(b.cast(bits.low, DType::I32), dtype), real(0.5)), real(std::numbers::pi * 0x1p-32));
    return b.add(b.cast(centre, dtype), b.mul(scale, b.mul(radius, b.apply(Kind::Sin, {angle}))));
  });
}

Value random_integers(Emitter& e, const Values& key, const Ops& size, DType dtype, const Value& low,
                      const Value& high) {
  if (!is_integer(dtype) || !is_integer(low.dtype) || !is_integer(high.dtype))
    e.refuse("ty.random.integers needs integers for low, high and dtype", ErrorKind::TypeError);
  ir::Builder& b = e.b;
  const int64_t most = INT64_MAX >> (63 - std::min(63, bits_of(dtype) - (is_signed(dtype) ? 1 : 0)));
  const int64_t least = is_signed(dtype) ? -most - 1 : 0;
  return draw(e, Distribution::Integers, key, size, dtype, low, high, [&](const Words& bits, Op* from, Op* to) {
    const auto number = [&](int64_t value) { return b.integer(ir::value_type(DType::I64), value); };
    // A uint64 from 2^63 on turns negative, and is refused.
    Op* first = b.cast(from, DType::I64);
    Op* last = b.add(b.cast(to, DType::I64), -1);
    Op* fits = b.both(b.le(number(is_unsigned(from->dtype()) ? 0 : least), first), b.le(last, number(most)));
    const auto require = [&](Op* condition, const std::string& message) {
      if (!e.known(condition)) e.check(condition, ErrorKind::ValueError, Message(message));
    };
    require(fits, fmt::format("low or high is out of bounds for {}", info(dtype).name));
    require(b.lt(first, b.cast(to, DType::I64)), "low must be less than high, and high at most 2**63 - 1");
    Op* span = b.cast(b.add(b.sub(last, first), 1), DType::U64);
    return b.cast(b.add(b.cast(first, DType::U64), scale_down(b, bits, span)), dtype);
  });
}

}  // namespace tilery::frontend
