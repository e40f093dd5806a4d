#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/remarks.h"
#include "transform/host_or_device.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool is_variable_access(const Op* op) { return is_access(op) && array_of(op)->is(Kind::Var); }

// Finds the host's variables that it fills from the device in a loop, without needing them itself in each round.
// A level counts the host's loops around a statement, from one.
class Survey {
 public:
  explicit Survey(const Function& function) {
    visit(function.body(), 1);
    for (const auto& [value, level] : demands_) need(value, level);
  }

  bool is_carried(const Op* var) {
    const auto declared = declared_.find(var);
    if (declared == declared_.end() || var->dtype() == DType::Index || var->dtype() == DType::Bool) return false;
    const auto is_hosts_own = [](const Write& write) {
      return !needs_device(write.statement) && any_op(write.statement, is_loop);  // A device's thread is far slower.
    };
    const auto makes_host_wait = [&](const Write& write) {
      return write.level > std::max(declared->second, needed_[var]) && comes_from_device(write);
    };
    return std::ranges::any_of(writes_[var], makes_host_wait) && std::ranges::none_of(writes_[var], is_hosts_own);
  }

 private:
  struct Write {
    Op* op;
    Op* statement;  // The one among the host's that holds it.
    int level;
  };

  void visit(const Block& block, int level) {
    for (Op* value : block.yields) demands_.emplace_back(value, level);
    for (Op* op : block.ops) {
      if (op->is(Kind::Var)) declared_[op] = level;
      if (op->is(Kind::Load)) levels_[op] = level;
      // Indices set the shapes of launches.
      const bool is_hosts = needs_host(op) || op->has(kFails) || (op->has(kPure) && op->dtype() == DType::Index);
      for (Op* operand : is_hosts ? op->operands : Ops{}) demands_.emplace_back(operand, level);
      if (needs_host(op) && !is_own_kernel(op)) {
        for (const Block* region : op->regions) visit(*region, level + (is_loop(op) ? 1 : 0));
        continue;
      }
      walk(op, [&](Op* inner) {
        if (is_variable_access(inner) && inner->has(kWrites)) writes_[array_of(inner)].push_back({inner, op, level});
      });
    }
  }

  void need(const Op* value, int level) {
    if (value->invariant() || needed_[value] >= level) return;
    needed_[value] = level;
    if (value->has(kPure) || is_variable_access(value)) {
      for (const Op* operand : value->operands) need(operand, level);
    }
    if (!value->is(Kind::Var)) return;
    for (const Write& write : writes_[value]) {
      if (needs_device(write.statement)) continue;
      walk(write.statement, [&](const Op* op) {
        for (const Op* operand : op->operands) need(operand, std::min(level, write.level));
      });
    }
  }

  bool comes_from_device(const Write& write) {
    return needs_device(write.statement) || is_unneeded_read(stored_value(write.op));
  }

  // Whether a value takes a read from the device that the host would not otherwise wait for.
  bool is_unneeded_read(const Op* value) {
    if (value->invariant()) return false;
    if (const auto [known, is_new] = unneeded_.emplace(value, false); !is_new) return known->second;
    bool found = false;
    if (value->has(kPure)) {
      found = std::ranges::any_of(value->operands, [&](const Op* operand) { return is_unneeded_read(operand); });
    } else if (value->is(Kind::Load) && (!levels_.contains(value) || needed_[value] < levels_.at(value))) {
      found = on_device(value) || std::ranges::any_of(writes_[array_of(value)],
                                                      [&](const Write& write) { return comes_from_device(write); });
    }
    return unneeded_[value] = found;
  }

  std::vector<std::pair<const Op*, int>> demands_;
  std::unordered_map<const Op*, int> declared_;  // The level of each Var of the host's.
  std::unordered_map<const Op*, int> levels_;    // And of each Load.
  std::unordered_map<const Op*, int> needed_;    // The deepest level at which the host uses a value or a Var.
  std::unordered_map<const Op*, std::vector<Write>> writes_;  // By Var.
  std::unordered_map<const Op*, bool> unneeded_;
};

class Carrier : public Rewriter {
 public:
  explicit Carrier(const Function& function) : Rewriter(function), survey_(function) {}

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::Var) && survey_.is_carried(old)) {
      remark(b, Verdict::Rearranged, old, "kept on the device, so that no round of its loop waits for it");
      cells_.insert(old);
      return b.alloc(old->dtype(), {b.index(1)}, {.text = old->attrs.text});
    }
    if (is_access(old) && cells_.contains(array_of(old))) {
      Ops operands = map(old->operands);
      operands.push_back(b.index(0));
      return b.make(old->kind, old->type, operands, old->attrs);
    }
    return old->regions.empty() || cells_.empty() || needs_host(old) ? copy(old) : with_own_copies(old);
  }

  // Reductions and branches work on variables.
  Op* with_own_copies(Op* statement) {
    Ops written;
    walk(statement, [&](const Op* op) {
      if (is_access(op) && op->has(kWrites) && cells_.erase(array_of(op)) > 0) written.push_back(array_of(op));
    });
    const Ops cells = map(written);
    for (Op* var : written) bind(var, b.var_holding(b.load(map(var), {b.index(0)})));
    Op* value = copy(statement);
    for (size_t i = 0; i < written.size(); ++i) {
      b.store(cells[i], b.load(map(written[i])), {b.index(0)});
      bind(written[i], cells[i]);
      cells_.insert(written[i]);
    }
    return value;
  }

  Survey survey_;
  std::unordered_set<const Op*> cells_;  // The old Vars that are now in memory.
};

}  // namespace

Function carry_on_device(const Function& function, const Target& /*target*/) { return Carrier(function).run(); }

}  // namespace tilery::transform
