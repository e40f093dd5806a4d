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
    const auto reinterpret = [&](Op* x, DType to) { return dtype == DType::Bool ? b.cast(x, to) : b.bitcast(x, to); };
    Op* seen = b.var_holding(reinterpret(b.load(array, offset), word));
    b.begin(Kind::While, {}, {});
    Op* expected = b.load(seen);
    Op* desired = reinterpret(combined(reinterpret(expected, dtype)), word);
    // Most candidates for a maximum change nothing, and need no write.
    b.when(b.ne(desired, expected), [&] { b.store(seen, make(Kind::CompareSwap, word, {array, expected, desired})); });
    b.yield({b.ne(b.load(seen), expected)});
    b.end();
    return reinterpret(b.load(seen), dtype);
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
  const bool is_private = array->is(Kind::Var) || (array->is(Kind::Alloc) && array->attrs.space == Space::Private);
  if (is_private && target.is_device()) return update.unshared();
  if (!is_native(target, combiner, array->dtype())) return update.by_swapping();
  return array->dtype() == DType::F32 ? update.native_unless_tiny() : update.native();
}

}  // namespace tilery::transform
