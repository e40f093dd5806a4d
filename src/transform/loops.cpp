#include "transform/loops.h"

#include <algorithm>
#include <unordered_set>

#include "ir/fold.h"

namespace tilery::transform {

using namespace ir;

namespace {

// Whether a light operation before a loop may run once per piece of the loop: any number of times, even none, and after
// other pieces have run.
bool may_run_per_piece(const Op* op, const Op* loop) {
  if (op->has(kFails)) return loop->attrs.mode == Mode::Array || loop->operands[0]->range.low > 0;
  // Fusion only moves a read between Array loops if they leave its element alone.
  if (!op->is(Kind::Load) || op->parent->owner->attrs.mode == Mode::Array) return true;
  return !any_op(loop->body(),
                 [&](const Op* write) { return write->has(kWrites) && may_alias(array_of(write), array_of(op)); });
}

// The parallel loop that a block ends with, if all before it is light and its extent is the same throughout
// `outermost`.
Op* next_in_nest(const Block& block, const Op* outermost) {
  const auto heavy = std::ranges::find_if_not(block.ops, is_light);
  if (heavy == block.ops.end() || !is_parallel_loop(*heavy) || *heavy != block.ops.back()) return nullptr;
  if (mapping_of(*heavy) != mapping_of(outermost)) return nullptr;
  if (!std::all_of(block.ops.begin(), heavy, [&](const Op* op) { return may_run_per_piece(op, *heavy); }))
    return nullptr;
  return inside((*heavy)->operands[0], outermost->body()) ? nullptr : *heavy;
}

class Bounds {
 public:
  Bounds(Rewriter& rewriter, int depth, bool prefer_constants)
      : rewriter_(rewriter), b(rewriter.builder()), depth_(depth), prefer_constants_(prefer_constants) {}

  Op* of(Op* index, bool upper) {
    if (index->parent->depth <= depth_) return rewriter_.map(index);
    const int64_t limit = upper ? index->range.high : index->range.low;
    const auto within = [&](int64_t range) { return limit > -range && limit < range ? b.index(limit) : nullptr; };
    if (Op* tight = prefer_constants_ ? within(kTightRange) : nullptr) return tight;
    // A tile may be pinned to far more than its extent.
    return tighter(upper ? Kind::Min : Kind::Max, of_terms(index, upper), within(kUsefulRange));
  }

 private:
  static constexpr int64_t kTightRange = 1 << 11;
  static constexpr int64_t kUsefulRange = 1 << 16;
  static constexpr int kMostSteps = 200;

  Op* of_terms(Op* index, bool upper) {
    if (++steps_ > kMostSteps) return nullptr;
    const Linear sum = linear_form(index);
    Op* total = b.index(sum.constant);
    for (const auto& [atom, factor] : sum.terms) {
      Op* term = atom == index ? of_atom(atom, upper) : of(atom, upper == (factor > 0));
      if (!term) return nullptr;
      total = b.add(total, b.mul(term, factor));
    }
    return total;
  }

  Op* of_atom(Op* atom, bool upper) {
    const Ops& operands = atom->operands;
    switch (atom->kind) {
      case Kind::None: return upper ? of(atom->parent->owner->operands[0], true) : b.index(0);
      case Kind::Subscript: return upper ? of(operands[1], true) : b.index(0);
      case Kind::Assume: return of(operands[0], upper);
      case Kind::Select: return join(upper ? Kind::Max : Kind::Min, operands[1], operands[2], upper);
      case Kind::Min:
      case Kind::Max:
        if (atom->is(Kind::Min) != upper) return join(atom->kind, operands[0], operands[1], upper);
        return tighter(atom->kind, of(operands[0], upper), of(operands[1], upper));
      case Kind::Mul:
        return operands[0]->range.low >= 0 && operands[1]->range.low >= 0
                   ? join(Kind::Mul, operands[0], operands[1], upper)
                   : nullptr;
      case Kind::FloorDiv:
        return operands[1]->invariant() && operands[1]->range.low > 0
                   ? join(Kind::FloorDiv, operands[0], operands[1], upper)
                   : nullptr;
      default: return nullptr;
    }
  }

  Op* join(Kind kind, Op* x, Op* y, bool upper) {
    Op* first = of(x, upper);
    Op* second = of(y, upper);
    return first && second ? b.apply(kind, {first, second}) : nullptr;
  }

  Op* tighter(Kind kind, Op* x, Op* y) { return x && y ? b.apply(kind, {x, y}) : x ? x : y; }

  Rewriter& rewriter_;
  Builder& b;
  int depth_;
  bool prefer_constants_;
  int steps_ = 0;
};

}  // namespace

bool in_loop(const Op* op) {
  for (const Block* block = op->parent; block->owner; block = block->outer) {
    if (!block->owner->is(Kind::If)) return true;
  }
  return false;
}

bool is_in_launch(const Op* op) {
  for (const Block* block = op->parent; block->owner != nullptr; block = block->outer) {
    if (block->owner->is(Kind::Launch)) return true;
  }
  return false;
}

bool is_in_lanes(const Op* op) {
  for (const Block* block = op->parent; block->owner; block = block->outer) {
    if (block->owner->is(Kind::For) && block->owner->attrs.mode == Mode::Lanes) return true;
  }
  return false;
}

bool reached_by_host(const Op* op) {
  for (const Block* block = op->parent; block->owner; block = block->outer) {
    if (is_parallel_loop(block->owner) || block->owner->is(Kind::Launch)) return false;
  }
  return true;
}

std::vector<Accumulator> accumulators_of(const Op* loop) {
  std::vector<Accumulator> found;
  walk(loop->body(), [&](const Op* op) {
    if (!op->is(Kind::Update) || !array_of(op)->is(Kind::Var) || inside(array_of(op), loop->body())) return;
    if (std::ranges::find(found, array_of(op), &Accumulator::var) == found.end()) {
      found.push_back({array_of(op), op->attrs.combiner});
    }
  });
  return found;
}

bool is_plain_array_loop(const Op* op) {
  return op->is(Kind::For) && op->attrs.mode == Mode::Array && !op->flag(kScheduled) && accumulators_of(op).empty() &&
         !any_op(op->body(), [](const Op* inner) { return inner->has(kEffect | kFails) || inner->flag(kAtomic); });
}

Nest::Nest(Op* outermost) : loops{outermost} {
  while (Op* next = next_in_nest(body(), outermost)) loops.push_back(next);
}

Ops Nest::extents() const {
  Ops extents;
  for (const Op* loop : loops) extents.push_back(loop->operands[0]);
  return extents;
}

void Nest::enter(Rewriter& rewriter, std::span<Op* const> indices) const {
  for (size_t level = 0; level + 1 < loops.size(); ++level) {
    const Block& block = loops[level]->body();
    rewriter.start_block(block, {indices[level]});
    for (Op* op : block.ops) {
      if (op != loops[level + 1] && !op->has(kPure)) rewriter.emit(op);
    }
  }
}

void Nest::run(Rewriter& rewriter, const Ops& indices) const {
  enter(rewriter, indices);
  rewriter.inline_block(body(), {indices.back()});
}

Ops row_loops(const Function& function, const Op* loop) {
  Ops loops;
  for (Op* op : loop->body().ops) {
    if (!is_parallel_loop(op) || inside(op->operands[0], loop->body()) || is_small(op->operands[0])) continue;
    const bool straight = std::ranges::all_of(op->body().ops, [](const Op* inner) { return inner->regions.empty(); });
    if (straight && (loops.empty() || known_equal(function, op->operands[0], loops[0]->operands[0])))
      loops.push_back(op);
  }
  return loops;
}

Ops unflatten(Builder& b, Op* flat, std::span<Op* const> extents) {
  Ops indices(extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    // An empty space has no iterations; the bound only spares the division its special cases.
    Op* extent = b.max(extents[axis], b.index(1));
    // Either gives the same, and then the division is no wider than `flat`.
    if (flat->range.high < INT32_MAX - 1 && extent->range.high >= INT32_MAX)
      extent = b.min(extent, b.index(INT32_MAX - 1));
    indices[axis] = b.mod(flat, extent);
    flat = b.floor_div(flat, extent);
  }
  if (!indices.empty()) indices[0] = flat;
  return indices;
}

Pieces::Pieces(Rewriter& rewriter, const Nest& nest, int64_t length)
    : rewriter_(rewriter), nest_(nest), length_(length), extents_(rewriter.map(nest.extents())) {
  constexpr int64_t kEndless = int64_t{1} << 62;
  Builder& b = rewriter.builder();
  for (Op*& extent : extents_) extent = b.max(extent, b.index(0));
  innermost_extent_ = extents_.back();
  extents_.back() = b.ceil_div(innermost_extent_, length);
  count_ = b.product(extents_);
  if (extents_.size() == 1 || count_->range.high <= kEndless) return;
  // Only an error can end such a nest, but its count must not wrap round.
  Op* roughly = b.real(value_type(DType::F64), 1);
  for (Op* extent : extents_) roughly = b.mul(roughly, b.cast(extent, DType::F64));
  if (holds(b, b.lt(b.real(roughly->type, kEndless), roughly))) count_ = b.index(kEndless);
}

Op* Pieces::length_of(Op* piece) const {
  Builder& b = rewriter_.builder();
  if (whole_ || length_ == 1) return b.index(length_);
  return b.min(b.index(length_), b.sub(innermost_extent_, b.mul(unflatten(b, piece, extents_).back(), length_)));
}

void Pieces::run(Op* piece, const Attributes& loop) const {
  Builder& b = rewriter_.builder();
  const Ops indices = unflatten(b, piece, extents_);
  nest_.enter(rewriter_, indices);
  const Origin origin(b, nest_.innermost());
  Op* first = b.mul(indices.back(), length_);
  const auto iteration = [&](Op* i) { rewriter_.inline_block(nest_.body(), {b.add(first, i)}); };
  if (length_ == 1) return iteration(b.index(0));
  iteration(b.begin(Kind::For, {}, {length_of(piece)}, loop)->body().args[0]);
  b.end();
}

bool known_equal(const Function& function, Op* a, Op* b) {
  Linear difference = linear_form(a).add(linear_form(b), -1);
  if (difference.terms.empty()) return difference.constant == 0;
  // Gaussian elimination, on the equalities that have an atom with a factor of one.
  std::vector<std::pair<Linear::Term, Linear>> pivots;
  const auto reduce = [&](Linear& sum) {
    for (const auto& [pivot, zero] : pivots) sum.add(zero, -sum.factor_of(pivot.atom) * pivot.factor);
  };
  for (const Op* op : function.prologue().ops) {
    const Op* fact = op->is(Kind::Guard) ? op->operands[0] : nullptr;
    if (!fact || !fact->is(Kind::Eq) || fact->operands[0]->dtype() != DType::Index) continue;
    Linear zero = linear_form(fact->operands[0]).add(linear_form(fact->operands[1]), -1);
    reduce(zero);
    if (!zero.terms.empty() && std::abs(zero.terms.back().factor) == 1) pivots.emplace_back(zero.terms.back(), zero);
  }
  reduce(difference);
  return difference == Linear{};
}

bool is_counted(const Op* index) {
  return index->invariant() || index->is(Kind::None) ||
         (index->has(kPure) && std::ranges::all_of(index->operands, is_counted));
}

bool is_multiple(Builder& b, Op* index, int64_t of) {
  if (index->range.multiple % of == 0) return true;
  if (index->invariant()) return holds(b, b.eq(b.mod(index, of), b.index(0)));
  const auto multiple = [&](Op* operand) { return is_multiple(b, operand, of); };
  if (index->is(Kind::Add) || index->is(Kind::Sub) || index->is(Kind::Min) || index->is(Kind::Max))
    return std::ranges::all_of(index->operands, multiple);
  return index->is(Kind::Mul) && std::ranges::any_of(index->operands, multiple);
}

bool is_aligned(Builder& b, const Op* array) {
  if (!array->is(Kind::Param)) return true;
  return !array->flag(kByteStrides) &&
         is_multiple(b, b.make(Kind::Address, value_type(DType::Index), {}, {.param = array->attrs.param}), 16);
}

Op* upper_bound(Rewriter& rewriter, Op* index, int depth) { return Bounds(rewriter, depth, false).of(index, true); }

Op* most_iterations(Rewriter& rewriter, const Nest& nest) {
  Ops bounds = nest.extents();
  for (Op*& bound : bounds) bound = upper_bound(rewriter, bound, 0);
  return std::ranges::count(bounds, nullptr) > 0 ? nullptr : rewriter.builder().product(bounds);
}

Op* capacity_for(Rewriter& rewriter, Op* extent) { return Bounds(rewriter, 0, true).of(extent, true); }

bool depends_on(const Op* value, const Op* index) {
  std::unordered_set<const Op*> seen;
  std::vector<const Op*> pending{value};
  while (!pending.empty()) {
    const Op* op = pending.back();
    pending.pop_back();
    if (!inside(op, *index->parent) || !seen.insert(op).second) continue;
    if (op == index || !(op->is(Kind::None) || is_light(op))) return true;
    pending.insert(pending.end(), op->operands.begin(), op->operands.end());
  }
  return false;
}

Op* stride_along(Rewriter& rewriter, Op* offset, const Op* index) {
  Builder& b = rewriter.builder();
  Op* total = b.index(0);
  for (const auto& [atom, factor] : linear_form(offset).terms) {
    if (!depends_on(atom, index)) continue;
    Op* step = atom == index ? b.index(1) : nullptr;
    for (int side = 0; side < 2 && atom->is(Kind::Mul); ++side) {
      Op* inner = atom->operands[side]->invariant() ? stride_along(rewriter, atom->operands[1 - side], index) : nullptr;
      if (inner) step = b.mul(inner, rewriter.map(atom->operands[side]));
    }
    if (!step) return nullptr;
    total = b.add(total, b.mul(step, factor));
  }
  return total;
}

Op* work_of(Rewriter& rewriter, const Block& block, int depth) {
  constexpr int64_t kGuessedTrips = 32;
  constexpr int64_t kPlenty = int64_t{1} << 30;  // Keeps products from overflowing.
  Builder& b = rewriter.builder();
  int64_t own = 1;
  Op* nested = b.index(0);
  for (const Op* op : block.ops) {
    own += static_cast<int64_t>(info(op->kind).cost) * op->type.lanes;
    Op* trips = op->is(Kind::For) ? upper_bound(rewriter, op->operands[0], depth) : nullptr;
    if (!trips) trips = b.index(is_loop(op) ? kGuessedTrips : 1);
    trips = b.min(b.max(trips, b.index(0)), b.index(kPlenty));
    for (const Block* region : op->regions) nested = b.add(nested, b.mul(trips, work_of(rewriter, *region, depth)));
  }
  return b.min(b.add(nested, own), b.index(kPlenty));
}

}  // namespace tilery::transform
