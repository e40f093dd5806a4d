#include "transform/product_loops.h"

#include <algorithm>

#include "ir/fold.h"
#include "ir/remarks.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool is_array_loop(const Op* op) { return op->is(Kind::For) && op->attrs.mode == Mode::Array; }
bool is_straight(const Op* op) { return op->regions.empty() && !op->has(kEffect); }
bool only_computes(const Op* op) { return op->has(kPure) || op->is(Kind::Load); }

// The one operation with a region in a nest's body, if what comes before it may be repeated.
Op* lone_reduction(const Nest& nest) {
  const Op* root = nest.loops[0];
  const Ops& body = nest.body().ops;
  const auto found = std::ranges::find_if_not(body, [&](const Op* op) {
    return is_light(op) || op->is(Kind::Var) ||
           (op->is(Kind::Store) && array_of(op)->is(Kind::Var) && array_of(op)->parent == &nest.body());
  });
  if (found == body.end() || !((*found)->is(Kind::Contract) || is_parallel_loop(*found))) return nullptr;
  if (inside((*found)->operands[0], root->body()) || !accumulators_of(root).empty()) return nullptr;
  return std::all_of(found + 1, body.end(), is_straight) ? *found : nullptr;
}

Op* lone_contract(const Nest& nest) {
  Op* found = lone_reduction(nest);
  return found && found->is(Kind::Contract) && std::ranges::all_of(found->body().ops, is_light) ? found : nullptr;
}

const Op* row_loop_of(const Nest& nest) { return nest.loops[nest.loops.size() - 2]; }

std::optional<ProductLoops> product_of_contract(const Nest& nest) {
  Op* contract = lone_contract(nest);
  if (!contract || nest.loops.size() < 2) return std::nullopt;
  // Products of small matrices are better unrolled, with lanes across the long axis.
  const int small_axes = is_small(contract->operands[0]) + is_small(row_loop_of(nest)->operands[0]) +
                         is_small(nest.innermost()->operands[0]);
  if (small_axes >= 2) return std::nullopt;
  const Ops& factors = contract->body().yields;
  for (const int left : {0, 1}) {
    if (!depends_on(factors[left], nest.body().args[0]) &&
        !depends_on(factors[1 - left], row_loop_of(nest)->body().args[0]))
      return ProductLoops{nest, contract, factors[left], factors[1 - left]};
  }
  return std::nullopt;
}

// The loops over rows, columns and depth, in whatever order they are nested.
struct Axes {
  const Op* rows;
  const Op* columns;
  const Op* depth;

  // Below these sizes, plain vector loops are as quick, and less code.
  bool are_large(Rewriter& rewriter) const {
    Builder& b = rewriter.builder();
    Op* large = b.boolean(true);
    for (const Op* loop : {rows, columns, depth}) {
      if (!loop->operands[0]->invariant() || is_small(loop->operands[0])) return false;
      large = b.both(large, b.lt(b.index(kSmallExtent), rewriter.map(loop->operands[0])));
    }
    return holds(b, large);
  }
};

// Takes an update's value apart into two operands and the few operations that join them.
class Term {
 public:
  Term(const Axes& axes, const Op* update) : axes_(axes), dtype_(array_of(update)->dtype()) {
    const bool whole_lanes = bytes_of(dtype_) >= 4 && dtype_ != DType::Index;
    found_ = whole_lanes && take(stored_value(update)) && left && right;
  }

  explicit operator bool() const { return found_; }

  Op* left = nullptr;
  Op* right = nullptr;

 private:
  bool take(Op* value) {
    constexpr int kMostOperations = 4;  // More would need registers that the sums have.
    if (value->dtype() != dtype_) return false;
    if (value->invariant()) return true;
    const auto moves_with = [&](const Op* loop) { return depends_on(value, loop->body().args[0]); };
    const bool down = moves_with(axes_.rows);
    const bool across = moves_with(axes_.columns);
    if (down && across) {
      return value->has(kSameType) && !value->has(kCallsLibrary) && info(value->kind).cost == 1 &&
             ++operations_ <= kMostOperations &&
             std::ranges::all_of(value->operands, [&](Op* operand) { return take(operand); });
    }
    Op*& operand = down ? left : right;
    if (down == across || !moves_with(axes_.depth) || (operand && operand != value)) return false;
    operand = value;
    return true;
  }

  Axes axes_;
  DType dtype_;
  int operations_ = 0;
  bool found_;
};

// The plain Update that a block ends with, if all before it only computes.
const Op* closing_update(const Block& block) {
  const Op* last = block.ops.empty() ? nullptr : block.ops.back();
  const bool closes = last && last->is(Kind::Update) && !last->flag(kAtomic) &&
                      std::all_of(block.ops.begin(), block.ops.end() - 1, only_computes);
  return closes ? last : nullptr;
}

bool is_scheduled(const Op* loop) {
  return loop->flag(kScheduled) ||
         any_op(loop->body(), [](const Op* op) { return op->flag(kScheduled) && is_loop(op); });
}

// Operands are read long before the iterations that use them, and more than once.
bool writes_operands(const ProductLoops& product) {
  const Block& all = product.nest.loops[0]->body();
  return any_op(all, [&](const Op* read) {
    if (!read->is(Kind::Load) || (!depends_on(product.left, read) && !depends_on(product.right, read))) return false;
    return any_op(all, [&](const Op* op) { return op->has(kWrites) && may_alias(array_of(op), array_of(read)); });
  });
}

// A sequential loop over the depth, around the parallel loops over the columns and perhaps the rows.
struct OuterDepth {
  static std::optional<OuterDepth> match(const Context& context, const Op* loop) {
    const auto ends = [](const Block& block, const Op* last) {
      return block.ops.back() == last && std::all_of(block.ops.begin(), block.ops.end() - 1, only_computes);
    };
    if (!loop->is(Kind::For) || loop->attrs.mode != Mode::Serial || loop->body().ops.empty()) return std::nullopt;
    Op* inner = loop->body().ops.back();
    if (!is_parallel_loop(inner) || !ends(loop->body(), inner) || is_scheduled(loop)) return std::nullopt;
    const Nest nest(inner);
    const Op* around = loop->parent->owner;
    const bool within_rows = nest.loops.size() == 1;
    if (within_rows && (!around || !is_parallel_loop(around) || !ends(around->body(), loop))) return std::nullopt;
    const Op* update = closing_update(nest.body());
    if (!update || !is_memory_access(update) || depends_on(offset_of(update), loop->body().args[0]) ||
        array_of(update)->flag(kSelfOverlap) || (is_float(array_of(update)->dtype()) && !context.reorder))
      return std::nullopt;
    const auto interferes = [&](const Op* op) {
      return op->has(kFails) || (op->is(Kind::Load) && may_alias(array_of(op), array_of(update)));
    };
    const Axes axes{within_rows ? around : row_loop_of(nest), nest.innermost(), loop};
    if (any_op(loop->body(), interferes) || !std::ranges::all_of(nest.extents(), &Op::invariant) || !Term(axes, update))
      return std::nullopt;
    return OuterDepth{axes, nest, update};
  }

  Axes axes;
  Nest nest;
  const Op* update;
};

class DepthSinker : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Op* rewrite(Op* old) override {
    const std::optional<OuterDepth> found = OuterDepth::match(b.context(), old);
    if (!found || !found->axes.are_large(*this)) return copy(old);
    remark(b, Verdict::Rearranged, old, "moved innermost, as the depth of a product");
    const Op* update = found->update;
    const Kind combiner = update->attrs.combiner;
    b.loops(map(found->nest.extents()), Mode::Parallel, [&](const Ops& indices) {
      const auto enter = [&](Op* k) {
        read_in(old->body(), k);
        for (size_t level = 0; level < indices.size(); ++level)
          read_in(found->nest.loops[level]->body(), indices[level]);
      };
      Op* sum = b.var_holding(b.constant(identity(combiner, array_of(update)->dtype())));
      b.loop(map(old->operands[0]), Mode::Parallel, [&](Op* k) {
        enter(k);
        b.update(combiner, sum, map(stored_value(update)));
      });
      enter(b.index(0));
      b.update(combiner, map(array_of(update)), b.load(sum), {map(offset_of(update))});
    });
    return nullptr;
  }

  void read_in(const Block& block, Op* index) {
    start_block(block, {index});
    for (Op* op : block.ops) {
      if (op->is(Kind::Load)) emit(op);
    }
  }
};

}  // namespace

std::optional<ProductLoops> find_product(Op* loop) {
  return is_array_loop(loop) ? product_of_contract(Nest(loop)) : std::nullopt;
}

std::optional<ProductLoops> find_vector_product(Op* loop) {
  if (!is_array_loop(loop)) return std::nullopt;
  const Nest nest(loop);
  Op* contract = lone_contract(nest);
  if (!contract || is_small(contract->operands[0]) || is_small(nest.innermost()->operands[0])) return std::nullopt;
  const Ops& factors = contract->body().yields;
  for (const int left : {0, 1}) {
    if (!depends_on(factors[left], nest.body().args[0]))
      return ProductLoops{nest, contract, factors[left], factors[1 - left], nullptr, false};
  }
  return std::nullopt;
}

std::optional<ProductLoops> find_written_product(Rewriter& rewriter, Op* loop) {
  if (!is_parallel_loop(loop)) return std::nullopt;
  const Nest nest(loop);
  Op* reduction = nest.loops.size() < 2 ? nullptr : lone_reduction(nest);
  if (!reduction || is_scheduled(loop) || can_fail(reduction->body())) return std::nullopt;
  const Axes axes{row_loop_of(nest), nest.innermost(), reduction};
  std::optional<ProductLoops> product = product_of_contract(nest);
  const Op* update = reduction->is(Kind::For) ? closing_update(reduction->body()) : nullptr;
  if (update && array_of(update)->is(Kind::Var)) {
    if (const Term term(axes, update); term) product = ProductLoops{nest, reduction, term.left, term.right, update};
  }
  return product && !writes_operands(*product) && axes.are_large(rewriter) ? product : std::nullopt;
}

std::optional<Function> sink_depth_loops(const Function& function) {
  const auto matches = [&](const Op* op) { return OuterDepth::match(*function.context, op).has_value(); };
  return any_op(function.body(), matches) ? std::optional(DepthSinker(function).run()) : std::nullopt;
}

}  // namespace tilery::transform
