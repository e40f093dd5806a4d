// Marks what matters, starting from effects, and sweeps the rest.
#include "ir/rewriter.h"

namespace tilery::ir {
namespace {

bool is_expression(const Op* op) {
  return op->type.form == Form::Tensor || op->is(Kind::Reduce) || op->is(Kind::Contract);
}

// The operation that must be live for this one to matter: itself if it always does, null if only its users decide.
const Op* reason_to_keep(const Op* op) {
  if (op->is(Kind::Free)) return array_of(op);
  if (op->has(kWrites) && !op->has(kEffect)) return array_of(op)->is(Kind::Param) ? op : array_of(op);
  if (!op->has(kEffect | kFails)) return nullptr;
  for (const Block* block = op->parent; block->owner; block = block->outer) {
    if (is_expression(block->owner)) return block->owner;
  }
  return op;
}

// Whether only what comes later in the text can read what this stores.
bool is_store_for_later(const Op* op) {
  if (!op->is(Kind::Store) || !array_of(op)->is(Kind::Var)) return false;
  const Block* block = op->parent;
  while (block != array_of(op)->parent && block->owner->is(Kind::If)) block = block->outer;
  return block == array_of(op)->parent;
}

void sweep(Block& block, const std::vector<bool>& live) {
  std::erase_if(block.ops, [&](const Op* op) { return !live[op->id]; });
  for (const Op* op : block.ops) {
    for (Block* region : op->regions) sweep(*region, live);
  }
}

}  // namespace

void remove_dead_code(Function& function) {
  std::vector<Ops> followers(function.op_count());
  std::vector<bool> live(function.op_count());
  std::unordered_map<const Op*, Ops> unread;  // The stores to each Var since it was last used otherwise.
  Ops pending;
  const auto keep = [&](Op* op) {
    if (op && !live[op->id]) {
      live[op->id] = true;
      pending.push_back(op);
    }
  };
  for (const Block* block : {&function.prologue(), &function.body()}) {
    walk(*block, [&](Op* op) {
      if (is_store_for_later(op)) return unread[array_of(op)].push_back(op);
      for (const Op* operand : op->operands) {
        if (!operand->is(Kind::Var)) continue;
        if (const auto stores = unread.extract(operand))
          std::ranges::copy(stores.mapped(), std::back_inserter(followers[operand->id]));
      }
      const Op* reason = reason_to_keep(op);
      if (reason == op) keep(op);
      if (reason && reason != op) followers[reason->id].push_back(op);
    });
  }
  while (!pending.empty()) {
    const Op* op = pending.back();
    pending.pop_back();
    keep(op->parent->owner);
    for (Op* operand : op->operands) keep(operand);
    for (Op* follower : followers[op->id]) keep(follower);
    for (const Block* region : op->regions) {
      for (Op* value : region->yields) keep(value);
    }
  }
  sweep(function.prologue(), live);
  sweep(function.body(), live);
}

}  // namespace tilery::ir
