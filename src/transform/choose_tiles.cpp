#include <algorithm>
#include <utility>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "target/tile_model.h"
#include "transform/fusion_plan.h"
#include "transform/loops.h"
#include "transform/passes.h"
#include "transform/tile_independence.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool is_tile(const Op* op) { return op->is(Kind::Tile); }

// Whether one tile over the whole extent would leave only whole-array operations, with all their parallelism.
// A device's products gain so much that, `eagerly`, an inner extent may follow from the tiles around it, as in
// ty.tile(i.end), and a pinned size that has no bearing on the results is set aside.
bool can_be_whole(const Op* tile, bool eagerly) {
  const std::function<bool(const Op*)> is_settled = [&](const Op* extent) {
    if (extent->invariant()) return true;
    if (!eagerly || !inside(extent, tile->body())) return false;
    return extent->is(Kind::None) ? is_tile(extent->parent->owner)
                                  : extent->has(kPure) && std::ranges::all_of(extent->operands, is_settled);
  };
  const auto needs_tiles = [&](const Op* op) {
    if (op->is(Kind::Tile)) {
      const bool is_pinned = op->attrs.count > 0 && !(eagerly && is_independent_of_size(op));
      return is_pinned || op->flag(kScheduled) || !is_settled(op->operands[0]);
    }
    if (op->is(Kind::Each)) return op->attrs.mode == Mode::Serial;
    return is_loop(op) || op->is(Kind::Atomic) || (op->is(Kind::If) && !op->operands[0]->invariant());
  };
  return !needs_tiles(tile) && !any_op(tile->body(), needs_tiles);
}

int64_t long_axes(std::span<Op* const> extents) {
  return std::ssize(extents) - std::ranges::count_if(extents, is_small);
}

bool holds_product(const Op* tile) {
  return any_op(tile->body(), [](const Op* op) {
    const Op* tensor = op->parent->owner;
    return op->is(Kind::Contract) && long_axes(tensor->operands) > 1;
  });
}

// Aims at a few thousand elements in a tile's largest array.
int64_t default_size(const Op* tile) {
  const bool has_planes = any_op(tile->body(), [](const Op* op) {
    return (op->is(Kind::Tensor) || op->is(Kind::Each) || op->is(Kind::Reduce)) && long_axes(op->operands) > 1;
  });
  const bool nested = any_op(tile->body(), is_tile) || tile->attrs.mode == Mode::Serial ||
                      (tile->parent->owner && is_tile(tile->parent->owner));
  return !has_planes ? 1024 : nested ? 64 : 16;
}

class TileChooser : public Rewriter {
 public:
  TileChooser(const Function& function, const Target& target, bool allow_whole)
      : Rewriter(function), target_(target), allow_whole_(allow_whole) {}

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::Update) && whole_ && !in_parallel_loop()) return copy(old, {.combiner = old->attrs.combiner});
    if (!is_tile(old)) return copy(old);
    Op* extent = map(old->operands[0]);
    if (whole_ || (allow_whole_ && tiles_open_ == 0 &&
                   can_be_whole(old, target_.is_device() && b.context().reorder && holds_product(old)) &&
                   choose_whether(b, old, "whole_tile", true, "whole-array operations are tiled for the target"))) {
      remark(b, Verdict::Tiled, old, "one tile covers it, and the whole-array operations are tiled for the target");
      const bool outer = std::exchange(whole_, true);
      b.when(settled_if_possible(b, b.lt(b.index(0), extent)),
             [&] { inline_block(old->body(), {b.index(0), extent}); });
      whole_ = outer;
      return nullptr;
    }
    const int64_t size = old->attrs.count > 0 ? old->attrs.count : chosen_size(old);
    remark(b, Verdict::Tiled, old, "tiles of {}{}", size, old->attrs.count > 0 ? ", as pinned" : "");
    ++tiles_open_;
    const auto one_tile = [&](Op* tile) {
      Op* begin = b.mul(tile, size);
      Op* length = b.min(b.index(size), b.sub(extent, begin));
      inline_block(old->body(), {begin, tile->is(Kind::Const) ? length : b.assume(length, {1, size})});
    };
    if (old->flag(kScheduled)) {
      const Attributes attrs{.flags = kScheduled, .mode = old->attrs.mode, .text = old->attrs.text};
      one_tile(b.begin(Kind::For, {}, {b.ceil_div(extent, size)}, attrs)->body().args[0]);
      b.end();
    } else {
      b.loop(b.ceil_div(extent, size), old->attrs.mode, one_tile);
    }
    --tiles_open_;
    return nullptr;
  }

  int64_t chosen_size(const Op* tile) const {
    if (!target_.is_device() && holds_product(tile)) {
      const model::Size side = model::product_tile_side(
          target_, !any_op(tile->body(), is_tile) && tiles_open_ > 0 && tile->attrs.mode == Mode::Serial);
      return choose(b, tile, "tile_size", side.value, side.others, side.reason);
    }
    const int64_t size = default_size(tile);
    return choose(b, tile, "tile_size", size, doublings(size / 4, size * 8),
                  "a tile's largest array has some thousands of elements");
  }

  bool in_parallel_loop() const {
    for (const Block* block = &b.block(); block->owner; block = block->outer) {
      if (is_parallel_loop(block->owner)) return true;
    }
    return false;
  }

  const Target& target_;
  bool allow_whole_;
  bool whole_ = false;
  int tiles_open_ = 0;
};

// Whether each extent of `array` is matched by a different one of `param`.
bool fits_in(const Function& function, const Op* array, const Op* param) {
  Ops unmatched(shape_of(param).begin(), shape_of(param).end());
  return std::ranges::all_of(shape_of(array), [&](Op* extent) {
    const auto match = std::ranges::find_if(unmatched, [&](Op* other) { return known_equal(function, extent, other); });
    if (match == unmatched.end()) return is_small(extent);
    unmatched.erase(match);
    return true;
  });
}

// People tile in order to bound memory, so a temporary must have one long axis or the extents of an argument.
bool has_large_temporary(const Function& function) {
  Ops params;
  for (const Block* block : {&function.prologue(), &function.body()}) {
    std::ranges::copy_if(block->ops, std::back_inserter(params), [](const Op* op) { return op->is(Kind::Param); });
  }
  const FusionPlan plan(function);
  return any_op(function.body(), [&](const Op* op) {
    const bool has_memory = op->is(Kind::Alloc) || (op->is(Kind::Tensor) && !plan.inlines(op));
    if (!has_memory || op->attrs.space == Space::Output || long_axes(shape_of(op)) < 2) return false;
    return std::ranges::none_of(params, [&](const Op* param) { return fits_in(function, op, param); });
  });
}

bool needs_large_temporary(const Function& whole, const Target& target) {
  const Function tensors = promote_arrays(whole, target);
  if (!has_large_temporary(tensors)) return false;
  if (!target.is_device()) return true;
  // A device may keep a product's rows in registers instead.
  const Tentative trial(*whole.context);
  const size_t choices = whole.context->choices.size();
  const bool needs = has_large_temporary(inline_rows(merge_nests(fuse(tensors, target), target), target));
  trial.retract();
  whole.context->choices.resize(choices);
  return needs;
}

}  // namespace

Function choose_tiles(const Function& function, const Target& target) {
  const Tentative attempt(*function.context);
  const size_t choices = function.context->choices.size();
  Function whole = TileChooser(function, target, true).run();
  if (!any_op(function.body(), is_tile) || !needs_large_temporary(whole, target)) return whole;
  attempt.retract();
  function.context->choices.resize(choices);
  return TileChooser(function, target, false).run();
}

}  // namespace tilery::transform
