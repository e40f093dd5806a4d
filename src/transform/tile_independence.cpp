// The tile's size may only be an extent. An index along such an extent may only be added to the tile's start, or
// subscript an axis of that same extent. What is summed along it may only be added to an array outside the tile.
#include "transform/tile_independence.h"

#include <algorithm>
#include <unordered_set>

#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

class Independence {
 public:
  explicit Independence(const Op* tile) : tile_(tile), begin_(tile->body().args[0]), size_(tile->body().args[1]) {}

  bool holds() {
    return !any_op(tile_->body(), [&](Op* op) { return !op->has(kPure) && !admits(op); });
  }

 private:
  static bool is_whole_array(const Op* op) {
    return op->is(Kind::Tensor) || op->is(Kind::Each) || op->is(Kind::Reduce) || op->is(Kind::Contract);
  }
  bool spans(const Op* op) const { return is_whole_array(op) && std::ranges::count(op->operands, size_) > 0; }

  bool is_within_span(const Op* op) const {
    for (const Op* outer = op->parent->owner; outer != tile_; outer = outer->parent->owner) {
      if (spans(outer)) return true;
    }
    return false;
  }

  bool is_own_index(const Op* op) const {
    const Block& block = *op->parent;
    return op->is(Kind::None) && block.owner && is_whole_array(block.owner) &&
           block.owner->operands[std::ranges::find(block.args, op) - block.args.begin()] == size_;
  }

  bool is_tile_sum(const Op* op) const {
    return spans(op) && (op->is(Kind::Contract) || (op->is(Kind::Reduce) && op->attrs.combiner == Kind::Add));
  }
  bool holds_tile_sums(const Op* array) const {
    return array->is(Kind::Tensor) && array->type.form == Form::Tensor && is_tile_sum(array->body().yields[0]);
  }

  // Whether a value would be the same in a tile of another size.
  bool is_same(Op* value) {
    if (!inside(value, tile_->body()) || same_.contains(value)) return true;
    if (value == begin_ || value == size_ || is_own_index(value) || is_tile_sum(value)) return false;
    if (value->is(Kind::Load)) return !holds_tile_sums(array_of(value));
    if (!value->has(kPure)) return true;
    Ops parts = value->operands;
    if (value->dtype() == DType::Index) {
      const Linear sum = linear_form(value);
      const auto own =
          std::ranges::find_if(sum.terms, [&](const Linear::Term& term) { return is_own_index(term.atom); });
      if (own != sum.terms.end() && own->factor == sum.factor_of(begin_)) {
        parts.clear();
        const Linear rest = sum.without(own->atom).without(begin_);
        for (const Linear::Term& term : rest.terms) parts.push_back(term.atom);
      }
    }
    return are_same(parts) && same_.insert(value).second;
  }

  bool are_same(std::span<Op* const> values) {
    return std::ranges::all_of(values, [&](Op* value) { return is_same(value); });
  }
  bool are_extents(std::span<Op* const> values) {
    return std::ranges::count(values, size_) <= 1 &&
           std::ranges::all_of(values, [&](Op* value) { return value == size_ || is_same(value); });
  }

  bool admits(Op* op) {
    if (op->is(Kind::Alloc)) return are_extents(shape_of(op));
    if (op->is(Kind::Load) || op->is(Kind::Store) || op->is(Kind::Update)) return admits_access(op);
    if (!is_whole_array(op)) return !op->has(kWrites | kEffect) && are_same(op->operands);
    if (spans(op) && (is_within_span(op) || (op->is(Kind::Reduce) && !is_tile_sum(op)))) return false;
    return are_extents(op->operands) && (holds_tile_sums(op) || are_same(op->body().yields));
  }

  bool admits_access(const Op* access) {
    const Op* array = array_of(access);
    const std::span<Op* const> subscripts = subscripts_of(access);
    bool along_tile = false;
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
      const bool is_own = shape_of(array)[axis] == size_;
      if (!(is_own ? is_own_index(subscripts[axis]) : is_same(subscripts[axis]))) return false;
      along_tile |= is_own;
    }
    if (access->is(Kind::Load)) return true;
    if (inside(array, tile_->body())) return along_tile == is_within_span(access) && is_same(stored_value(access));
    if (is_within_span(access)) return is_parallel(tile_->attrs.mode) && is_same(stored_value(access));
    const auto adds_tile_sum = [&](const Op* op) {
      return op->is(Kind::Update) && op->attrs.combiner == Kind::Add && stored_value(op)->is(Kind::Load) &&
             holds_tile_sums(array_of(stored_value(op)));
    };
    return !is_half(array->dtype()) && !any_op(tile_->body(), [&](const Op* op) {
      return is_access(op) && may_alias(array_of(op), array) && (!adds_tile_sum(op) || is_within_span(op));
    });
  }

  const Op* tile_;
  const Op* begin_;
  Op* size_;
  std::unordered_set<const Op*> same_;
};

}  // namespace

bool is_independent_of_size(const Op* tile) { return Independence(tile).holds(); }

}  // namespace tilery::transform
