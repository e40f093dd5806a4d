#include "codegen/device/ptxas_faults.h"

#include <algorithm>

namespace tilery::codegen {

using ir::Kind;
using ir::Op;

bool may_negate_16_bits(const Lanewise& operation) {
  constexpr Kind kKinds[] = {Kind::Neg, Kind::Abs, Kind::Add,  Kind::Sub,    Kind::Mul,
                             Kind::Fma, Kind::Div, Kind::Cast, Kind::Bitcast};
  return operation.result == DType::I16 && bytes_of(operation.operand) > 1 &&
         std::ranges::count(kKinds, operation.op.kind) > 0;
}

Negations::Negations(const Op& launch) {
  for (bool grows = true; grows;) {
    grows = false;
    walk(launch.body(), [&](const Op* op) {
      if (op->is(Kind::Store) && array_of(op)->is(Kind::Var) && may_be_one(stored_value(op)))
        grows |= variables_.insert(array_of(op)).second;
    });
  }
}

bool Negations::must_hide(const Op& user, const Op* operand) const {
  const DType dtype = operand->dtype();
  // A compiler makes extremes of comparisons too. Those of uint64 are the bounds checks, which it leaves alone.
  const bool compares = (user.is(Kind::Lt) || user.is(Kind::Le)) && dtype != DType::U64;
  return (compares || user.is(Kind::Min) || user.is(Kind::Max)) && !is_float(dtype) && may_be_one(operand);
}

// Indices are in linear form, which shows their negations. Other arithmetic may simplify to one.
bool Negations::may_be_one(const Op* value, int depth) const {
  constexpr int kDeepest = 4;
  const bool is_index = value->dtype() == DType::Index;
  const auto is_negative = [](const Op* op) { return op->is(Kind::Const) && op->attrs.bits < 0; };
  if (is_float(value->dtype()) || value->dtype() == DType::Bool) return false;
  switch (value->kind) {
    case Kind::Neg: return true;
    case Kind::Sub: return !is_index || ir::is_constant(value->operands[0], 0);
    case Kind::Mul: return !is_index || std::ranges::any_of(value->operands, is_negative);
    case Kind::Abs:
    case Kind::Add:
    case Kind::Fma:
    case Kind::Div: return !is_index;
    case Kind::Select:
    case Kind::Shuffle:
      // Past a few of these, looking further would cost more than hiding.
      if (depth == kDeepest) return !is_index;
      return std::ranges::any_of(value->operands, [&](const Op* op) { return may_be_one(op, depth + 1); });
    case Kind::Cast:
    case Kind::Bitcast:
    case Kind::Assume:
    case Kind::Lane:
    case Kind::Splat: return may_be_one(value->operands[0], depth);
    case Kind::Load: return variables_.contains(array_of(value));
    default: return false;
  }
}

}  // namespace tilery::codegen
