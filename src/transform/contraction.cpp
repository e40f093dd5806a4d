#include "transform/contraction.h"

#include <algorithm>

#include "ir/choices.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

ContractionNest::ContractionNest(Rewriter& rewriter, const ProductLoops& loops)
    : batch(rewriter.map(loops.nest.extents())),
      rows(loops.has_rows ? batch[batch.size() - 2] : rewriter.builder().index(1)),
      columns(batch.back()),
      depth(rewriter.map(loops.contract->operands[0])),
      operand_type(loops.left->dtype()),
      sum_type(compute_type(operand_type)),
      rewriter_(rewriter),
      nest_(loops.nest),
      contract_(loops.contract),
      left_(loops.left),
      right_(loops.right),
      update_(loops.update),
      has_rows_(loops.has_rows) {
  batch.resize(batch.size() - (has_rows_ ? 2 : 1));
}

std::optional<ContractionNest> ContractionNest::match(Rewriter& rewriter, Op* loop) {
  const std::optional<ProductLoops> found = find_product(loop);
  return found ? std::optional(ContractionNest(rewriter, *found)) : std::nullopt;
}

Op* ContractionNest::empty_sum(Type type) const {
  Builder& b = rewriter_.builder();
  return update_ ? b.constant(identity(combiner(), type.dtype), type.lanes) : b.integer(type, 0);
}

Op* ContractionNest::term(Op* left, Op* right) const {
  Builder& b = rewriter_.builder();
  const std::function<Op*(Op*)> rebuild = [&](Op* old) {
    if (old == left_ || old == right_) return old == left_ ? left : right;
    if (old->invariant()) return rewriter_.map(old);
    Ops operands;
    for (Op* operand : old->operands) operands.push_back(rebuild(operand));
    return b.apply(old->kind, operands, old->attrs);
  };
  return update_ ? rebuild(stored_value(update_)) : b.mul(left, right);
}

const Op* ContractionNest::old_index(Side side) const {
  if (side == Side::Right) return nest_.body().args[0];
  return has_rows_ ? nest_.loops[nest_.loops.size() - 2]->body().args[0] : nullptr;
}

std::array<Op*, 3> ContractionNest::largest_extents() const {
  const auto largest = [&](const Op* loop) {
    Op* bound = upper_bound(rewriter_, loop->operands[0], 0);
    return bound ? bound : rewriter_.map(loop->operands[0]);
  };
  return {has_rows_ ? largest(old_index(Side::Left)->parent->owner) : rows, largest(nest_.innermost()),
          largest(contract_)};
}

Ops ContractionNest::moving_loads(Side side) const {
  const Op* outer = old_index(side);
  Ops loads;
  std::ranges::copy_if(contract_->body().ops, std::back_inserter(loads), [&](const Op* op) {
    return op->is(Kind::Load) && is_memory_access(op) && depends_on(old_factor(side), op) &&
           depends_on(op, contract_->body().args[0]) && (!outer || depends_on(op, outer));
  });
  return loads;
}

void ContractionNest::fetch_ahead(Side side, Op* outer, Op* terms) const {
  Builder& b = rewriter_.builder();
  for (const Op* load : moving_loads(side)) {
    Op* across = old_index(side) ? stride_along(rewriter_, offset_of(load), old_index(side)) : nullptr;
    Op* along = stride_along(rewriter_, offset_of(load), contract_->body().args[0]);
    if (!across || !along) continue;
    Op* offset = b.add(rewriter_.map(offset_of(load)), b.add(b.mul(across, outer), b.mul(along, terms)));
    b.make(Kind::Prefetch, {}, {rewriter_.map(array_of(load)), offset}, {.count = 1});
  }
}

Op* is_all_finite(Builder& b, const Factor& factor) {
  const auto in_memory_order = [&](Ops axes) {
    if (factor.grain == Grain::Outer) std::swap(axes.back(), axes[axes.size() - 2]);
    return axes;
  };
  Op* finite = b.var_holding(b.integer(value_type(DType::I32), 1));
  b.loops(in_memory_order(factor.extents), Mode::Array, [&](const Ops& at) {
    Op* value = factor.element(in_memory_order(at));
    b.update(Kind::Min, finite, b.cast(b.is_finite(b.cast(value, compute_type(value->dtype()))), DType::I32));
  });
  return b.cast(b.load(finite), DType::Bool);
}

// Each load votes for the index with the shorter constant stride.
Grain grain_of(Rewriter& rewriter, const Ops& loads, const Op* outer, const Op* depth) {
  const auto step = [&](const Op* load, const Op* index) {
    const Op* stride = index ? stride_along(rewriter, offset_of(load), index) : nullptr;
    return stride && stride->is(Kind::Const) ? std::abs(stride->attrs.bits) : INT64_MAX;
  };
  int for_depth = 0;
  for (const Op* load : loads)
    for_depth += step(load, depth) < step(load, outer) ? 1 : step(load, depth) > step(load, outer) ? -1 : 0;
  return for_depth > 0 ? Grain::Depth : for_depth < 0 ? Grain::Outer : Grain::Neither;
}

std::pair<Op*, Op*> place_in_bands(Builder& b, Op* n, Op* down, Op* across, int64_t band) {
  // No number reaches the bound, which only keeps the division as narrow as the numbers.
  Op* per_band = b.max(b.min(b.mul(across, band), b.index(std::min(n->range.high, INT64_MAX - 1) + 1)), b.index(1));
  Op* first = b.mul(b.floor_div(n, per_band), band);
  Op* within = b.mod(n, per_band);
  Op* height = b.max(b.min(b.sub(down, first), b.index(band)), b.index(1));
  return {b.add(first, b.mod(within, height)), b.floor_div(within, height)};
}

Grain ContractionNest::grain(Side side) const {
  return grain_of(rewriter_, moving_loads(side), old_index(side), contract_->body().args[0]);
}

Factor ContractionNest::factor(Side side) const {
  const bool is_left = side == Side::Left;
  Factor factor{.value = old_factor(side), .extents = batch, .grain = grain(side)};
  for (size_t level = 0; level < batch.size(); ++level) factor.indices.push_back(nest_.loops[level]->body().args[0]);
  factor.indices.push_back(nest_.loops[batch.size() + (is_left ? 0 : 1)]->body().args[0]);
  factor.indices.push_back(contract_->body().args[0]);
  factor.extents.insert(factor.extents.end(), {is_left ? rows : columns, depth});
  factor.element = [this, is_left](const Ops& at) {
    const Ops matrix(at.begin(), at.end() - 2);
    Op* outer = at[matrix.size()];
    return is_left ? left(matrix, outer, at.back()) : right(matrix, at.back(), outer);
  };
  return factor;
}

DType ContractionNest::narrowest_type(Side side) const {
  const Op* factor = old_factor(side);
  const DType before = factor->is(Kind::Cast) ? factor->operands[0]->dtype() : factor->dtype();
  const bool widened =
      !update_ && is_integer(before) && is_integer(factor->dtype()) && bytes_of(before) < bytes_of(factor->dtype());
  return widened ? before : factor->dtype();
}

// Everything before the Contract is copied each time; what the caller does not need is dead.
void ContractionNest::enter(const Ops& batch_index, Op* i, Op* j) const {
  Ops indices = batch_index;
  if (has_rows_) indices.push_back(i);
  nest_.enter(rewriter_, indices);
  rewriter_.start_block(nest_.body(), {j});
  for (Op* op : nest_.body().ops) {
    if (op == contract_) break;
    if (!op->has(kPure)) rewriter_.emit(op);
  }
}

Op* ContractionNest::operand(Side side, Op* k) const {
  rewriter_.start_block(contract_->body(), {k});
  for (Op* op : contract_->body().ops) {
    if (!op->has(kPure) && op != update_) rewriter_.emit(op);
  }
  return rewriter_.map(old_factor(side));
}

Op* ContractionNest::left(const Ops& batch_index, Op* i, Op* k) const {
  enter(batch_index, i, rewriter_.builder().index(0));
  return operand(Side::Left, k);
}

Op* ContractionNest::right(const Ops& batch_index, Op* k, Op* j) const {
  enter(batch_index, rewriter_.builder().index(0), j);
  return operand(Side::Right, k);
}

void ContractionNest::finish(const Ops& batch_index, Op* i, Op* j, Op* sum) const {
  enter(batch_index, i, j);
  if (update_) {
    rewriter_.builder().combine_into(combiner(), rewriter_.map(array_of(update_)), sum);
  } else {
    rewriter_.bind(contract_, sum);
  }
  const Ops& body = nest_.body().ops;
  for (auto op = std::ranges::find(body, contract_) + 1; op != body.end(); ++op) {
    if (!(*op)->has(kPure)) rewriter_.emit(*op);
  }
}

void ContractionNest::in_pieces(Op* most, const std::function<void()>& lower) {
  Builder& b = rewriter_.builder();
  piece_depth_ = b.mul(b.max(b.ceil_div(b.ceil_div(depth, most), kDepthUnit), b.index(1)), kDepthUnit);
  pieces_each_ = b.max(b.ceil_div(depth, piece_depth_), b.index(1));
  Op* per_piece = b.mul(rows, columns);
  piece_sums_ = b.alloc(sum_type, {b.mul(pieces(), per_piece)});
  lower();
  b.loops(Ops{b.product(batch), rows, columns}, Mode::Array, [&](const Ops& at) {
    Op* total = b.var_holding(empty_sum(value_type(sum_type)));
    b.loop(pieces_each_, Mode::Array, [&](Op* n) {
      Op* first = b.mul(b.add(b.mul(at[0], pieces_each_), n), per_piece);
      b.update(Kind::Add, total, b.load(piece_sums_, {b.add(first, b.add(b.mul(at[1], columns), at[2]))}));
    });
    finish(unflatten(b, at[0], batch), at[1], at[2], b.load(total));
  });
  piece_sums_ = pieces_each_ = nullptr;
}

Op* ContractionNest::pieces() const {
  Builder& b = rewriter_.builder();
  return pieces_each_ ? b.mul(b.product(batch), pieces_each_) : b.product(batch);
}

ContractionNest::Piece ContractionNest::piece(Op* n) const {
  Builder& b = rewriter_.builder();
  if (!piece_sums_) return {unflatten(b, n, batch), n, b.index(0), depth};
  Op* first = b.mul(b.mod(n, pieces_each_), piece_depth_);
  return {unflatten(b, b.floor_div(n, pieces_each_), batch), n, first, b.min(piece_depth_, b.sub(depth, first))};
}

void ContractionNest::finish(const Piece& piece, Op* i, Op* j, Op* sum) const {
  if (!piece_sums_) return finish(piece.batch, i, j, sum);
  Builder& b = rewriter_.builder();
  b.store(piece_sums_, sum, {b.add(b.mul(b.add(b.mul(piece.number, rows), i), columns), j)});
}

std::optional<ContractionNest::PlainResult> ContractionNest::plain_result(const Ops& batch_index) const {
  const Ops& body = nest_.body().ops;
  const Op* store = body.back();
  const auto is_pure = [](const Op* op) { return op->has(kPure); };
  if (!store->is(Kind::Store) || !is_memory_access(store) || stored_value(store) != contract_ || can_fail() ||
      array_of(store)->flag(kByteStrides | kSelfOverlap) ||
      !std::all_of(std::ranges::find(body, contract_) + 1, body.end() - 1, is_pure))
    return std::nullopt;
  Op* zero = rewriter_.builder().index(0);
  const Op* column_stride = stride_along(rewriter_, offset_of(store), old_index(Side::Right));
  Op* row_stride = has_rows_ ? stride_along(rewriter_, offset_of(store), old_index(Side::Left)) : zero;
  if (!row_stride || !column_stride || !is_constant(column_stride, 1)) return std::nullopt;
  enter(batch_index, zero, zero);
  return PlainResult{rewriter_.map(array_of(store)), rewriter_.map(offset_of(store)), row_stride};
}

int ContractionNest::epilogue_cost() const {
  int cost = 0;
  for (const Op* op : nest_.body().ops) cost += op->dtype() == DType::Index ? 0 : info(op->kind).cost;
  return cost;
}

bool ContractionNest::can_fail() const { return ir::can_fail(nest_.loops[0]->body()); }

std::optional<ContractionNest::Plain> ContractionNest::plain(const Ops& batch_index, bool left) const {
  const Side side = left ? Side::Left : Side::Right;
  const Op* load = old_factor(side);
  if (!load->is(Kind::Load) || !is_memory_access(load) || array_of(load)->flag(kByteStrides) || can_fail())
    return std::nullopt;
  Op* zero = rewriter_.builder().index(0);
  const Op* outer = old_index(side);
  Op* outer_stride = outer ? stride_along(rewriter_, offset_of(load), outer) : zero;
  Op* depth_stride = stride_along(rewriter_, offset_of(load), contract_->body().args[0]);
  if (!outer_stride || !depth_stride) return std::nullopt;
  enter(batch_index, zero, zero);
  operand(side, zero);
  return Plain{rewriter_.map(array_of(load)), rewriter_.map(offset_of(load)), outer_stride, depth_stride};
}

namespace {

class ContractionLowering : public Rewriter {
 public:
  ContractionLowering(const Function& function, const Target& target) : Rewriter(function), target_(target) {}

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::Contract)) return as_reduction(old);
    std::optional<ProductLoops> loops = find_product(old);
    if (!loops && !target_.is_device()) loops = find_written_product(*this, old);
    if (!loops && !target_.is_device()) loops = find_vector_product(old);
    if (!loops || loops->left->dtype() == DType::Bool) return copy(old);
    ContractionNest product(*this, *loops);
    const Origin origin(b, product.contract());
    if (!target_.is_device()) {
      if (!lower_on_vector_registers(*this, product, target_)) return copy(old);
    } else if (!reached_by_host(old) || product.can_fail()) {
      if (product.can_fail() || old->flag(kScheduled) || !lower_within_team(*this, product)) return copy(old);
    } else if (Op* pieces = pieces_to_fill_device(product)) {
      remark(b, Verdict::Rearranged, product.contract(), "pieces of its depth are summed apart, then in a fixed order");
      product.in_pieces(pieces, [&] { lower_on_device(product); });
    } else {
      lower_on_device(product);
    }
    return nullptr;
  }

  void lower_on_device(const ContractionNest& product) {
    if (!lower_on_warpgroups(*this, product, target_) && !lower_on_tensor_cores(*this, product, target_))
      lower_on_shared_memory(*this, product, target_);
  }

  // Null if the result's tiles are enough, or the depth does not repay a second launch.
  Op* pieces_to_fill_device(const ContractionNest& product) {
    constexpr int kTile = 128;
    const int64_t shallowest = is_half(product.operand_type) ? 512 : 128;
    Op* tiles =
        b.mul(b.mul(b.ceil_div(product.rows, kTile), b.ceil_div(product.columns, kTile)), b.product(product.batch));
    if (!b.context().reorder ||
        !holds(b, b.both(b.le(tiles, b.index(target_.cores / 2)), b.le(b.index(4 * shallowest), product.depth))))
      return nullptr;
    const bool is_narrow = holds(b, b.le(b.min(product.rows, product.columns), b.index(kTile / 2)));
    const int64_t each =
        choose(b, product.contract(), "depth_pieces", is_narrow || !is_half(product.operand_type) ? 2 : 1, {0, 1, 2, 4},
               "its result has too few tiles for the multiprocessors");
    if (each == 0) return nullptr;
    Op* fitting = b.floor_div(b.index(each * target_.cores), b.max(tiles, b.index(1)));
    return b.max(b.min(fitting, b.floor_div(product.depth, shallowest)), b.index(1));
  }

  Op* as_reduction(const Op* contract) {
    const DType dtype = contract->dtype();
    const Kind combiner = dtype == DType::Bool ? Kind::Or : Kind::Add;
    Op* sum = b.var_holding(b.integer(contract->type, 0));
    b.loop(map(contract->operands[0]), Mode::Array, [&](Op* k) {
      const Ops factors = inline_block(contract->body(), {k});
      b.update(combiner, sum,
               b.apply(dtype == DType::Bool ? Kind::And : Kind::Mul,
                       {b.cast(factors[0], dtype), b.cast(factors[1], dtype)}));
    });
    return b.load(sum);
  }

  const Target& target_;
};

}  // namespace

Function lower_contractions(const Function& function, const Target& target) {
  const std::optional<Function> sunk = target.is_device() ? std::nullopt : sink_depth_loops(function);
  return ContractionLowering(sunk ? *sunk : function, target).run();
}

}  // namespace tilery::transform
