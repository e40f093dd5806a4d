#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "frontend/masks.h"
#include "ir/fold.h"
#include "ir/rewriter.h"

namespace tilery::frontend {
namespace {

// With more elements than this behind each flag, a list costs little and skips much.
constexpr int64_t kWidestSpread = 8;
constexpr int64_t kLongestInnerLoop = 16;

bool is_whole_array(const Op* op) {
  return op->is(Kind::Tensor) || op->is(Kind::Each) || op->is(Kind::Reduce) || op->is(Kind::Contract);
}

bool is_plain_reduction(const Op* op) {
  constexpr Kind kCombiners[] = {Kind::Add, Kind::Mul, Kind::Min, Kind::Max, Kind::And, Kind::Or, Kind::Xor};
  return op->body().yields.size() == 1 && std::ranges::count(kCombiners, op->attrs.combiner) > 0;
}

using Masks = std::vector<std::shared_ptr<const Mask>>;
using MaskSet = std::unordered_set<const Mask*>;

class Spreader : public ir::Rewriter {
 public:
  // The masks in `listed` take their counts from their lists, so that the two cannot disagree.
  Spreader(const ir::Function& function, const Masks& masks, const MaskSet& listed)
      : Rewriter(function), listed_(listed) {
    for (const auto& mask : masks) {
      if (!mask->count->is(Kind::Const)) by_count_[mask->count] = mask.get();
      lists_[mask->list] = {mask.get(), nullptr};
    }
  }

  // After run().
  MaskSet still_listed() const {
    MaskSet masks;
    for (const auto& [mask, list] : lists_ | std::views::values) {
      if (list && std::ranges::count(list->parent->ops, list) > 0) masks.insert(mask);
    }
    return masks;
  }

 private:
  // An axis that runs over a mask's list.
  struct Plan {
    const Mask* mask;
    size_t axis;
  };
  struct Twin {
    Plan plan;
    Op* tensor;
  };
  struct Running {
    const Mask* mask;
    Ops index;  // Into the mask.
  };

  Op* rewrite(Op* old) override {
    if (const auto mask = by_count_.find(old); mask != by_count_.end() && !listed_.contains(mask->second))
      return map(mask->second->counted);
    if (const auto list = lists_.find(old); list != lists_.end()) return list->second.second = copy(old);
    if (old->is(Kind::Load)) return load(old);
    if (old->is(Kind::For) || old->is(Kind::Tile)) return loop(old);
    const std::optional<Plan> plan = is_whole_array(old) ? plan_for(old) : std::nullopt;
    if (!plan) return copy(old);
    if (!old->is(Kind::Tensor)) return spread(old, *plan);
    twins_[old] = {*plan, spread(old, *plan)};
    return copy(old);
  }

  Op* loop(Op* old) {
    const auto value = old_function.loop_values.find(&old->body());
    if (value == old_function.loop_values.end()) return copy(old);
    inline_block(old->body(), b.begin(old->kind, old->type, map(old->operands), old->attrs)->body().args);
    new_function.loop_values[&b.block()] = map(value->second);
    return b.end();
  }

  static std::optional<size_t> coordinate_in(const Mask& mask, const Op* array) {
    for (size_t axis = 0; axis < mask.coordinates.size(); ++axis) {
      if (mask.coordinates[axis].storage->array == array) return axis;
    }
    return std::nullopt;
  }

  std::optional<Plan> plan_for(const Op* op) const {
    const auto extent = std::ranges::find_if(op->operands, [&](const Op* each) { return by_count_.contains(each); });
    if (extent == op->operands.end()) return std::nullopt;
    const Plan plan{by_count_.at(*extent), static_cast<size_t>(extent - op->operands.begin())};
    const bool suits = op->is(Kind::Tensor)     ? op->type.form == ir::Form::Tensor
                       : op->is(Kind::Reduce)   ? is_plain_reduction(op)
                       : op->is(Kind::Contract) ? plan.mask->coordinates.size() == 1
                                                : true;
    return suits && is_narrow(op, plan) && only_reads_listed(op, plan) ? std::optional(plan) : std::nullopt;
  }

  static bool is_narrow(const Op* op, const Plan& plan) {
    int64_t width = 1;
    for (const Op* around = op; around && is_whole_array(around); around = around->parent->owner) {
      for (size_t axis = 0; axis < around->operands.size(); ++axis) {
        const int64_t extent = std::min(ir::constant_of(around->operands[axis]).value_or(INT32_MAX), kWidestSpread + 1);
        if (around != op || axis != plan.axis) width = std::min(width * extent, kWidestSpread + 1);
      }
    }
    const auto is_long = [](const Op* extent) { return extent->range.high > kLongestInnerLoop; };
    return width <= kWidestSpread && !any_op(op->body(), [&](const Op* inner) {
             return is_whole_array(inner) && std::ranges::any_of(inner->operands, is_long);
           });
  }

  // Whether the place in the list matters only to what is read, and elements that are not selected can do no harm.
  bool only_reads_listed(const Op* op, const Plan& plan) const {
    const Op* place = op->body().args[plan.axis];
    const auto yields_place = [&](const ir::Block* block) { return std::ranges::count(block->yields, place) > 0; };
    return !yields_place(&op->body()) && !any_op(op->body(), [&](const Op* inner) {
      if (!op->is(Kind::Each) && inner->has(ir::kFails | ir::kWrites | ir::kEffect)) return true;
      if (std::ranges::any_of(inner->regions, yields_place)) return true;
      const auto uses = std::ranges::count(inner->operands, place);
      if (uses == 0) return false;
      if (uses > 1 || !inner->is(Kind::Load)) return true;
      if (coordinate_in(*plan.mask, array_of(inner))) return false;
      const auto twin = twins_.find(array_of(inner));
      return twin == twins_.end() || twin->second.plan.mask != plan.mask ||
             subscripts_of(inner)[twin->second.plan.axis] != place;
    });
  }

  Op* load(Op* old) {
    const auto subscripts = subscripts_of(old);
    const auto place = std::ranges::find_if(subscripts, [&](const Op* each) { return running_.contains(each); });
    if (place == subscripts.end()) return copy(old);
    const auto& [mask, index] = running_.at(*place);
    if (const auto axis = coordinate_in(*mask, array_of(old))) return b.cast(index[*axis], old->dtype());
    Ops at = map(subscripts);
    at.insert(at.erase(at.begin() + (place - subscripts.begin())), index.begin(), index.end());
    return b.load(twins_.at(array_of(old)).tensor, at);
  }

  Op* spread(const Op* old, const Plan& plan) {
    const auto axis = static_cast<ptrdiff_t>(plan.axis);
    const Ops shape = map(plan.mask->flags->operands);
    Ops extents = map(old->operands);
    extents.insert(extents.erase(extents.begin() + axis), shape.begin(), shape.end());
    Ops args = b.begin(old->kind, old->type, extents, old->attrs)->body().args;
    const Ops index(args.begin() + axis, args.begin() + axis + std::ssize(shape));
    args.erase(args.begin() + axis + 1, args.begin() + axis + std::ssize(shape));
    running_[old->body().args[plan.axis]] = {plan.mask, index};
    Op* selected = old->is(Kind::Tensor) ? nullptr : b.load(map(plan.mask->flags), index);
    if (old->is(Kind::Each)) {
      write_where(old, args, selected);
    } else {
      Ops terms = inline_block(old->body(), args);
      for (Op*& term : terms) {
        if (old->is(Kind::Reduce))
          term = b.select(selected, term, b.constant(identity(old->attrs.combiner, term->dtype())));
        if (old->is(Kind::Contract)) term = b.select(selected, term, b.integer(term->type, 0));
      }
      b.yield(terms);
    }
    running_.erase(old->body().args[plan.axis]);
    return b.end();
  }

  // Storing the old element back needs no masked store and no branch, but another iteration of a loop that the user
  // vouches for may own it.
  static bool may_write_back(const Op* each) {
    for (const ir::Block* block = each->parent; block->owner; block = block->outer) {
      if (block->owner->attrs.mode == ir::Mode::Independent) return false;
    }
    const Ops& ops = each->body().ops;
    const auto is_light = [](const Op* op) { return op->has(ir::kPure) || op->is(Kind::Load); };
    return each->attrs.mode == ir::Mode::Array && !ops.empty() && ops.back()->is(Kind::Store) &&
           std::all_of(ops.begin(), ops.end() - 1, is_light);
  }

  void write_where(const Op* each, const Ops& args, Op* selected) {
    if (!may_write_back(each)) return b.when(selected, [&] { inline_block(each->body(), args); });
    start_block(each->body(), args);
    for (Op* op : each->body().ops) {
      if (op->is(Kind::Load)) emit(op);
    }
    const Op* store = each->body().ops.back();
    Op* array = map(array_of(store));
    const Ops at = map(subscripts_of(store));
    b.store(array, b.select(selected, map(stored_value(store)), b.load(array, at)), at);
  }

  const MaskSet& listed_;
  std::unordered_map<const Op*, const Mask*> by_count_;
  std::unordered_map<const Op*, std::pair<const Mask*, Op*>> lists_;  // By the old Alloc, with the new one.
  std::unordered_map<const Op*, Twin> twins_;                         // Of old tensors: the same over the whole mask.
  std::unordered_map<const Op*, Running> running_;                    // By the old index.
};

}  // namespace

ir::Function spread_masks(const ir::Function& function, const Masks& masks) {
  MaskSet listed;
  while (true) {
    Spreader spreader(function, masks, listed);
    ir::Function result = spreader.run();
    const size_t known = listed.size();
    listed.merge(spreader.still_listed());
    if (listed.size() == known) return result;
  }
}

}  // namespace tilery::frontend
