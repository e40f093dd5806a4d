// The two rewrites of floating-point arithmetic that the language allows, besides the order of reductions.
#include <algorithm>

#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

// The operations that use each value; a region's owner uses what it yields.
std::vector<Ops> users_in(const Function& function) {
  std::vector<Ops> users(function.op_count());
  for (const Block* block : {&function.prologue(), &function.body()}) {
    walk(*block, [&](Op* op) {
      for (const Op* operand : op->operands) users[operand->id].push_back(op);
      for (const Block* region : op->regions) {
        for (const Op* value : region->yields) users[value->id].push_back(op);
      }
    });
  }
  return users;
}

class MultiplyAddFuser : public Rewriter {
 public:
  explicit MultiplyAddFuser(const Function& function) : Rewriter(function), users_(users_in(function)) {}

 private:
  static bool is_product(const Op* op) {
    return op->is(Kind::Mul) || ((op->is(Kind::Neg) || op->is(Kind::Splat)) && is_product(op->operands[0]));
  }

  Op* rewrite(Op* old) override {
    if (!(old->is(Kind::Add) || old->is(Kind::Sub)) || !is_float(old->dtype()) || old->invariant()) return copy(old);
    const Ops& terms = old->operands;
    // Rounding one of two equal products and not the other would make their difference non-zero.
    const bool negates = old->is(Kind::Sub) || terms[0]->is(Kind::Neg) || terms[1]->is(Kind::Neg);
    if (negates && is_product(terms[0]) && is_product(terms[1])) return copy(old);
    for (const int side : {1, 0}) {
      const Op* product = terms[side];
      if (!product->is(Kind::Mul) || product->parent != old->parent || users_[product->id].size() != 1) continue;
      Ops operands = map(product->operands);
      operands.push_back(map(terms[1 - side]));
      Op*& negated = operands[side == 0 ? 2 : 1];
      if (old->is(Kind::Sub)) negated = b.apply(Kind::Neg, {negated});
      return b.apply(Kind::Fma, operands);
    }
    return copy(old);
  }

  std::vector<Ops> users_;
};

class HalfRelaxer : public Rewriter {
 public:
  explicit HalfRelaxer(const Function& function) : Rewriter(function), kept_in_half_(function.op_count()) {
    const std::vector<Ops> users = users_in(function);
    Ops values;
    walk(function.body(), [&](Op* op) { values.push_back(op); });
    for (auto op = values.rbegin(); op != values.rend(); ++op) {
      kept_in_half_[(*op)->id] =
          (*op)->type == value_type(DType::F32) && std::ranges::all_of(users[(*op)->id], [&](const Op* user) {
            if (user->is(Kind::Cast)) return is_half(user->dtype());
            const bool smooth = user->is(Kind::Add) || user->is(Kind::Sub) || user->is(Kind::Mul) ||
                                user->is(Kind::Neg) || user->is(Kind::Div) || user->is(Kind::Max) ||
                                user->is(Kind::Min);
            return smooth && kept_in_half_[user->id];
          });
    }
  }

 private:
  Op* rewrite(Op* old) override {
    if (!kept_in_half_[old->id] || !(old->is(Kind::Div) || old->is(Kind::Sqrt) || old->has(kCallsLibrary)))
      return copy(old);
    if (!old->is(Kind::Div) || old->operands[1]->parent == old->parent) return copy(old, {.flags = kApproximate});
    // The reciprocal of a subnormal number would overflow, so both sides are scaled up first.
    Op* divisor = map(old->operands[1]);
    const auto real = [&](double value) { return b.real(old->type, value); };
    Op* scale = b.select(b.lt(b.apply(Kind::Abs, {divisor}), real(0x1p-126)), real(0x1p24), real(1));
    return b.mul(b.mul(map(old->operands[0]), scale), b.apply(Kind::Div, {real(1), b.mul(divisor, scale)}));
  }

  std::vector<bool> kept_in_half_;
};

bool may_relax(const Context& context) { return context.reorder && !context.rounds_each_operation; }

}  // namespace

Function fuse_multiply_add(const Function& function, const Target& target) {
  return may_relax(*function.context) && target.has_fma ? MultiplyAddFuser(function).run() : Rewriter(function).run();
}

Function relax_half_results(const Function& function, const Target& /*target*/) {
  return may_relax(*function.context) ? HalfRelaxer(function).run() : Rewriter(function).run();
}

}  // namespace tilery::transform
