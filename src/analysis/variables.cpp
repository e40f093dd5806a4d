#include "analysis/variables.h"

#include <utility>

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;

constexpr size_t kMostConjuncts = 8;

bool is_followed(const Op* op) {
  if (!is_access(op) || !array_of(op)->is(Kind::Var)) return false;
  return array_of(op)->dtype() == DType::Index || array_of(op)->dtype() == DType::Bool;
}

}  // namespace

Variables::Variables(const ir::Function& function) { visit(function.body()); }

const Op* Variables::origin(const Op* access) const {
  const auto found = seen_.find(access);
  return found == seen_.end() ? nullptr : found->second.value;
}

std::vector<const Op*> Variables::conjuncts(const Op* condition) const {
  const auto found = seen_.find(condition);
  return found == seen_.end() || found->second.implies.empty() ? std::vector{condition} : found->second.implies;
}

void Variables::visit(const ir::Block& block) {
  for (const Op* op : block.ops) {
    if (is_followed(op)) visit_access(op);
    if (!op->regions.empty()) visit_regions(op);
  }
}

void Variables::visit_access(const Op* access) {
  Held& held = held_[array_of(access)];
  if (access->is(Kind::Load) && !held.value) held.value = access;
  if (access->has(ir::kReads)) seen_[access] = held;
  if (access->has(ir::kWrites)) held = {access->is(Kind::Store) ? stored_value(access) : nullptr};
}

void Variables::visit_regions(const Op* op) {
  std::unordered_map<const Op*, Held> on_entry;  // Of the Vars that it writes.
  for (const ir::Block* region : op->regions) {
    walk(*region, [&](const Op* inner) {
      if (!is_followed(inner) || !inner->has(ir::kWrites)) return;
      on_entry[array_of(inner)] = op->is(Kind::If) ? held_[array_of(inner)] : Held{};
    });
  }
  for (const auto& [var, held] : on_entry) held_[var] = held;
  visit(op->body());
  std::unordered_map<const Op*, const Op*> if_true;
  if (op->is(Kind::If)) {
    for (const auto& [var, held] : on_entry) if_true[var] = std::exchange(held_[var], held).value;
  }
  if (op->regions.size() > 1) visit(*op->regions[1]);
  for (const auto& [var, held] : on_entry) {
    const Op* if_false = std::exchange(held_[var], {}).value;
    if (var->dtype() != DType::Bool || !if_true[var] || !if_false) continue;
    if (if_false != op->operands[0] && !is_constant(if_false, 0)) continue;
    std::vector<const Op*>& implies = held_[var].implies = conjuncts(op->operands[0]);
    for (const Op* each : conjuncts(if_true[var])) {
      if (implies.size() < kMostConjuncts) implies.push_back(each);
    }
  }
}

}  // namespace tilery::analysis
