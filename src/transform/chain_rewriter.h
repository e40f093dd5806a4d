// The base of the passes that replace a row chain as a whole, where its last statement is.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "ir/rewriter.h"
#include "transform/row_chain.h"

namespace tilery::transform {

// A Plan has a member `chain`.
template <class Plan>
class ChainRewriter : public ir::Rewriter {
 public:
  explicit ChainRewriter(const ir::Function& function) : Rewriter(function), finder_(function) {}

 protected:
  virtual std::optional<Plan> plan_from(ir::Op* statement) = 0;
  virtual void build(const Plan& plan) = 0;
  virtual ir::Op* rewrite_in_chain(ir::Op* old) = 0;

  // It ends before any statement that an earlier plan has taken.
  std::optional<RowChain> chain_from(ir::Op* statement) const {
    const ir::Ops& block = statement->parent->ops;
    const auto start = std::ranges::find(block, statement);
    return finder_.chain_from(
        {start, std::find_if(start, block.end(), [&](ir::Op* op) { return plans_.contains(op); })});
  }

  const Plan* plan_ = nullptr;  // `build` sets it once it starts on the chain's own statements.

 private:
  ir::Op* rewrite(ir::Op* old) final {
    if (plan_) return rewrite_in_chain(old);
    if (!is_parallel_loop(old) || !reached_by_host(old)) return copy(old);
    if (!plans_.contains(old)) {
      std::optional<Plan> found = plan_from(old);
      if (!found) return copy(old);
      const auto plan = std::make_shared<const Plan>(std::move(*found));
      for (const RowChain::Statement& statement : plan->chain.statements) plans_[statement.root()] = plan;
    }
    const Plan& plan = *plans_.at(old);
    if (old == plan.chain.statements.back().root()) build(plan);
    plan_ = nullptr;
    return nullptr;
  }

  RowChainFinder finder_;
  std::unordered_map<const ir::Op*, std::shared_ptr<const Plan>> plans_;  // By each of their statements.
};

}  // namespace tilery::transform
