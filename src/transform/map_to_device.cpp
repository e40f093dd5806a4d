// Divides a function between the host, which keeps control flow around launches, and the device.
#include <algorithm>
#include <utility>

#include "ir/remarks.h"
#include "transform/device_kernel.h"
#include "transform/host_or_device.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

class DeviceMapper : public Rewriter {
 public:
  DeviceMapper(const Function& function, const Target& target) : Rewriter(function), target_(target) {
    find_runs(function.body());
  }

 private:
  // Sequential statements that touch device memory become one kernel, with whatever lies between them.
  void find_runs(const Block& block) {
    Ops run;
    const auto close = [&] {
      while (!run.empty() && !needs_device(run.back())) run.pop_back();
      if (!run.empty()) runs_[run[0]] = run;
      run.clear();
    };
    for (Op* op : block.ops) {
      const bool is_allocation = op->is(Kind::Alloc) && op->attrs.space != Space::Private;
      if (is_allocation ? !op->operands[0]->invariant() : needs_host(op)) {
        close();
        for (const Block* region : is_own_kernel(op) ? std::vector<Block*>{} : op->regions) find_runs(*region);
      } else if (!op->has(kPure) && (!run.empty() || needs_device(op) || on_device(op))) {
        run.push_back(op);
      }
    }
    close();
  }

  Op* rewrite(Op* old) override {
    if (kernel_) {
      if (const std::optional<Op*> value = kernel_->rewrite(old)) return *value;
      if (!is_parallel_loop(old)) return copy(old);
      remark(b, Verdict::Sequential, old, "one device thread runs all of it");
      return copy(old, {.mode = Mode::Serial});
    }
    if (const auto run = runs_.find(old); run != runs_.end()) run_sequentially(run->second);
    if (const auto done = done_.find(old); done != done_.end()) return done->second;
    if (in_launch_ || !is_own_kernel(old)) return copy(old);
    if (old->is(Kind::Launch)) {
      in_launch_ = true;
      copy(old);
      in_launch_ = false;
    } else {
      kernel_.emplace(*this, old_function, target_).run_nest(old);
      kernel_.reset();
    }
    return nullptr;
  }

  // Values and variables come back through device memory. The host waits only for those that it goes on to use.
  void run_sequentially(const Ops& run) {
    Ops statements;
    Ops variables;
    Ops written;
    for (Op* op : run) {
      if (op->has(kDeclares)) {
        bind(op, done_[op] = copy(op));
        continue;
      }
      statements.push_back(op);
      const auto note = [&](const Op* inner) {
        if (!is_access(inner) || !array_of(inner)->is(Kind::Var) || array_of(inner)->parent->depth > op->parent->depth)
          return;
        if (std::ranges::count(variables, array_of(inner)) == 0) variables.push_back(array_of(inner));
        if (inner->has(kWrites) && std::ranges::count(written, array_of(inner)) == 0)
          written.push_back(array_of(inner));
      };
      note(op);
      for (const Block* region : op->regions) walk(*region, note);
    }
    const Ops on_host = map(variables);
    Ops initial;
    for (Op* variable : on_host) initial.push_back(b.load(variable));
    Ops results = written;
    std::ranges::copy_if(statements, std::back_inserter(results),
                         [](const Op* op) { return op->type.form == Form::Value; });
    Ops slots;
    for (const Op* result : results) slots.push_back(b.alloc(result->dtype(), {b.index(1)}));

    const auto copy_in = [&] {
      for (size_t i = 0; i < variables.size(); ++i) bind(variables[i], b.var_holding(initial[i]));
    };
    const auto copy_out = [&] {
      for (size_t i = 0; i < results.size(); ++i) {
        b.store(slots[i], results[i]->is(Kind::Var) ? b.load(map(results[i])) : map(results[i]), {b.index(0)});
      }
    };
    kernel_.emplace(*this, old_function, target_).run_once(statements, copy_in, copy_out);
    kernel_.reset();

    for (size_t i = 0; i < variables.size(); ++i) bind(variables[i], on_host[i]);
    for (const Op* op : statements) done_[op] = nullptr;
    for (size_t i = 0; i < results.size(); ++i) {
      Op* value = b.load(slots[i], {b.index(0)});
      results[i]->is(Kind::Var) ? b.store(map(results[i]), value) : bind(results[i], done_[results[i]] = value);
    }
  }

  const Target& target_;
  std::optional<DeviceKernel> kernel_;
  bool in_launch_ = false;
  std::unordered_map<const Op*, Ops> runs_;  // By first statement.
  std::unordered_map<const Op*, Op*> done_;  // The host's values for the statements of runs.
};

}  // namespace

Function map_to_device(const Function& function, const Target& target) { return DeviceMapper(function, target).run(); }

}  // namespace tilery::transform
