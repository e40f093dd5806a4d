// Turns a product and the row-wise work on it into one nest that computes the product again in each sweep along a row.
#include <algorithm>
#include <map>

#include "ir/choices.h"
#include "ir/remarks.h"
#include "transform/chain_rewriter.h"
#include "transform/passes.h"
#include "transform/warpgroup/tiles.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kMostSweeps = 8;

int side_of_left(const ProductLoops& product) { return product.contract->body().yields[0] == product.left ? 0 : 1; }

// Where a chain's arrays get their values, if every row can be computed without them.
class Sources {
 public:
  Sources(const Function& function, const RowChain& chain, const ProductLoops& first)
      : function_(function), chain_(chain), columns_(first.nest.innermost()->operands[0]), first_(first.contract) {}

  bool find() {
    return std::ranges::all_of(chain_.statements, [&](const RowChain::Statement& statement) {
      if (last || can_fail(statement.root()->body())) return false;
      const std::optional<ProductLoops> product = statement.product();
      if (product && product->contract != first_) last = product;
      const auto reads_chain = [&](const Op* op) { return is_access(op) && chain_.axes.contains(array_of(op)); };
      for (size_t level = 0; level + 1 < statement.loops.size(); ++level) {
        if (std::ranges::any_of(statement.loops[level]->body().ops, reads_chain)) return false;
      }
      return std::ranges::all_of(statement.row().ops, [&](const Op* op) {
        if (last && op == last->nest.innermost()) return admits_last();
        return op->regions.empty() ? admits_in_row(op, statement) : admits_sweep(op, statement);
      });
    });
  }

  std::map<const Op*, const Op*> stores;  // By array: the one that gives its elements.
  std::optional<ProductLoops> last;       // A product that sums along the rows.
  int sweeps = 0;

 private:
  bool is_long(const Op* array) const { return chain_.axes.contains(array) && !chain_.other_axes(array).empty(); }

  bool at_column(const Op* access, const Op* column) const {
    const std::vector<size_t> axes = chain_.other_axes(array_of(access));
    return column && axes.size() == 1 && subscripts_of(access)[axes[0]] == column;
  }

  // `column` is null outside a sweep.
  bool computes(const Op* op, const Op* column) const {
    if (op->has(kPure)) return !is_complex(op->dtype());
    if (!op->is(Kind::Load) || !is_memory_access(op) || is_complex(op->dtype())) return false;
    const Op* array = array_of(op);
    if (!chain_.axes.contains(array)) return true;
    return stores.contains(array) && (!is_long(array) || at_column(op, column));
  }

  bool admits_in_row(const Op* op, const RowChain::Statement& statement) {
    if (op->is(Kind::Var) || computes(op, nullptr)) return true;
    if (is_access(op) && array_of(op)->is(Kind::Var)) return array_of(op)->parent == &statement.row();
    return op->is(Kind::Store) && !is_long(array_of(op)) && stores.emplace(array_of(op), op).second;
  }

  bool admits_sweep(const Op* loop, const RowChain::Statement& statement) {
    if (!loop->is(Kind::For) || loop->attrs.mode != Mode::Array || !known_equal(function_, loop->operands[0], columns_))
      return false;
    const Op* column = loop->body().args[0];
    sweeps += accumulators_of(loop).empty() ? 0 : 1;
    return std::ranges::all_of(loop->body().ops, [&](const Op* op) {
      if (op == first_) return std::ranges::all_of(op->body().ops, [&](const Op* in) { return computes(in, nullptr); });
      if (op->is(Kind::Update)) return array_of(op)->is(Kind::Var) && array_of(op)->parent == &statement.row();
      if (!op->is(Kind::Store)) return computes(op, column);
      return chain_.is_local(array_of(op)) && at_column(op, column) && stores.emplace(array_of(op), op).second;
    });
  }

  bool admits_last() {
    const Op* contract = last->contract;
    const Ops& terms = contract->body().ops;
    const auto is_weight = [&](const Op* op) {
      return op->is(Kind::Load) && is_long(array_of(op)) && depends_on(last->left, op);
    };
    return known_equal(function_, contract->operands[0], columns_) && std::ranges::any_of(terms, is_weight) &&
           std::ranges::all_of(terms, [&](const Op* op) { return computes(op, contract->body().args[0]); }) &&
           std::ranges::all_of(last->nest.body().ops, [&](const Op* op) {
             return op == contract || computes(op, nullptr) ||
                    (op->is(Kind::Store) && is_memory_access(op) && !stores.contains(array_of(op)));
           });
  }

  const Function& function_;
  const RowChain& chain_;
  Op* columns_;
  const Op* first_;
};

struct Plan {
  RowChain chain;
  std::map<const Op*, const Op*> stores;
  ProductLoops first;
  std::optional<ProductLoops> last;
  bool on_warpgroups;
};

class RowInliner : public ChainRewriter<Plan> {
 public:
  RowInliner(const Function& function, const Target& target) : ChainRewriter(function), target_(target) {}

 private:
  std::optional<Plan> plan_from(Op* statement) override {
    const std::optional<ProductLoops> first = find_product(statement);
    if (!first || !first->contract->operands[0]->invariant() || !first->nest.innermost()->operands[0]->invariant())
      return std::nullopt;
    std::optional<RowChain> chain = chain_from(statement);
    if (!chain || chain->statements.size() < 2 || !chain->statements[0].product()) return std::nullopt;
    Sources sources(old_function, *chain, *first);
    if (!sources.find() || sources.sweeps > kMostSweeps || (sources.sweeps == 0 && !sources.last)) return std::nullopt;
    Ops extents = map(first->nest.extents());
    extents.pop_back();
    const bool on_warpgroups = suits_warpgroups(*first, sources.last, extents);
    if (!on_warpgroups && (sources.last || !is_small(first->contract->operands[0]))) return std::nullopt;
    constexpr int64_t kShortRow = 2048;
    const int64_t enough = int64_t{target_.cores} * (on_warpgroups ? warpgroup::kRows / 8 : 256);
    Op* pays = b.le(b.index(enough), b.product(extents));
    if (on_warpgroups) pays = b.either(pays, b.le(map(first->nest.innermost()->operands[0]), b.index(kShortRow)));
    if (!choose_whether(b, first->contract, "recompute_product", holds(b, pays),
                        "it pays if the rows alone give the device enough to do"))
      return std::nullopt;
    return Plan{std::move(*chain), std::move(sources.stores), *first, sources.last, on_warpgroups};
  }

  bool suits_warpgroups(const ProductLoops& first, const std::optional<ProductLoops>& last, const Ops& extents) {
    const auto is_half_product = [](const ProductLoops& product) {
      const Ops& factors = product.contract->body().yields;
      return is_half(factors[0]->dtype()) && factors[0]->dtype() == factors[1]->dtype();
    };
    const auto within = [&](Op* extent, int64_t most) {
      return holds(b, b.both(b.lt(b.index(0), extent), b.le(extent, b.index(most))));
    };
    return target_.has_warpgroups && b.context().reorder && is_half_product(first) &&
           within(map(first.contract->operands[0]), warpgroup::kWidest) &&
           within(map(first.nest.innermost()->operands[0]), warpgroup::kMost / 2) &&
           within(b.product(extents), warpgroup::kMost / 2) &&
           (!last || (is_half_product(*last) && within(map(last->nest.innermost()->operands[0]), warpgroup::kWidest)));
  }

  void build(const Plan& plan) override {
    plan_ = &plan;
    for (const Op* local : plan.chain.locals) remark(b, Verdict::Fused, local, "its rows never leave the registers");
    const Attributes attrs{.flags = plan.on_warpgroups ? kStreamed | kScheduled : 0, .mode = Mode::Array};
    Ops indices;
    for (const Op* loop : plan.chain.statements[0].loops)
      indices.push_back(b.begin(Kind::For, {}, {map(loop->operands[0])}, attrs)->body().args[0]);
    for (const RowChain::Statement& statement : plan.chain.statements) {
      for (size_t level = 0; level < indices.size(); ++level) {
        const Block& block = statement.loops[level]->body();
        start_block(block, {indices[level]});
        for (Op* op : block.ops) {
          if (!op->has(kPure) && std::ranges::count(statement.loops, op) == 0) emit(op);
        }
      }
    }
    for (size_t level = 0; level < indices.size(); ++level) b.end();
    elements_.clear();
  }

  Op* rewrite_in_chain(Op* old) override {
    if (old == plan_->first.contract) return copy(old, {.axis = side_of_left(plan_->first)});
    if (old->is(Kind::Contract)) return copy(old, {.axis = side_of_left(*plan_->last), .flags = kStreamed});
    const auto source = is_access(old) ? plan_->stores.find(array_of(old)) : plan_->stores.end();
    if (source == plan_->stores.end()) return copy(old);
    const Op* array = array_of(old);
    const Op* store = source->second;
    const std::vector<size_t> axes = plan_->chain.other_axes(array);
    if (old == store) {
      // A later statement of the same sweep may read it.
      if (!axes.empty()) elements_[{array, map(subscripts_of(old)[axes[0]])}] = map(stored_value(old));
      return plan_->chain.is_local(array) ? nullptr : copy(old);
    }
    if (axes.empty()) return map(stored_value(store));
    Op* column = map(subscripts_of(old)[axes[0]]);
    Op*& element = elements_[{array, column}];
    if (element) return element;
    start_block(*store->parent, {column});
    for (Op* op : store->parent->ops) {
      if (!op->has(kPure) && !op->is(Kind::Update)) emit(op);
    }
    return element;
  }

  const Target& target_;
  std::map<std::pair<const Op*, const Op*>, Op*> elements_;  // By array and new column.
};

}  // namespace

Function inline_rows(const Function& function, const Target& target) { return RowInliner(function, target).run(); }

}  // namespace tilery::transform
