#include <algorithm>
#include <unordered_map>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

class Flattener : public Rewriter {
 public:
  Flattener(const Function& function, const Target& target) : Rewriter(function, Stage::Flat), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::Param)) {
      strides_[old] = with_common_step(map(strides_of(old)));
      if (!target_.is_device() && holds_records(old)) fix_record_size(strides_[old][0]);
      return b.make(Kind::Param, old->type, {}, old->attrs);
    }
    if (old->is(Kind::Alloc)) return allocate(old);
    if (old->is(Kind::Subscript)) return check_subscript(old);
    if (old->is(Kind::For) && start_of(old)) return without_start(old);
    if (!is_memory_access(old)) return copy(old);
    const std::span<Op* const> subscripts = subscripts_of(old);
    const Ops& strides = strides_.at(array_of(old));
    Op* offset = b.index(0);
    Ops indices = map(subscripts);
    while (undo_division(indices, strides)) {
    }
    for (size_t axis = 0; axis < indices.size(); ++axis) offset = b.add(offset, b.mul(indices[axis], strides[axis]));
    Ops operands = map(std::span(old->operands).first(old->operands.size() - subscripts.size()));
    operands.push_back(offset);
    return b.make(old->kind, old->type, operands, old->attrs);
  }

  // Where rows of n elements follow without a gap, a[p // n, p % n] is at the offset of a[0, p].
  bool undo_division(Ops& indices, const Ops& strides) {
    for (size_t outer = 0; outer < indices.size(); ++outer) {
      for (const auto& [quotient, rows] : linear_form(indices[outer]).terms) {
        if (!quotient->is(Kind::FloorDiv)) continue;
        Op* divisor = quotient->operands[1];
        for (size_t inner = 0; inner < indices.size(); ++inner) {
          for (const auto& [rest, columns] : linear_form(indices[inner]).terms) {
            if (!rest->is(Kind::Mod) || rest->operands != quotient->operands) continue;
            Op* even = b.eq(b.mul(strides[outer], rows), b.mul(b.mul(strides[inner], columns), divisor));
            if (!holds(b, b.both(even, b.ne(divisor, b.index(0))))) continue;
            indices[outer] = b.sub(indices[outer], b.mul(quotient, rows));
            indices[inner] = b.add(indices[inner], b.mul(b.sub(rest->operands[0], rest), columns));
            return true;
          }
        }
      }
    }
    return false;
  }

  Op* without_start(const Op* loop) {
    Attributes attrs = loop->attrs;
    attrs.bits = 0;
    inline_block(loop->body(), b.begin(Kind::For, {}, {map(loop->operands[0])}, std::move(attrs))->body().args);
    return b.end();
  }

  // A view that runs backwards or takes every second to fourth element can still be moved in blocks.
  Ops with_common_step(Ops strides) {
    if (std::ranges::any_of(strides, [](const Op* stride) { return is_constant(stride, 1); })) return strides;
    for (Op*& stride : strides) {
      Op* small = b.both(b.le(b.index(-1), stride), b.le(stride, b.index(4)));
      if (holds(b, small)) stride = b.specialise(stride);
    }
    return strides;
  }

  static bool holds_records(const Op* array) {
    const std::span<Op* const> shape = shape_of(array);
    return shape.size() > 1 && !array->flag(kByteStrides) && std::ranges::all_of(shape.subspan(1), is_small);
  }

  // Small matrices with gaps between them can be moved as records too, if the distance is a constant.
  void fix_record_size(Op*& stride) {
    if (holds(b, b.both(b.lt(b.index(0), stride), b.le(stride, b.index(kSmallArray))))) stride = b.specialise(stride);
  }

  Op* allocate(const Op* old) {
    Ops shape = map(shape_of(old));
    strides_[old] = map(strides_of(old));
    if (old->attrs.space != Space::Output && !std::ranges::all_of(shape, &Op::invariant)) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (Op* bound = capacity_for(*this, shape_of(old)[axis])) shape[axis] = b.max(bound, b.index(0));
      }
      strides_[old] = b.dense_strides(shape);
    }
    // A size that wrapped round would give too little memory.
    Op* count = b.index(1);
    const bool empty = std::ranges::any_of(shape, [](const Op* extent) { return is_constant(extent, 0); });
    for (Op* extent : shape) {
      constexpr int64_t kTooMany = int64_t{1} << 56;
      if (!empty && !exact_product_below(count, extent, kTooMany)) {
        Op* size = b.mul(b.cast(count, DType::F32), b.cast(extent, DType::F32));
        Op* fits = b.lt(size, b.real(size->type, kTooMany));
        if (!holds(b, fits))
          b.make(Kind::Check, {}, {fits},
                 {.error = ErrorKind::MemoryError, .text = "this array is too large to allocate"});
      }
      count = b.mul(count, extent);
    }
    return b.alloc(old->dtype(), {count}, old->attrs);
  }

  static bool exact_product_below(const Op* a, const Op* b, int64_t limit) {
    return is_constant(a, 1) ? b->range.high < limit : b->range.high < limit / std::max<int64_t>(a->range.high, 1);
  }

  // One unsigned comparison tests both ends. Keys of 32 bits keep that width, so that a vector holds twice as many.
  Op* check_subscript(const Op* old) {
    Ops operands = map(old->operands);
    const bool narrow = operands[0]->is(Kind::Cast) && fits_32_bits(operands[0]) && fits_32_bits(operands[1]);
    const DType bits = narrow ? DType::U32 : DType::U64;
    Op* index = b.cast(operands[0], bits);
    Op* extent = b.cast(operands[1], bits);
    // Without their signs, a negative index is the larger of these, and any other is the smaller.
    if (old->flag(kWraps)) index = b.min(index, b.add(index, extent));
    operands.erase(operands.begin());
    operands[0] = b.lt(index, extent);
    b.make(Kind::Check, {}, operands, {.error = old->attrs.error, .text = old->attrs.text});
    return b.cast(narrow ? b.cast(index, DType::I32) : index, DType::Index);
  }

  static bool fits_32_bits(const Op* index) { return index->range.low >= INT32_MIN && index->range.high <= INT32_MAX; }

  const Target& target_;
  std::unordered_map<const Op*, Ops> strides_;
};

}  // namespace

Function flatten(const Function& function, const Target& target) { return Flattener(function, target).run(); }

}  // namespace tilery::transform
