// Atomic updates for any combiner and type.
#include "transform/expand/expansions.h"

namespace tilery::transform {
namespace {

using namespace ir;

bool is_native(const Target& target, Kind combiner, DType dtype) {
  if (is_float(dtype)) return target.backend == Backend::Cuda && combiner == Kind::Add && !is_half(dtype);
  const bool is_common = combiner == Kind::None || combiner == Kind::Add || combiner == Kind::Min ||
                         combiner == Kind::Max || combiner == Kind::And || combiner == Kind::Or ||
                         combiner == Kind::Xor;
  if (!is_common || !is_integer(dtype)) return false;
  return target.backend == Backend::Cpu || bytes_of(dtype) == 4 ||
         (bytes_of(dtype) == 8 && target.backend == Backend::Cuda);
}

// Threads of a device cannot share such memory, and it has no atomics for it.
bool is_unshared(const Target& target, const Op* array) {
  return target.is_device() &&
         (array->is(Kind::Var) || (array->is(Kind::Alloc) && array->attrs.space == Space::Private));
}

Op* reinterpret(Builder& b, Op* x, DType to) {
  return x->dtype() == DType::Bool || to == DType::Bool ? b.cast(x, to) : b.bitcast(x, to);
}

struct AtomicUpdate {
  Builder& b;
  const Target& target;
  Kind combiner;
  Op* array;
  Op* value;
  const Ops& offset;

  Op* combined(Op* element) const {
    Op* result = value;
    if (combiner != Kind::None) result = b.apply(combiner, {expand_cast(b, target, element, value->dtype()), value});
    return expand_cast(b, target, result, array->dtype());
  }

  Op* make(Kind kind, DType result, Ops operands, Attributes attrs = {}) const {
    operands.insert(operands.end(), offset.begin(), offset.end());
    return b.make(kind, value_type(result), std::move(operands), std::move(attrs));
  }

  Op* unshared() const {
    Op* before = b.load(array, offset);
    b.store(array, combined(before), offset);
    return before;
  }

  Op* native() const { return make(Kind::Atomic, array->dtype(), {array, value}, {.combiner = combiner}); }

  Op* by_swapping() const {
    const DType dtype = array->dtype();
    const DType word = unsigned_of_size(bytes_of(dtype));
    Op* seen = b.var_holding(reinterpret(b, b.load(array, offset), word));
    b.begin(Kind::While, {}, {});
    Op* expected = b.load(seen);
    Op* desired = reinterpret(b, combined(reinterpret(b, expected, dtype)), word);
    // Most candidates for a maximum change nothing, and need no write.
    b.when(b.ne(desired, expected), [&] { b.store(seen, make(Kind::CompareSwap, word, {array, expected, desired})); });
    b.yield({b.ne(b.load(seen), expected)});
    b.end();
    return reinterpret(b, b.load(seen), dtype);
  }

  // CUDA's float32 addition flushes subnormals, which cannot change a sum that has a term as large as this.
  Op* native_unless_tiny() const {
    Op* before = b.var(value->type);
    b.when(
        b.lt(b.apply(Kind::Abs, {value}), b.real(value->type, 0x1p-100)), [&] { b.store(before, by_swapping()); },
        [&] { b.store(before, native()); });
    return b.load(before);
  }
};

}  // namespace

Op* expand_atomic(Builder& b, const Target& target, Kind combiner, Op* array, Op* value, const Ops& offset) {
  const AtomicUpdate update{b, target, combiner, array, value, offset};
  if (is_unshared(target, array)) return update.unshared();
  if (!is_native(target, combiner, array->dtype())) return update.by_swapping();
  return array->dtype() == DType::F32 ? update.native_unless_tiny() : update.native();
}

Op* expand_conditional_swap(Builder& b, const Target& target, const Ops& operands) {
  Op* array = operands[0];
  const DType dtype = array->dtype();
  const DType word = unsigned_of_size(bytes_of(dtype));
  const auto bits = [&](Op* value) { return reinterpret(b, expand_cast(b, target, value, dtype), word); };
  Op* desired = bits(operands[1]);
  Op* expected = bits(operands[2]);
  Op* before = nullptr;
  if (is_unshared(target, array)) {
    before = bits(b.load(array, {operands[3]}));
    b.store(array, reinterpret(b, b.select(b.eq(before, expected), desired, before), dtype), {operands[3]});
  } else {
    before = b.make(Kind::CompareSwap, value_type(word), {array, expected, desired, operands[3]});
  }
  return expand_cast(b, target, reinterpret(b, before, dtype), compute_type(dtype));
}

}  // namespace tilery::transform
