#include "ir/ir.h"

#include <unordered_set>

namespace tilery::ir {

std::span<const OpInfo> op_table() {
  static constexpr OpInfo kTable[] = {
      {"argument", 0, 0, 0, 0},
#define OP(kind, spelling, operands, regions, traits, cost) {spelling, operands, regions, traits, cost},
#include "ir/ops.def"
#undef OP
  };
  return kTable;
}

Function::Function(std::shared_ptr<Context> context, Stage stage)
    : context(std::move(context)),
      stage(stage),
      prologue_(new_block(nullptr, nullptr)),
      body_(new_block(nullptr, prologue_)) {}

Op* Function::new_op(Kind kind, Type type) {
  Op& op = ops_.emplace_back();
  op.kind = kind;
  op.type = type;
  op.id = op_count() - 1;
  return &op;
}

Block* Function::new_block(Op* owner, Block* outer) {
  return &blocks_.emplace_back(Block{.owner = owner, .outer = outer, .depth = outer ? outer->depth + 1 : 0});
}

bool inside(const Op* op, const Block& block) {
  const Block* around = op->parent;
  while (around->depth > block.depth) around = around->outer;
  return around == &block;
}

std::optional<int64_t> constant_of(const Op* op) {
  if (op->is(Kind::Const) && !is_float(op->dtype())) return op->attrs.bits;
  return std::nullopt;
}

bool is_access(const Op* op) {
  return op->is(Kind::Load) || op->is(Kind::Store) || op->is(Kind::Update) || op->is(Kind::Atomic);
}

std::span<Op* const> subscripts_of(const Op* access) {
  return std::span(access->operands).subspan(access->is(Kind::Load) ? 1 : is_conditional_swap(access) ? 3 : 2);
}

std::span<Op* const> shape_of(const Op* array) {
  return std::span(array->operands).first(array->operands.size() / (array->is(Kind::Tensor) ? 1 : 2));
}

std::span<Op* const> strides_of(const Op* array) {
  return std::span(array->operands).subspan(array->operands.size() / 2);
}

bool may_alias(const Op* array, const Op* other) {
  return array == other || (array->attrs.group != 0 && array->attrs.group == other->attrs.group);
}

Ops captures(const Block& region) {
  Ops found;
  std::unordered_set<const Op*> seen;
  const auto note = [&](const Ops& used) {
    for (Op* value : used) {
      if (!value->is(Kind::Const) && !inside(value, region) && seen.insert(value).second) found.push_back(value);
    }
  };
  walk(region, [&](const Op* op) {
    note(op->operands);
    for (const Block* inner : op->regions) note(inner->yields);
  });
  note(region.yields);
  return found;
}

}  // namespace tilery::ir
