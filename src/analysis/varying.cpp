#include "analysis/varying.h"

#include <algorithm>

#include "ir/linear.h"

namespace tilery::analysis {

using namespace ir;

Varying::Varying(const Op* loop) : loop_(loop), varying_{loop->body().args[0]} {
  // Variables carry differences backwards round inner loops. The set only grows, so this ends.
  for (size_t known = 0; known != varying_.size();) {
    known = varying_.size();
    walk(loop->body(), [&](const Op* op) {
      if (varies(op)) varying_.insert(op);
      if (!op->has(kWrites)) return;
      const Op* array = array_of(op);
      if (inside(array, loop->body()) && ((*this)(op) || diverges_within(op, *array->parent))) varying_.insert(array);
    });
  }
}

bool Varying::varies(const Op* op) const {
  if (op->is(Kind::Atomic) || std::ranges::any_of(op->operands, std::cref(*this))) return true;
  return !op->regions.empty() && std::ranges::any_of(op->body().yields, std::cref(*this));
}

bool Varying::diverges_within(const Op* op, const Block& scope) const {
  for (const Block* block = op->parent; block != &scope; block = block->outer) {
    if ((*this)(block->owner)) return true;
  }
  return false;
}

std::optional<int64_t> Varying::stride(Op* offset) const {
  const Op* index = loop_->body().args[0];
  const Linear sum = linear_form(offset);
  const auto irregular = [&](const Linear::Term& term) { return term.atom != index && (*this)(term.atom); };
  return std::ranges::any_of(sum.terms, irregular) ? std::nullopt : std::optional(sum.factor_of(index));
}

}  // namespace tilery::analysis
