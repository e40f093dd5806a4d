#include "transform/contraction.h"

#include <algorithm>

#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

std::optional<ContractionNest> ContractionNest::match(Rewriter& rewriter, Op* loop) {
  if (!loop->is(Kind::For) || loop->attrs.mode != Mode::Array) return std::nullopt;
  Nest nest(loop);
  const Ops& body = nest.body().ops;
  const auto contract = std::ranges::find_if_not(body, is_light);
  if (nest.loops.size() < 2 || contract == body.end() || !(*contract)->is(Kind::Contract)) return std::nullopt;
  if (inside((*contract)->operands[0], loop->body()) || !accumulators_of(loop).empty()) return std::nullopt;
  const auto straight = [](const Op* op) { return op->regions.empty(); };
  if (!std::all_of(contract + 1, body.end(), straight) || !std::ranges::all_of((*contract)->body().ops, is_light)) {
    return std::nullopt;
  }
  const Op* row_loop = nest.loops[nest.loops.size() - 2];
  // Products of small matrices are better unrolled, with lanes across the long axis.
  const int small_axes =
      is_small((*contract)->operands[0]) + is_small(row_loop->operands[0]) + is_small(nest.innermost()->operands[0]);
  if (small_axes >= 2) return std::nullopt;
  const Ops& factors = (*contract)->body().yields;
  for (const int left : {0, 1}) {
    if (!depends_on(factors[left], nest.body().args[0]) && !depends_on(factors[1 - left], row_loop->body().args[0])) {
      return ContractionNest(rewriter, nest, *contract, left);
    }
  }
  return std::nullopt;
}

ContractionNest::ContractionNest(Rewriter& rewriter, Nest nest, Op* contract, int left_side)
    : batch(rewriter.map(nest.extents())),
      rows(batch[batch.size() - 2]),
      columns(batch.back()),
      depth(rewriter.map(contract->operands[0])),
      operand_type(contract->body().yields[0]->dtype()),
      sum_type(contract->dtype()),
      rewriter_(rewriter),
      nest_(std::move(nest)),
      contract_(contract),
      left_side_(left_side) {
  batch.resize(batch.size() - 2);
}

// Everything before the Contract is copied each time; what the caller does not need is dead.
void ContractionNest::enter(const Ops& batch_index, Op* i, Op* j) const {
  Ops indices = batch_index;
  indices.push_back(i);
  nest_.enter(rewriter_, indices);
  rewriter_.start_block(nest_.body(), {j});
  for (Op* op : nest_.body().ops) {
    if (op == contract_) break;
    if (!op->has(kPure)) rewriter_.emit(op);
  }
}

Op* ContractionNest::operand(int side, Op* k) const { return rewriter_.inline_block(contract_->body(), {k})[side]; }

Op* ContractionNest::left(const Ops& batch_index, Op* i, Op* k) const {
  enter(batch_index, i, rewriter_.builder().index(0));
  return operand(left_side_, k);
}

Op* ContractionNest::right(const Ops& batch_index, Op* k, Op* j) const {
  enter(batch_index, rewriter_.builder().index(0), j);
  return operand(1 - left_side_, k);
}

void ContractionNest::finish(const Ops& batch_index, Op* i, Op* j, Op* sum) const {
  enter(batch_index, i, j);
  rewriter_.bind(contract_, sum);
  const Ops& body = nest_.body().ops;
  for (auto op = std::ranges::find(body, contract_) + 1; op != body.end(); ++op) {
    if (!(*op)->has(kPure)) rewriter_.emit(*op);
  }
}

bool ContractionNest::can_fail() const {
  return any_op(nest_.loops[0]->body(), [](const Op* op) { return op->has(kFails); });
}

std::optional<ContractionNest::Plain> ContractionNest::plain(const Ops& batch_index, bool left) const {
  const int side = left ? left_side_ : 1 - left_side_;
  const Op* load = contract_->body().yields[side];
  if (!load->is(Kind::Load) || !is_memory_access(load) || array_of(load)->flag(kByteStrides) || can_fail())
    return std::nullopt;
  const Op* outer = nest_.loops[nest_.loops.size() - (left ? 2 : 1)]->body().args[0];
  Op* outer_stride = stride_along(rewriter_, offset_of(load), outer);
  Op* depth_stride = stride_along(rewriter_, offset_of(load), contract_->body().args[0]);
  if (!outer_stride || !depth_stride) return std::nullopt;
  Op* zero = rewriter_.builder().index(0);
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
    const std::optional<ContractionNest> product = ContractionNest::match(*this, old);
    if (!product || product->sum_type == DType::Bool) return copy(old);
    const Origin origin(b, product->contract());
    if (!target_.is_device()) {
      lower_on_vector_registers(*this, *product, target_);
    } else if (!reached_by_host(old) || product->can_fail()) {
      return copy(old);
    } else if (!lower_on_tensor_cores(*this, *product, target_)) {
      lower_on_shared_memory(*this, *product, target_);
    }
    return nullptr;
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
  return ContractionLowering(function, target).run();
}

}  // namespace tilery::transform
