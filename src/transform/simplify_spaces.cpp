#include <algorithm>
#include <unordered_map>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/indexer.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool is_axis(const Op* op) {
  return op->is(Kind::For) && op->attrs.mode == Mode::Array && op->operands[0]->invariant();
}

// Array loops with nothing but arithmetic between them.
Ops axes_from(Op* loop) {
  Ops axes{loop};
  for (;;) {
    const Ops& ops = axes.back()->body().ops;
    const auto first = std::ranges::find_if(ops, [](const Op* op) { return !op->has(kPure); });
    if (first == ops.end() || *first != ops.back() || !is_axis(*first)) return axes;
    axes.push_back(*first);
  }
}

// An index that becomes data, such as an argmax's place in the flattened array.
bool is_position(const Op* op) { return op->is(Kind::Cast) && op->operands[0]->dtype() == DType::Index; }

// Whether a loop's index matters only for where its accesses land, and for positions.
bool only_in_offsets(const Op* loop) {
  std::unordered_map<const Op*, bool> derived{{loop->body().args[0], true}};
  const auto any_derived = [&](std::span<Op* const> values) {
    return std::ranges::any_of(values, [&](const Op* value) { return derived[value]; });
  };
  return !any_op(loop->body(), [&](const Op* op) {
    const std::span<Op* const> used =
        std::span(op->operands).first(op->operands.size() - (is_memory_access(op) ? 1 : 0));
    if (op->has(kPure)) derived[op] = !is_position(op) && any_derived(used);
    const Block& block = *op->parent;
    return (!op->has(kPure) && any_derived(used)) || (op == block.ops.back() && any_derived(block.yields)) ||
           (!op->regions.empty() && any_derived(op->body().yields));
  });
}

// The axes of a whole-array statement, and how each access in it moves along them.
struct IterationSpace {
  Ops axes;
  Ops accesses;              // Writes first. Positions count too: their operand stands for the offset.
  std::vector<Ops> strides;  // By access and axis; null where an index has other uses.

  bool regular() const {
    return std::ranges::all_of(strides, [](const Ops& row) { return std::ranges::count(row, nullptr) == 0; });
  }
};

class SpaceSimplifier : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    if (const auto shift = shifts_.find(old); shift != shifts_.end()) {
      Ops operands = map(old->operands);
      operands.back() = b.add(operands.back(), shift->second);
      return b.make(old->kind, old->type, operands, old->attrs);
    }
    if (const auto planned = at_launch_.find(old); planned != at_launch_.end()) {
      walk_at_launch(planned->second.first, *planned->second.second);
      return nullptr;
    }
    if (!is_axis(old)) return copy(old);
    const IterationSpace space = space_of(old);
    if (plan_at_launch(space)) return rewrite(old);
    merge_and_walk(space);
    return nullptr;
  }

  IterationSpace space_of(Op* loop) {
    IterationSpace space{axes_from(loop), {}, {}};
    walk(loop->body(), [&](Op* op) {
      if (is_memory_access(op) || is_position(op))
        space.accesses.insert(op->has(kWrites) ? space.accesses.begin() : space.accesses.end(), op);
    });
    space.strides.resize(space.accesses.size());
    for (const Op* axis : space.axes) {
      const bool regular = only_in_offsets(axis);
      for (size_t i = 0; i < space.accesses.size(); ++i) {
        space.strides[i].push_back(regular ? stride_along(*this, offset_of(space.accesses[i]), axis->body().args[0])
                                           : nullptr);
      }
    }
    return space;
  }

  bool merges_with_next(const IterationSpace& space, size_t axis) {
    if (axis + 1 == space.axes.size() || space.strides.empty()) return false;
    Op* even = b.boolean(true);
    for (const Ops& strides : space.strides) {
      if (!strides[axis] || !strides[axis + 1] || is_constant(strides[axis], 0) != is_constant(strides[axis + 1], 0))
        return false;
      even = b.both(even, b.eq(strides[axis], b.mul(strides[axis + 1], map(space.axes[axis + 1]->operands[0]))));
    }
    return holds(b, even);
  }

  // Offsets are linear, so a merged index can stand for the last of its axes while the others stay at zero.
  void merge_and_walk(const IterationSpace& space) {
    Ops extents{b.index(1)};
    std::vector<size_t> last_axes;
    for (size_t axis = 0; axis < space.axes.size(); ++axis) {
      extents.back() = b.mul(extents.back(), map(space.axes[axis]->operands[0]));
      if (merges_with_next(space, axis)) continue;
      last_axes.push_back(axis);
      extents.push_back(b.index(1));
    }
    extents.pop_back();
    if (extents.size() < space.axes.size())
      remark(b, Verdict::Rearranged, space.axes[0], "{} axes are walked as {}", space.axes.size(), extents.size());
    b.loops(extents, Mode::Array, [&](const Ops& merged) {
      Ops indices(space.axes.size(), b.index(0));
      for (size_t i = 0; i < merged.size(); ++i) indices[last_axes[i]] = merged[i];
      run_body(space, indices);
    });
  }

  void run_body(const IterationSpace& space, const Ops& indices) {
    for (size_t axis = 0; axis + 1 < indices.size(); ++axis) start_block(space.axes[axis]->body(), {indices[axis]});
    inline_block(space.axes.back()->body(), {indices.back()});
  }

  // For a statement with an array that has no axis of constant stride. Nothing is lost by leaving its layout open
  // until launch, and one variant then serves all such views. A reduction has a kept space and a reduced one.
  bool plan_at_launch(const IterationSpace& kept) {
    if (in_loop(kept.axes[0])) return false;
    std::vector<IterationSpace> spaces{kept};
    for (Op* op : kept.axes.back()->body().ops) {
      if (op->regions.empty()) continue;
      if (!is_axis(op) || spaces.size() > 1) return false;
      spaces.push_back(space_of(op));
      if (any_op(spaces[1].axes.back()->body(), [](const Op* inner) { return !inner->regions.empty(); })) return false;
    }
    std::unordered_map<const Op*, bool> has_constant_stride;
    for (const IterationSpace& space : spaces) {
      const auto small = [](const Op* axis) { return is_small(axis->operands[0]); };
      if (!space.regular() || space.accesses.empty() || std::ranges::any_of(space.axes, small) ||
          std::ranges::any_of(space.accesses, is_position))
        return false;
      for (size_t i = 0; i < space.accesses.size(); ++i) {
        for (const Op* stride : space.strides[i]) {
          if (!is_constant(stride, 0)) has_constant_stride[space.accesses[i]] |= stride->is(Kind::Const);
        }
      }
    }
    if (std::ranges::all_of(has_constant_stride, [](const auto& entry) { return entry.second; })) return false;
    if (!choose_whether(b, kept.axes[0], "sort_axes_at_launch", true, "an array has no axis of constant stride"))
      return false;
    for (const IterationSpace& space : spaces) {
      Ops shape;
      for (const Op* axis : space.axes) shape.push_back(map(axis->operands[0]));
      at_launch_[space.axes[0]] = {space, std::make_unique<SimplifiedSpace>(b, shape, space.strides)};
    }
    return true;
  }

  void walk_at_launch(const IterationSpace& space, const SimplifiedSpace& simplified) {
    remark(b, Verdict::Rearranged, space.axes[0], "axes are sorted and merged at each launch, by their strides");
    b.loops(Ops{simplified.rows, simplified.columns}, Mode::Array, [&](const Ops& at) {
      const Ops offsets = simplified.indexer.offsets(b, at[0], at[1]);
      for (size_t i = 0; i < offsets.size(); ++i) {
        Op*& shift = shifts_[space.accesses[i]];
        shift = shift ? b.add(shift, offsets[i]) : offsets[i];
      }
      run_body(space, Ops(space.axes.size(), b.index(0)));
    });
  }

  std::unordered_map<const Op*, std::pair<IterationSpace, std::unique_ptr<SimplifiedSpace>>>
      at_launch_;                              // By outermost axis.
  std::unordered_map<const Op*, Op*> shifts_;  // By access.
};

}  // namespace

Function simplify_spaces(const Function& function, const Target& /*target*/) { return SpaceSimplifier(function).run(); }

}  // namespace tilery::transform
