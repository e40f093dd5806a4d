// Runs a chain of products and row-wise work one block of rows at a time, so that its temporaries stay in the cache.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/remarks.h"
#include "transform/chain_rewriter.h"
#include "transform/cpu_product/product.h"
#include "transform/lane_access.h"
#include "transform/masked_columns.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kRowUnit = 24;  // Whole strips, for every usual register tile.
constexpr int64_t kFewestRows = 2 * kRowUnit;
constexpr int64_t kMostRows = 20 * kRowUnit;
constexpr int64_t kRowsInLanes = 64;
constexpr int64_t kLongestSide = 1 << 28;  // Positions then fit in 32-bit lanes.

struct Plan {
  RowChain chain;
  std::optional<MaskedColumns> mask;
  Op* rows = nullptr;          // In a block.
  bool rows_in_lanes = false;  // Temporaries are transposed, so no reduction crosses lanes and no weights are packed.
};

class RowBlocker : public ChainRewriter<Plan> {
 public:
  RowBlocker(const Function& function, const Target& target) : ChainRewriter(function), target_(target) {}

 private:
  struct Window {
    Op* first;
    Op* count;
  };

  // Planning.

  std::optional<Plan> plan_from(Op* first) override {
    std::optional<RowChain> chain = chain_from(first);
    if (!chain || products_of(*chain).empty()) return std::nullopt;
    Plan plan{.chain = std::move(*chain)};
    plan.mask = MaskedColumns::of(old_function, plan.chain);
    if (plan.mask && !holds(b, b.le(map(plan.mask->columns), b.index(kLongestSide)))) return std::nullopt;
    if ((plan.chain.locals.empty() && !plan.mask) || !choose_rows(plan)) return std::nullopt;
    return plan;
  }

  std::vector<ContractionNest> products_of(const RowChain& chain) {
    std::vector<ContractionNest> products;
    for (const RowChain::Statement& statement : chain.statements) {
      auto product = statement.product() ? ContractionNest::match(*this, statement.root()) : std::nullopt;
      if (product && product->depth->invariant() && product->columns->invariant())
        products.push_back(std::move(*product));
    }
    return products;
  }

  Ops extents_of(const RowChain& chain) {
    Ops extents;
    for (const Op* loop : chain.statements[0].loops) extents.push_back(map(loop->operands[0]));
    return extents;
  }

  // Each block packs the right operands again, which takes more rows to repay once they outgrow the cache. Beyond
  // their shorter side, though, temporaries are the greater traffic.
  Op* fewest_rows(const std::vector<ContractionNest>& products) {
    Op* shorter_side = b.index(0);
    for (const ContractionNest& product : products)
      shorter_side = b.max(shorter_side, b.min(product.depth, product.columns));
    return b.min(b.mul(b.ceil_div(right_bytes(products), target_.l2_bytes / 2), kFewestRows), b.mul(shorter_side, 2));
  }

  Op* right_bytes(const std::vector<ContractionNest>& products) {
    Op* bytes = b.index(0);
    for (const ContractionNest& product : products)
      bytes = b.add(bytes, b.mul(b.mul(product.depth, product.columns), bytes_of(product.operand_type)));
    return bytes;
  }

  // Only a product's operands may then be read along their rows, since it transposes those in registers.
  static bool may_put_rows_in_lanes(const Plan& plan) {
    return !plan.mask && std::ranges::all_of(plan.chain.statements, [&](const RowChain::Statement& statement) {
      const std::optional<ProductLoops> product = statement.product();
      return !any_op(statement.row(), [&](const Op* op) {
        if (product && inside(op, product->contract->body())) return false;
        if (op->is(Kind::Contract)) return !product || op != product->contract;
        if (op->is(Kind::Alloc) || op->is(Kind::While) || op->flag(kAtomic)) return true;
        return is_memory_access(op) && op->parent != &statement.row() && !plan.chain.is_local(array_of(op)) &&
               depends_on(op, statement.row().args[0]);
      });
    });
  }

  // False if blocks would not pay, or would leave threads idle.
  bool choose_rows(Plan& plan) {
    constexpr int64_t kBlocksThatFollowAMask = 8;
    constexpr int64_t kTypicalCores = 8;  // Without reordering, no sum may depend on the real number.
    const int64_t cores = b.context().reorder ? target_.cores : kTypicalCores;
    const auto usable = [&](Op* rows) { return b.min(b.max(rows, b.index(kFewestRows)), b.index(kMostRows)); };
    const std::vector<ContractionNest> products = products_of(plan.chain);
    Ops batch = extents_of(plan.chain);
    Op* rows = batch.back();
    batch.pop_back();
    Op* matrices = b.max(b.product(batch), b.index(1));
    Op* row_bytes = plan.chain.locals.empty() ? b.mul(map(plan.mask->columns), 4) : b.index(0);
    for (const Op* local : plan.chain.locals)
      row_bytes = b.add(row_bytes, b.mul(b.product(row_shape(plan.chain, local)), bytes_of(local->dtype())));
    Op* most = plan.mask ? b.floor_div(rows, kBlocksThatFollowAMask) : b.index(kMostRows);
    Op* fewest = usable(b.min(fewest_rows(products), most));
    Op* large = b.lt(b.index(target_.l2_bytes / 2), b.mul(b.mul(matrices, rows), row_bytes));
    Op* enough = b.le(b.index(2 * cores), b.mul(matrices, b.ceil_div(rows, fewest)));
    if (!holds(b, b.both(b.both(large, enough), b.le(rows, b.index(kLongestSide))))) return false;

    if (may_put_rows_in_lanes(plan) &&
        choose_whether(b, products[0].contract(), "rows_in_lanes",
                       holds(b, b.both(b.le(b.mul(row_bytes, kRowsInLanes), b.index(target_.l2_bytes / 4)),
                                       b.le(right_bytes(products), b.index(target_.l2_bytes / 2)))),
                       "it pays for short rows, whose reductions would mostly cross lanes") &&
        b.decide(b.le(b.index(kRowsInLanes), rows))) {
      plan.rows_in_lanes = true;
      const bool halves = holds(b, b.both(b.lt(b.index(target_.l1_bytes / 2), b.mul(row_bytes, kRowsInLanes)),
                                          b.le(b.mul(row_bytes, kRowsInLanes), b.index(target_.l1_bytes))));
      plan.rows = b.index(choose(b, products[0].contract(), "block_rows", halves ? kRowsInLanes / 2 : kRowsInLanes,
                                 {kRowsInLanes / 2, kRowsInLanes},
                                 "if they can, they fill at most half of the first-level cache"));
      return true;
    }
    const int64_t room = cpu_product::choose(b, products[0].contract(), "row_block_kib", model::row_block_kib(target_),
                                             Rounding::MayDiffer)
                         << 10;
    Op* height = usable(b.max(fewest, b.min(b.floor_div(b.index(room), row_bytes), most)));
    // The threads get equally many blocks.
    Op* unit = b.ceil_div(b.index(cores), matrices);
    Op* blocks = b.mul(b.ceil_div(b.ceil_div(rows, height), unit), unit);
    plan.rows =
        b.assume(usable(b.mul(b.ceil_div(b.ceil_div(rows, blocks), kRowUnit), kRowUnit)), {kFewestRows, kMostRows});
    return true;
  }

  Ops row_shape(const RowChain& chain, const Op* local) {
    Ops shape;
    for (const size_t axis : chain.other_axes(local)) shape.push_back(map(shape_of(local)[axis]));
    return shape;
  }

  // Building.

  void build(const Plan& plan) override {
    Op* finite = plan.mask ? right_operands_are_finite(plan) : nullptr;
    plan_ = &plan;
    Ops extents = extents_of(plan.chain);
    Op* rows = std::exchange(extents.back(), b.ceil_div(extents.back(), plan.rows));
    cpu_product::in_tasks(b, extents, [&](const Ops& indices) {
      batch_ = {indices.begin(), indices.end() - 1};
      Op* first = b.assume(b.mul(indices.back(), plan.rows), {0, kLongestSide});
      rows_ = {first, b.assume(b.min(plan.rows, b.sub(rows, first)), {1, kMostRows})};
      // A last block that overlaps the one before saves all the code for edges.
      if (plan.rows_in_lanes && plan.chain.is_repeatable()) rows_ = {b.min(first, b.sub(rows, plan.rows)), plan.rows};
      for (const Op* local : plan.chain.locals) allocate(local);
      plan.mask ? run_masked(finite) : run_statements();
    });
  }

  void allocate(const Op* local) {
    remark(b, Verdict::Tiled, local, "only a block of its rows exists at a time, in the cache");
    Ops shape = row_shape(plan_->chain, local);
    // An odd number of cache lines aligns the rows, and keeps them in different sets.
    if (const int64_t line = kCacheLine / bytes_of(local->dtype());
        !plan_->rows_in_lanes && !shape.empty() && !is_small(shape.back()))
      shape.back() = b.mul(b.either(b.ceil_div(shape.back(), line), b.index(1)), line);
    shape.insert(plan_->rows_in_lanes ? shape.end() : shape.begin(), plan_->rows);
    buffers_[local] = b.alloc(local->dtype(), shape, {.text = local->attrs.text});
  }

  Op* right_operands_are_finite(const Plan& plan) {
    Op* finite = b.boolean(true);
    for (const ContractionNest& product : products_of(plan.chain)) {
      if (!plan.mask->trimmed.contains(product.contract()) || !is_float(product.sum_type)) continue;
      Factor right = product.factor(Side::Right);
      right.grain = Grain::Outer;  // The usual one; the true one is known only once accesses are flat.
      finite = b.both(finite, is_all_finite(b, right));
    }
    return finite;
  }

  // The block's live columns and at least one more on either side, in whole units.
  Window live_window(int64_t unit) {
    Op* columns = map(plan_->mask->columns);
    Op* last_row = b.add(b.add(rows_.first, rows_.count), -1);
    const ColumnRange live = columns_within(*this, plan_->mask->live, InRows::Some, rows_.first, last_row, columns);
    Op* low = b.mul(b.floor_div(b.max(b.add(b.min(live.low, columns), -1), b.index(0)), unit), unit);
    Op* high = b.min(b.mul(b.ceil_div(b.add(b.max(live.high, low), 1), unit), unit), columns);
    return {low, b.sub(high, low)};
  }

  void run_masked(Op* finite) {
    remark(b, Verdict::Rearranged, plan_->chain.statements[0].root(), "skips the columns that a mask rules out");
    Op* columns = map(plan_->mask->columns);
    const int64_t unit = choose(b, plan_->chain.statements[0].root(), "mask_columns", target_.vector_bytes,
                                {16, 32, 64, 128}, "whole register tiles need no code for their edges");
    const Window live = live_window(unit);
    const int64_t multiple = is_multiple(b, columns, unit) ? unit : 1;
    const auto run = [&](Op* narrow) {
      columns_ = {b.assume(b.select(narrow, live.first, b.index(0)), {0, kLongestSide}),
                  b.assume(b.min(b.select(narrow, live.count, columns), columns), {1, kLongestSide, multiple})};
      Op* end = b.add(columns_.first, columns_.count);
      masked_column_ = b.select(b.lt(end, columns), b.add(end, -1), columns_.first);
      run_statements();
    };
    if (!plan_->mask->has_sums) return run(b.boolean(true));
    Op* done = b.var_holding(b.boolean(false));
    b.loop(b.index(2), Mode::Serial, [&](Op* attempt) {
      b.when(b.invert(b.load(done)), [&] {
        exact_ = b.var_holding(b.boolean(true));
        run(b.both(finite, b.eq(attempt, b.index(0))));
        b.store(done, b.either(b.load(exact_), b.eq(columns_.count, columns)));
      });
    });
  }

  // What is left out of a sum is so many copies of this term.
  void expect_no_contribution(Op* term) {
    term = b.cast(term, compute_type(term->dtype()));
    b.update(Kind::And, exact_, b.either(b.eq(term, b.integer(term->type, 0)), b.ne(term, term)));
  }

  void run_statements() {
    for (const RowChain::Statement& statement : plan_->chain.statements) {
      statement_ = &statement;
      emit(statement.root());
      const auto product = plan_->mask ? ContractionNest::match(*this, statement.root()) : std::nullopt;
      if (!product) continue;
      if (plan_->mask->trimmed.contains(product->contract())) {
        b.loop(rows_.count, Mode::Serial,
               [&](Op* i) { expect_no_contribution(product->left(batch_, b.add(rows_.first, i), masked_column_)); });
      }
      if (plan_->mask->split.contains(product->contract()->parent->owner)) run_outside_window(statement);
    }
  }

  void run_outside_window(const RowChain::Statement& statement) {
    const Window live = columns_;
    Op* end = b.add(live.first, live.count);
    b.loop(b.index(2), Mode::Serial, [&](Op* side) {
      Op* before = b.eq(side, b.index(0));
      columns_ = {b.select(before, b.index(0), end),
                  b.select(before, live.first, b.sub(map(plan_->mask->columns), end))};
      ignores_sums_ = true;
      b.when(b.lt(b.index(0), columns_.count), [&] { emit(statement.root()); });
      ignores_sums_ = false;
    });
    columns_ = live;
  }

  Op* rewrite_in_chain(Op* old) override {
    if (is_access(old) && plan_->chain.is_local(array_of(old))) return access_local(old);
    if (old->is(Kind::Contract) && ignores_sums_) return b.integer(old->type, 0);
    if (!old->is(Kind::For) && !old->is(Kind::Contract)) return copy(old);
    const size_t level = std::ranges::find(statement_->loops, old) - statement_->loops.begin();
    if (level < batch_.size()) {
      inline_block(old->body(), {batch_[level]});
      return nullptr;
    }
    if (level == batch_.size()) return plan_->rows_in_lanes ? across_rows(old) : over(old, rows_, old->attrs);
    const auto& mask = plan_->mask;
    if (!mask || (!mask->trimmed.contains(old) && !mask->split.contains(old))) return copy(old);
    Op* result = over(old, columns_, old->attrs);
    if (mask->trimmed.contains(old)) test_sums_of(old);
    return result;
  }

  // Several vectors of rows at a time hide the latency of their reductions.
  Op* across_rows(const Op* loop) {
    const std::optional<ProductLoops> product = statement_->product();
    if (!product) {
      const int64_t bytes = bytes_of(plan_->chain.locals[0]->dtype());
      const int64_t lanes = std::min(plan_->rows->attrs.bits, 4 * target_.vector_bytes / bytes);
      return over(loop, rows_, {.flags = kOnLanes, .count = lanes, .mode = Mode::Parallel});
    }
    b.loops(Ops{map(product->nest.innermost()->operands[0]), rows_.count}, Mode::Array, [&](const Ops& at) {
      Ops indices = batch_;
      indices.insert(indices.end(), {b.add(rows_.first, at[1]), at[0]});
      product->nest.run(*this, indices);
    });
    return nullptr;
  }

  Op* over(const Op* loop, Window window, const Attributes& attrs) {
    Op* index = b.begin(loop->kind, loop->type, {window.count}, attrs)->body().args[0];
    b.yield(inline_block(loop->body(), {b.add(window.first, index)}));
    return b.end();
  }

  void test_sums_of(const Op* loop) {
    const auto is_sum = [](const Op* op) { return op->is(Kind::Update) && op->attrs.combiner == Kind::Add; };
    if (std::ranges::none_of(loop->body().ops, is_sum)) return;
    start_block(loop->body(), {masked_column_});
    for (Op* op : loop->body().ops) {
      if (op->is(Kind::Load) || op->is(Kind::Contract)) emit(op);
      if (is_sum(op)) expect_no_contribution(map(stored_value(op)));
    }
  }

  Op* access_local(const Op* old) {
    const Op* array = array_of(old);
    const Ops subscripts = map(subscripts_of(old));
    Ops operands{buffers_.at(array)};
    if (old->has(kWrites)) operands.push_back(map(stored_value(old)));
    const auto first_subscript = std::ssize(operands);
    for (const size_t axis : plan_->chain.other_axes(array)) operands.push_back(subscripts[axis]);
    operands.insert(plan_->rows_in_lanes ? operands.end() : operands.begin() + first_subscript,
                    b.sub(subscripts[plan_->chain.axes.at(array).back()], rows_.first));
    return b.make(old->kind, old->type, operands, old->attrs);
  }

  const Target& target_;

  // While a chain is built.
  const RowChain::Statement* statement_ = nullptr;
  std::unordered_map<const Op*, Op*> buffers_;
  Ops batch_;
  Window rows_{};
  Window columns_{};
  Op* masked_column_ = nullptr;  // In the window, and masked off in every row unless the window is whole.
  Op* exact_ = nullptr;
  bool ignores_sums_ = false;
};

}  // namespace

Function block_rows(const Function& function, const Target& target) { return RowBlocker(function, target).run(); }

}  // namespace tilery::transform
