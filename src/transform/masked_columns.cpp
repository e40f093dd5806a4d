#include "transform/masked_columns.h"

#include <algorithm>
#include <map>

namespace tilery::transform {

using namespace ir;

namespace {

constexpr size_t kMostMasks = 8;

// A loop or Contract that runs along a row.
struct Sweep {
  const Op* op;
  const RowChain::Statement* statement;
  std::optional<ProductLoops> product;  // That it is a part of.

  const Block& body() const { return op->body(); }
  Op* index() const { return body().args[0]; }
  RowAndColumn place() const { return {statement->row().args[0], index(), &statement->root()->body()}; }
};

std::vector<Sweep> sweeps_of(const RowChain& chain) {
  std::vector<Sweep> sweeps;
  for (const RowChain::Statement& statement : chain.statements) {
    const std::optional<ProductLoops> product = statement.product();
    for (const Op* op : statement.row().ops) {
      if (op->is(Kind::For) && op->attrs.mode == Mode::Array) sweeps.push_back({op, &statement, product});
    }
    if (product) sweeps.push_back({product->contract, &statement, product});
  }
  std::erase_if(sweeps, [](const Sweep& sweep) {
    return !sweep.op->operands[0]->invariant() || is_small(sweep.op->operands[0]);
  });
  return sweeps;
}

class Trimmer {
 public:
  Trimmer(const Function& function, const RowChain& chain, std::vector<Sweep> sweeps, MaskedColumns mask)
      : chain_(chain), sweeps_(std::move(sweeps)), mask_(std::move(mask)), may_test_(chain.is_repeatable()) {
    std::erase_if(sweeps_,
                  [&](const Sweep& sweep) { return !known_equal(function, sweep.op->operands[0], mask_.columns); });
    chain.each_op([&](Op* op) {
      if (is_access(op) && chain.is_local(array_of(op)))
        (op->has(kWrites) ? writes_ : reads_)[array_of(op)].push_back(op);
    });
  }

  std::optional<MaskedColumns> run() {
    for (const Sweep& sweep : sweeps_) {
      for (const Op* op : sweep.body().ops) {
        if (fills_row(sweep, op) && is_even(sweep, stored_value(op))) even_arrays_.insert(array_of(op));
      }
    }
    bool gains = false;
    for (size_t n = sweeps_.size(); n-- > 0;) {
      const Sweep& sweep = sweeps_[n];
      const bool safe = !can_fail(sweep.body());
      const bool trims = safe && (sweep.op->is(Kind::For) ? can_trim_loop(sweep) : can_trim_depth(sweep));
      const std::unordered_set<const Op*> needed = trims ? std::unordered_set<const Op*>{} : needed_outside(sweep);
      const bool splits =
          safe && !trims && sweep.product && sweep.op->is(Kind::For) && !needed.contains(sweep.product->contract);
      if (trims || splits) (trims ? mask_.trimmed : mask_.split).insert(sweep.op);
      gains |= sweep.product && (trims || splits);
      walk(sweep.body(), [&](const Op* op) {
        if (op->is(Kind::Load) && at_column(sweep, op) && !needed.contains(op)) spared_reads_.insert(op);
      });
    }
    return gains ? std::optional(std::move(mask_)) : std::nullopt;
  }

 private:
  bool at_column(const Sweep& sweep, const Op* access) const {
    if (!chain_.is_local(array_of(access))) return false;
    const std::vector<size_t> axes = chain_.other_axes(array_of(access));
    return axes.size() == 1 && subscripts_of(access)[axes[0]] == sweep.index();
  }

  bool fills_row(const Sweep& sweep, const Op* op) {
    return op->is(Kind::Store) && at_column(sweep, op) && writes_[array_of(op)].size() == 1;
  }

  // What a Select gives where the mask is false; null for any other operation, or if that is not known.
  Op* masked_value(const Sweep& sweep, const Op* op) const {
    if (!op->is(Kind::Select)) return nullptr;
    for (const bool value : {true, false}) {
      const HalfPlanes planes = sweep.place().implied_by(op->operands[0], value);
      if (std::ranges::all_of(mask_.live,
                              [&](const HalfPlane& plane) { return std::ranges::count(planes, plane) > 0; }))
        return op->operands[value ? 2 : 1];
    }
    return nullptr;
  }

  // Whether a value is the same in all of a row's columns where the mask is false.
  bool is_even(const Sweep& sweep, const Op* op) {
    if (!inside(op, sweep.body())) return true;
    if (const auto known = even_.find({sweep.op, op}); known != even_.end()) return known->second;
    const auto even = [&](const Op* operand) { return is_even(sweep, operand); };
    bool result = false;
    if (const Op* value = masked_value(sweep, op)) {
      result = even(value);
    } else if (op->is(Kind::Load) && at_column(sweep, op)) {
      result = even_arrays_.contains(array_of(op));
    } else if (op->is(Kind::Load)) {
      const auto overwrites = [&](const Op* write) {
        return write->has(kWrites) && may_alias(array_of(write), array_of(op));
      };
      result = std::ranges::all_of(op->operands, even) && !any_op(sweep.body(), overwrites);
    } else {
      result = op->has(kPure) && std::ranges::all_of(op->operands, even);
    }
    return even_[{sweep.op, op}] = result;
  }

  // The values that a sweep uses where the mask is false.
  std::unordered_set<const Op*> needed_outside(const Sweep& sweep) const {
    Ops pending = sweep.body().yields;
    walk(sweep.body(), [&](Op* op) {
      if (!op->has(kPure) && !op->is(Kind::Load) && !op->is(Kind::Contract)) pending.push_back(op);
    });
    std::unordered_set<const Op*> needed;
    while (!pending.empty()) {
      const Op* op = pending.back();
      pending.pop_back();
      if (!inside(op, sweep.body()) || !needed.insert(op).second) continue;
      if (Op* value = masked_value(sweep, op)) {
        pending.push_back(value);
        continue;
      }
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
      for (const Block* region : op->regions)
        pending.insert(pending.end(), region->yields.begin(), region->yields.end());
    }
    return needed;
  }

  bool can_trim_loop(const Sweep& sweep) {
    bool sums = false;
    const bool can = std::ranges::all_of(sweep.body().ops, [&](const Op* op) {
      if (is_light(op) || op->is(Kind::Contract)) return true;
      if (fills_row(sweep, op))
        return std::ranges::all_of(reads_[array_of(op)], [&](const Op* read) { return spared_reads_.contains(read); });
      if (!op->is(Kind::Update) || !array_of(op)->is(Kind::Var) || inside(array_of(op), sweep.body()) ||
          is_complex(array_of(op)->dtype()) || !is_even(sweep, stored_value(op)))
        return false;
      const Kind combiner = op->attrs.combiner;
      sums |= combiner == Kind::Add;
      return combiner == Kind::Add
                 ? may_test_
                 : combiner == Kind::Max || combiner == Kind::Min || combiner == Kind::And || combiner == Kind::Or;
    });
    mask_.has_sums |= can && sums;
    return can;
  }

  bool can_trim_depth(const Sweep& sweep) {
    const bool can = may_test_ && !is_complex(sweep.op->dtype()) && !can_fail(sweep.statement->root()->body()) &&
                     is_even(sweep, sweep.product->left);
    mask_.has_sums |= can;
    return can;
  }

  const RowChain& chain_;
  std::vector<Sweep> sweeps_;
  MaskedColumns mask_;
  bool may_test_;                             // A block whose test fails runs again, in full.
  std::unordered_map<const Op*, Ops> reads_;  // By local array.
  std::unordered_map<const Op*, Ops> writes_;
  std::unordered_set<const Op*> even_arrays_;
  std::unordered_set<const Op*> spared_reads_;  // Their values matter only in the columns that are kept.
  std::map<std::pair<const Op*, const Op*>, bool> even_;
};

}  // namespace

std::optional<MaskedColumns> MaskedColumns::of(const Function& function, const RowChain& chain) {
  const std::vector<Sweep> sweeps = sweeps_of(chain);
  std::vector<HalfPlanes> tried;
  for (const Sweep& sweep : sweeps) {
    for (const Op* op : sweep.body().ops) {
      for (const bool value : {true, false}) {
        const HalfPlanes live = op->is(Kind::Select) ? sweep.place().implied_by(op->operands[0], value) : HalfPlanes{};
        if (live.empty() || tried.size() == kMostMasks || std::ranges::count(tried, live) > 0) continue;
        tried.push_back(live);
        if (auto found = Trimmer(function, chain, sweeps, {live, sweep.op->operands[0]}).run()) return found;
      }
    }
  }
  return std::nullopt;
}

}  // namespace tilery::transform
