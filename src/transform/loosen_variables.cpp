#include <algorithm>
#include <unordered_map>

#include "ir/remarks.h"
#include "transform/loop_body.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kLongestRepeated = 32;  // Operations.

// The combiner of `if var < value: var = value` or its mirror, given the store; None for anything else.
Kind extreme_kept_by(const Op* store) {
  const Op* branch = store->parent->owner;
  if (!store->is(Kind::Store) || !branch->is(Kind::If) || branch->body().ops.size() != 1 ||
      !branch->regions[1]->ops.empty())
    return Kind::None;
  const Op* test = branch->operands[0];
  const DType dtype = array_of(store)->dtype();
  // With <=, a float's zeros would replace each other.
  if (!(test->is(Kind::Lt) || (test->is(Kind::Le) && !is_float(dtype))) || dtype == DType::Bool || is_complex(dtype))
    return Kind::None;
  const bool rises = test->operands[1] == stored_value(store);
  const Op* held = test->operands[rises ? 0 : 1];
  if (test->operands[rises ? 1 : 0] != stored_value(store) || !held->is(Kind::Load) ||
      array_of(held) != array_of(store) || held->parent != branch->parent || store->parent != &branch->body())
    return Kind::None;
  return is_float(dtype) ? (rises ? Kind::Greater : Kind::Lesser) : (rises ? Kind::Max : Kind::Min);
}

class VariableLoosener : public Rewriter {
 public:
  explicit VariableLoosener(const Function& function) : Rewriter(function), uses_(function.op_count()) {
    walk(function.body(), [&](const Op* op) {
      for (const Op* operand : op->operands) ++uses_[operand->id];
      for (const Block* region : op->regions) {
        for (const Op* value : region->yields) ++uses_[value->id];
      }
    });
  }

 private:
  enum class Role : uint8_t { Other, Reduction, Extreme, Flag, Latest };

  Op* rewrite(Op* old) override {
    if (const auto store = extremes_.find(old); store != extremes_.end()) {
      b.update(extreme_kept_by(store->second), map(array_of(store->second)), map(stored_value(store->second)));
      return nullptr;
    }
    if (const auto flag = is_access(old) ? flags_.find(array_of(old)) : flags_.end(); flag != flags_.end()) {
      b.update(Kind::Or, flag->second, b.boolean(true));
      return nullptr;
    }
    if (const auto held = is_access(old) ? latest_.find(array_of(old)) : latest_.end(); held != latest_.end()) {
      if (old->is(Kind::Load)) return held->second;
      held->second = map(stored_value(old));
      return nullptr;
    }
    if (!is_long_serial_loop(old)) return copy(old);
    LoopBody body(old);
    std::vector<std::pair<Role, Ops>> loosened;  // With the writes.
    for (const Op* var : body.carried()) {
      const Role role = flags_.contains(var) ? Role::Reduction : role_of(var, body, old);
      if (role == Role::Other) return copy(old);  // The loop would keep its order anyway.
      if (role != Role::Reduction) loosened.emplace_back(role, body.writes_to(var));
    }
    if (loosened.empty()) return copy(old);
    loosen(old, loosened);
    return nullptr;
  }

  Role role_of(const Op* var, LoopBody& body, const Op* loop) const {
    const Ops accesses = body.accesses_to(var);
    const Op* write = body.writes_to(var)[0];
    const auto all = [&](const auto& predicate) { return std::ranges::all_of(accesses, predicate); };
    if (all([&](const Op* op) { return op->is(Kind::Update); })) return Role::Reduction;
    if (keeps_extreme(accesses)) return Role::Extreme;
    if (!write->is(Kind::Store)) return Role::Other;
    Op* value = stored_value(write);
    if (!inside(value, loop->body()) &&
        all([&](const Op* op) { return op->is(Kind::Store) && stored_value(op) == value; }))
      return Role::Flag;
    if (write->parent != &loop->body() || body.writes_to(var).size() > 1 || !body.is_recomputable(value))
      return Role::Other;
    int budget = kLongestRepeated;
    return (accesses[0] == write && b.context().reorder) || repeats_exactly(value, loop->body(), budget) ? Role::Latest
                                                                                                         : Role::Other;
  }

  // Whether they are pairs of a load and a store, each of which only keeps the same extreme.
  bool keeps_extreme(const Ops& accesses) const {
    for (size_t k = 0; k < accesses.size(); k += 2) {
      const Kind combiner = k + 1 < accesses.size() ? extreme_kept_by(accesses[k + 1]) : Kind::None;
      if (combiner == Kind::None || combiner != extreme_kept_by(accesses[1])) return false;
      const Op* test = accesses[k + 1]->parent->owner->operands[0];
      if (std::ranges::count(test->operands, accesses[k]) != 1 || uses_[accesses[k]->id] != 1 || uses_[test->id] != 1)
        return false;
    }
    return true;
  }

  // A second copy of a product may be fused where the first is not, and a library rounds vectors in its own way.
  bool repeats_exactly(const Op* value, const Block& body, int& budget) const {
    if (!inside(value, body)) return true;
    const bool may_fuse = value->is(Kind::Mul) && !is_integer(value->dtype()) && value->dtype() != DType::Index;
    const bool is_composite = is_complex(value->dtype()) && value->has(kPure);
    if (--budget < 0 || may_fuse || is_composite || value->has(kCallsLibrary)) return false;
    return std::ranges::all_of(value->operands, [&](const Op* op) { return repeats_exactly(op, body, budget); });
  }

  void loosen(const Op* loop, const std::vector<std::pair<Role, Ops>>& loosened) {
    std::unordered_map<const Op*, Op*> initial;
    for (const auto& [role, writes] : loosened) {
      Op* var = array_of(writes[0]);
      remark(b, Verdict::Rearranged, writes[0], "{}",
             role == Role::Latest ? "computed again where it is needed, so that no iteration waits for it"
                                  : "taken as a reduction");
      if (role == Role::Flag) flags_[var] = b.var_holding(b.boolean(false));
      if (role == Role::Latest) initial[var] = b.load(map(var));
      for (const Op* write : role == Role::Extreme ? writes : Ops{}) extremes_[write->parent->owner] = write;
    }
    Op* index = b.begin(Kind::For, {}, map(loop->operands), loop->attrs)->body().args[0];
    for (const auto& [role, writes] : loosened) {
      if (role != Role::Latest) continue;
      Op* before = value_at(stored_value(writes[0]), loop, b.max(b.add(index, -1), b.index(0)));
      latest_[array_of(writes[0])] = b.select(b.lt(b.index(0), index), before, initial.at(array_of(writes[0])));
    }
    inline_block(loop->body(), {index});
    b.end();
    Op* extent = map(loop->operands[0]);
    for (const auto& [role, writes] : loosened) {
      Op* var = array_of(writes[0]);
      Op* value = stored_value(writes[0]);
      if (role == Role::Flag) b.when(b.load(flags_.extract(var).mapped()), [&] { b.store(map(var), map(value)); });
      if (latest_.erase(var) > 0)
        b.when(b.lt(b.index(0), extent), [&] { b.store(map(var), value_at(value, loop, b.add(extent, -1))); });
    }
  }

  Op* value_at(Op* value, const Op* loop, Op* iteration) {
    std::unordered_map<const Op*, Op*> copies{{loop->body().args[0], iteration}};
    const std::function<Op*(Op*)> copy_of = [&](Op* old) {
      if (!inside(old, loop->body())) return map(old);
      if (const auto known = copies.find(old); known != copies.end()) return known->second;
      if (old->is(Kind::Assume)) return copy_of(old->operands[0]);  // It need not hold if no iteration runs.
      if (old->is(Kind::Load) && latest_.contains(array_of(old))) return latest_.at(array_of(old));
      Ops operands;
      for (Op* operand : old->operands) operands.push_back(copy_of(operand));
      const Origin origin(b, old);
      return copies[old] = b.make(old->kind, old->type, operands, old->attrs);
    };
    return copy_of(value);
  }

  std::vector<int> uses_;
  std::unordered_map<const Op*, const Op*> extremes_;  // The stores, by their Ifs.
  std::unordered_map<const Op*, Op*> flags_;           // By old Var, a new one that says whether it was set.
  std::unordered_map<const Op*, Op*> latest_;          // By old Var, what it holds where the builder stands.
};

}  // namespace

Function loosen_variables(const Function& function, const Target& /*target*/) {
  return VariableLoosener(function).run();
}

}  // namespace tilery::transform
