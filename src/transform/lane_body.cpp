#include "transform/lane_body.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/fold.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

int64_t capacity_of(const Op* array) { return std::max<int64_t>(array->operands[0]->range.high, 1); }

// The Updates of an If whose sides do nothing but combine a value each into one variable; else none.
Ops alternative_updates(const Op* branch) {
  Ops updates;
  for (const Block* region : branch->regions) {
    if (region->ops.size() != 1 || !region->ops[0]->is(Kind::Update)) return {};
    updates.push_back(region->ops[0]);
  }
  const bool are_alike = array_of(updates[0]) == array_of(updates[1]) &&
                         updates[0]->attrs.combiner == updates[1]->attrs.combiner &&
                         stored_value(updates[0])->dtype() == stored_value(updates[1])->dtype();
  return are_alike && array_of(updates[0])->is(Kind::Var) ? updates : Ops{};
}

}  // namespace

std::string summary_of(const LaneLoop& loop, int vectors) {
  constexpr std::string_view kManners[] = {"broadcast",
                                           "in blocks",
                                           "in reversed blocks",
                                           "in a copy per lane",
                                           "interleaved",
                                           "gathered in rows",
                                           "in blocks where it does not wrap"};
  std::string text = fmt::format("{} lanes", loop.op->attrs.count);
  if (vectors > 1) text += fmt::format(", {} vectors a step", vectors);
  std::vector<std::string> said;
  walk(loop.op->body(), [&](const Op* op) {
    if (!is_memory_access(op)) return;
    const Indexing indexing = loop.accesses.at(op).indexing;
    std::string_view manner = op->has(kWrites) ? "scattered" : "gathered";
    if (indexing != Indexing::Pointer) manner = kManners[static_cast<int>(indexing)];
    if (op->is(Kind::Atomic) || op->flag(kAtomic))
      manner = op->flag(kOneThread) ? "lane by lane" : "atomically, lane by lane";
    if (std::ranges::count(loop.streamed, op) > 0) manner = "streamed past the cache";
    const Attributes& array = array_of(op)->attrs;
    const std::string_view unnamed = array.space == Space::Output ? "the result" : "a temporary";
    std::string part = fmt::format("{} {}", array.text.empty() ? unnamed : array.text, manner);
    if (std::ranges::count(said, part) > 0) return;
    text += (said.empty() ? "; " : ", ") + part;
    said.push_back(std::move(part));
  });
  return text;
}

LaneBody::LaneBody(Rewriter& rewriter, const Target& target, const LaneLoop& loop, int lanes, Op* first, Op* mask,
                   const std::unordered_map<const Op*, Op*>& sums)
    : rewriter_(rewriter),
      b(rewriter.builder()),
      loop_(loop),
      target_(target),
      access_(b, target, lanes),
      lanes_(lanes),
      first_(first),
      mask_(mask),
      sums_(sums) {}

void LaneBody::build() {
  rewriter_.inline_block(loop_.op->body(), {b.add(first_, b.make(Kind::Iota, value_type(DType::Index, lanes_), {}))});
}

std::optional<Op*> LaneBody::rewrite(Op* old) {
  if (is_alone_) return std::nullopt;
  if (is_access(old)) return array_of(old)->is(Kind::Var) ? access_variable(old) : access_memory(old);
  if (!inside(old, loop_.op->body())) return std::nullopt;
  // It need not hold in lanes that are masked off.
  if (old->is(Kind::Assume) && std::ranges::any_of(old->operands, std::cref(loop_.varying)))
    return rewriter_.map(old->operands[0]);
  if (!loop_.varying(old)) return std::nullopt;
  switch (old->kind) {
    case Kind::Var: {
      Op* variable = b.var(value_type(old->dtype(), lanes_), old->attrs.text);
      mask_at_declaration_[variable] = mask_;
      // Lanes that are masked off must still hold something.
      b.store(variable, b.integer(value_type(old->dtype(), lanes_), 0));
      return variable;
    }
    case Kind::Alloc: {
      Op* array = b.alloc(old->dtype(), {b.index(capacity_of(old) * lanes_)}, old->attrs);
      mask_at_declaration_[array] = mask_;
      return array;
    }
    case Kind::If: branch(old); return nullptr;
    case Kind::For: divergent_for(old); return nullptr;
    case Kind::While: divergent_while(old); return nullptr;
    case Kind::Prefetch:
      if (loop_.varying.stride(offset_of(old)) == 1) {
        const int64_t slower = old->attrs.count;
        Op* offset = b.add(b.sub(first_lane_of(offset_of(old)), first_), b.floor_div(first_, slower));
        access_.prefetch(rewriter_.map(array_of(old)), offset, (lanes_ + slower - 1) / slower);
      }
      return nullptr;
    case Kind::Check: return lane_by_lane(old, rewriter_.map(old->operands));
    default: break;
  }
  expect(old->has(kLanewise), "an operation cannot be vectorised");
  Ops operands = rewriter_.map(old->operands);
  const bool uniform = std::ranges::all_of(operands, [](const Op* operand) { return operand->type.lanes == 1; });
  for (Op*& operand : operands) operand = uniform ? operand : b.splat(operand, lanes_);
  return b.make(old->kind, value_type(old->dtype(), uniform ? 1 : lanes_), operands, old->attrs);
}

Op* LaneBody::first_lane_of(Op* offset) {
  const Linear sum = linear_form(offset);
  const Op* index = loop_.op->body().args[0];
  return b.add(rewriter_.map(sum.without(index)), b.mul(first_, sum.factor_of(index)));
}

Op* LaneBody::lane_of(Op* value, Op* lane) {
  const bool is_vector = value->type.form == Form::Value && value->type.lanes > 1;
  return is_vector ? b.make(Kind::Lane, value_type(value->dtype()), {value, lane}) : value;
}

void LaneBody::under(Op* mask, const std::function<void()>& body) {
  Op* outer = std::exchange(mask_, mask);
  body();
  mask_ = outer;
}

void LaneBody::for_each_lane(Op* mask, const std::function<void(Op*)>& body) {
  b.loop(b.index(lanes_), Mode::Serial,
         [&](Op* lane) { b.when(mask ? lane_of(mask, lane) : b.boolean(true), [&] { body(lane); }); });
}

Op* LaneBody::access_variable(const Op* old, Op* given) {
  const auto sum = sums_.find(array_of(old));
  const bool reduces = sum != sums_.end() && old->is(Kind::Update);
  Op* variable = reduces ? sum->second : rewriter_.map(array_of(old));
  if (old->is(Kind::Load)) return b.load(variable);
  Op* value = b.splat(given ? given : rewriter_.map(stored_value(old)), variable->type.lanes);
  if (old->is(Kind::Update))
    value = b.cast(b.apply(old->attrs.combiner, {b.cast(b.load(variable), value->dtype()), value}), variable->dtype());
  // A variable that is uniform is only written where all the lanes that can see it agree.
  const bool masked = variable->type.lanes > 1 && mask_ && (reduces || mask_at_declaration_[variable] != mask_);
  b.store(variable, masked ? b.select(mask_, value, b.load(variable)) : value);
  return nullptr;
}

// The lanes' copies of one element are neighbours, so an index that they share needs no gather.
Op* LaneBody::access_local(Op* old) {
  Ops operands = rewriter_.map(old->operands);
  Op* array = operands[0];
  if (!loop_.varying(array_of(old))) {
    // All lanes write the same, so they share one copy.
    if (operands.back()->type.lanes == 1) return b.make(old->kind, old->type, operands, old->attrs);
    return access_.load({}, array, operands.back(), mask_);
  }
  // Within the array, even an idle lane may read.
  Op* element = b.min(b.max(operands.back(), b.index(0)), b.index(capacity_of(array_of(old)) - 1));
  const bool in_blocks = element->type.lanes == 1 && !old->is(Kind::Atomic);
  Op* offset = b.mul(element, lanes_);
  if (!in_blocks) offset = b.add(offset, b.make(Kind::Iota, value_type(DType::Index, lanes_), {}));
  operands.back() = offset;
  if (old->is(Kind::Atomic)) return lane_by_lane(old, operands);
  const AccessPlan plan{in_blocks ? Indexing::Block : Indexing::Pointer};
  Op* held = access_.load(plan, array, offset, nullptr);
  if (old->is(Kind::Load)) return held;
  Op* value = b.splat(operands[1], lanes_);
  if (old->is(Kind::Update))
    value = b.cast(b.apply(old->attrs.combiner, {b.cast(held, value->dtype()), value}), array->dtype());
  Op* mask = mask_at_declaration_[array] != mask_ ? mask_ : nullptr;
  if (mask && in_blocks) value = b.select(std::exchange(mask, nullptr), value, held);
  access_.store(plan, array, value, offset, mask, 0);
  return nullptr;
}

Op* LaneBody::read_row(const Op* old) {
  const AccessPlan& plan = loop_.accesses.at(old);
  if (plan.leader == old) {
    records_[old] =
        gather_rows(b, rewriter_.map(array_of(old)), b.add(wide(offset_of(old)), -plan.field), plan.fields, mask_);
  }
  return records_.at(plan.leader)[plan.field];
}

void LaneBody::update_in_turn(const Op* old) {
  Linear base = linear_form(offset_of(old));
  const int64_t shift = std::exchange(base.constant, 0);
  updates_.add(old, rewriter_.map(array_of(old)), rewriter_.map(base), shift, rewriter_.map(stored_value(old)));
  if (!loop_.accesses.at(old).waits) updates_.flush(b, lanes_, mask_);
}

std::pair<AccessPlan, Op*> LaneBody::address_of(const Op* access) {
  const AccessPlan& plan = loop_.accesses.at(access);
  if (plan.indexing == Indexing::MostlyBlock) return {plan, wide(offset_of(access))};
  const bool per_lane = plan.indexing == Indexing::Pointer || plan.indexing == Indexing::Uniform ||
                        (plan.indexing == Indexing::Interleaved && mask_ && !access_.can_mask(array_of(access)));
  return per_lane ? std::pair(AccessPlan{}, wide(offset_of(access)))
                  : std::pair(plan, first_lane_of(offset_of(access)));
}

Op* LaneBody::access_memory(Op* old) {
  const Indexing indexing = loop_.accesses.at(old).indexing;
  if (indexing == Indexing::Local) return access_local(old);
  if (indexing == Indexing::Row) return read_row(old);
  if (old->is(Kind::Atomic)) return lane_by_lane(old, rewriter_.map(old->operands));
  if (old->flag(kAtomic)) {
    update_in_turn(old);
    return nullptr;
  }
  Op* array = rewriter_.map(array_of(old));
  if (old->is(Kind::Store)) {
    store(old, wide(stored_value(old)));
    return nullptr;
  }
  // Some lane is always live here, so a uniform element is one that the program reads.
  if (old->is(Kind::Load) && indexing == Indexing::Uniform) return b.load(array, {rewriter_.map(offset_of(old))});
  const auto [plan, offset] = address_of(old);
  if (plan.indexing == Indexing::Interleaved && plan.leader == old) access_.prefetch_records(plan, array, offset);
  Op* loaded = access_.load(plan, array, offset, mask_);
  if (old->is(Kind::Load)) return loaded;
  Op* value = wide(stored_value(old));
  store(old, b.cast(b.apply(old->attrs.combiner, {b.cast(loaded, value->dtype()), value}), array->dtype()));
  return nullptr;
}

void LaneBody::store(const Op* old, Op* value) {
  Op* array = rewriter_.map(array_of(old));
  const auto [plan, offset] = address_of(old);
  const int flags = std::ranges::count(loop_.streamed, old) > 0 ? kStreaming | kAligned : 0;
  if (plan.indexing != Indexing::Interleaved) return access_.store(plan, array, value, offset, mask_, flags);
  Ops& fields = records_[plan.leader];
  fields.resize(plan.fields);
  fields[plan.field] = value;
  if (plan.leader == old) access_.store_records(array, fields, b.add(offset, -plan.field), mask_, flags);
}

Op* LaneBody::lane_by_lane(const Op* old, const Ops& operands) {
  Op* results = old->type.form == Form::Void ? nullptr : b.var_holding(b.integer(value_type(old->dtype(), lanes_), 0));
  const auto run = [&](Op* lane) {
    Ops scalars;
    for (Op* operand : operands) scalars.push_back(lane_of(operand, lane));
    Op* result = b.make(old->kind, old->type, scalars, old->attrs);
    if (!results) return;
    Op* here = b.eq(b.make(Kind::Iota, value_type(DType::Index, lanes_), {}), lane);
    b.store(results, b.select(here, result, b.load(results)));
  };
  if (old->is(Kind::Check)) {
    Op* failing = within_mask(b.invert(operands[0]));
    b.when(any(failing), [&] { for_each_lane(failing, run); });
  } else {
    for_each_lane(mask_, run);
  }
  return results ? b.load(results) : nullptr;
}

void LaneBody::branch(const Op* old) {
  constexpr int kCheaperThanABranch = 12;
  Op* condition = wide(old->operands[0]);
  if (const Ops updates = alternative_updates(old); !updates.empty() && sums_.contains(array_of(updates[0]))) {
    access_variable(updates[0], b.select(condition, wide(stored_value(updates[0])), wide(stored_value(updates[1]))));
    return;
  }
  for (const Block* region : old->regions) {
    if (region->ops.empty()) continue;
    Op* mask = within_mask(region == old->regions[0] ? condition : b.invert(condition));
    int cost = 0;
    const bool needs_a_lane = any_op(*region, [&](const Op* op) {
      cost += info(op->kind).cost;
      const bool uniform_effect = op->is(Kind::Var) || (!loop_.varying(op) && !op->has(kPure) &&
                                                        !(is_access(op) && array_of(op)->is(Kind::Var)));
      const bool in_rows = is_memory_access(op) && loop_.accesses.at(op).indexing == Indexing::Row;
      return uniform_effect || in_rows || !op->regions.empty() || cost > kCheaperThanABranch;
    });
    b.when(needs_a_lane ? any(mask) : b.boolean(true), [&] { under(mask, [&] { rewriter_.inline_block(*region); }); });
  }
}

void LaneBody::divergent_for(const Op* old) {
  Op* extent = wide(old->operands[0]);
  Op* counter = b.var_holding(b.index(0));
  b.begin(Kind::While, {}, {});
  b.yield({any(within_mask(b.lt(b.load(counter), extent)))});
  b.enter(1);
  Op* index = b.load(counter);
  under(within_mask(b.lt(index, extent)), [&] { rewriter_.inline_block(old->body(), {index}); });
  b.store(counter, b.add(index, 1));
  b.end();
}

}  // namespace tilery::transform
