#include "ir/rewriter.h"

#include <utility>

namespace tilery::ir {

Origin::Origin(Builder& builder, const Op* old)
    : builder_(builder),
      source_(std::exchange(builder.source, old->source)),
      loop_name_(std::exchange(builder.loop_name, old->is(Kind::For) || old->is(Kind::Tile)
                                                      ? std::string_view(old->attrs.text)
                                                      : std::string_view())) {}

Origin::~Origin() {
  builder_.source = source_;
  builder_.loop_name = loop_name_;
}

Rewriter::Rewriter(const Function& old, Stage stage)
    : old_function(old), new_function(old.context, stage), b(new_function), values_(old.op_count()) {}

Function Rewriter::run() {
  inline_block(old_function.prologue());
  inline_block(old_function.body());
  remove_dead_code(new_function);
  return std::move(new_function);
}

Op* Rewriter::map(Op* old) {
  const Op* known = values_[old->id];
  // A dear operation may have been copied under a condition that has ended since.
  if (old->has(kPure) && (!known || !known->parent->open)) emit(old);
  expect(values_[old->id] != nullptr, "a pass uses a value that it has not copied");
  return values_[old->id];
}

Ops Rewriter::map(std::span<Op* const> old) {
  Ops values;
  values.reserve(old.size());
  for (Op* op : old) values.push_back(map(op));
  return values;
}

Op* Rewriter::map(const Linear& old) {
  Op* total = b.index(old.constant);
  for (const auto& [atom, factor] : old.terms) total = b.add(total, b.mul(map(atom), factor));
  return total;
}

void Rewriter::start_block(const Block& old, const Ops& args) {
  for (const Op* op : old.ops) values_[op->id] = nullptr;
  for (size_t i = 0; i < args.size(); ++i) bind(old.args[i], args[i]);
}

void Rewriter::emit(Op* old) {
  const Origin origin(b, old);
  bind(old, rewrite(old));
}

Ops Rewriter::inline_block(const Block& old, const Ops& args) {
  start_block(old, args);
  for (Op* op : old.ops) {
    if (!op->has(kPure)) emit(op);
  }
  return map(old.yields);
}

Op* Rewriter::copy(Op* old, Attributes attrs) {
  Ops operands = map(old->operands);
  if (old->regions.empty()) return b.make(old->kind, old->type, std::move(operands), std::move(attrs));
  if (old->is(Kind::If) && operands[0]->is(Kind::Const)) {
    inline_block(*old->regions[is_constant(operands[0], 1) ? 0 : 1]);
    return nullptr;
  }
  if (old->is(Kind::For) && operands[0]->range.high <= 0) return nullptr;
  const Op* op = b.begin(old->kind, old->type, std::move(operands), std::move(attrs));
  for (int region = 0; region < std::ssize(old->regions); ++region) {
    b.enter(region);
    b.yield(inline_block(*old->regions[region], op->regions[region]->args));
  }
  return b.end();
}

}  // namespace tilery::ir
