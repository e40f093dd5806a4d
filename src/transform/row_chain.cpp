#include "transform/row_chain.h"

#include <algorithm>

namespace tilery::transform {

using namespace ir;

namespace {

constexpr size_t kMostStatements = 12;
constexpr size_t kFurthestApart = 200;

// What a statement does to the arrays and variables from outside it.
Ops outer_accesses(Op* statement) {
  Ops found;
  const auto note = [&](Op* op) {
    if (op->has(kReads | kWrites) && array_of(op)->parent->depth <= statement->parent->depth) found.push_back(op);
  };
  note(statement);
  for (const Block* region : statement->regions) walk(*region, note);
  return found;
}

Ops outer_accesses(const RowChain& chain) {
  Ops all;
  for (const RowChain::Statement& statement : chain.statements)
    std::ranges::copy(outer_accesses(statement.root()), std::back_inserter(all));
  return all;
}

bool conflict(const Op* access, const Op* other) {
  return (access->has(kWrites) || other->has(kWrites)) && may_alias(array_of(access), array_of(other));
}

// Empty unless each loop's index is a subscript.
std::vector<size_t> axes_of(const Op* access, const Ops& loops) {
  const std::span<Op* const> subscripts = subscripts_of(access);
  std::vector<size_t> axes;
  for (const Op* loop : loops) {
    const auto found = std::ranges::find(subscripts, loop->body().args[0]);
    if (found == subscripts.end()) return {};
    axes.push_back(found - subscripts.begin());
  }
  return axes;
}

// Fills in the axes, or finds that rows are not independent.
bool align(RowChain& chain) {
  const Ops all = outer_accesses(chain);
  for (const RowChain::Statement& statement : chain.statements) {
    for (const Op* access : outer_accesses(statement.root())) {
      const Op* array = array_of(access);
      const auto clashes = [&](const Op* other) { return conflict(access, other); };
      if (std::ranges::none_of(all, clashes)) continue;
      const auto differs = [&](const Op* other) {
        return clashes(other) &&
               (array_of(other) != array || (array->is(Kind::Var) && other->attrs.combiner != access->attrs.combiner));
      };
      if (!is_access(access) || array->flag(kSelfOverlap) || std::ranges::any_of(all, differs)) return false;
      if (array->is(Kind::Var)) {
        if (!access->is(Kind::Update)) return false;
        continue;
      }
      const std::vector<size_t> axes = axes_of(access, statement.loops);
      if (axes.empty() || chain.axes.emplace(array, axes).first->second != axes) return false;
    }
  }
  return true;
}

bool has_long_rows(const RowChain& chain, const Op* array) {
  return std::ranges::any_of(chain.other_axes(array), [&](size_t axis) { return !is_small(shape_of(array)[axis]); });
}

}  // namespace

std::optional<ProductLoops> RowChain::Statement::product() const {
  std::optional<ProductLoops> found = find_product(root());
  return found && found->nest.loops.size() == loops.size() + 1 ? found : std::nullopt;
}

bool RowChain::is_local(const Op* array) const { return std::ranges::count(locals, array) > 0; }

std::vector<size_t> RowChain::other_axes(const Op* array) const {
  std::vector<size_t> others;
  for (size_t axis = 0; axis < shape_of(array).size(); ++axis) {
    if (std::ranges::count(axes.at(array), axis) == 0 && !is_constant(shape_of(array)[axis], 1)) others.push_back(axis);
  }
  return others;
}

bool RowChain::is_repeatable() const {
  return std::ranges::all_of(outer_accesses(*this), [&](const Op* access) {
    const Op* array = array_of(access);
    return access->is(Kind::Store) || is_local(array) || (access->is(Kind::Load) && !axes.contains(array));
  });
}

RowChainFinder::RowChainFinder(const Function& function) : function_(function) {
  walk(function.body(), [&](const Op* op) {
    for (const Op* operand : op->operands) {
      if (operand->is(Kind::Alloc)) ++uses_[operand];
    }
  });
}

bool RowChainFinder::extend(RowChain& chain, Op* statement, size_t rank) const {
  if (!is_parallel_loop(statement) || any_has(statement, kEffect)) return false;
  Ops loops = Nest(statement).loops;
  if (loops.size() < rank) return false;
  loops.resize(rank);
  for (size_t level = 0; level < rank; ++level) {
    Op* extent = loops[level]->operands[0];
    if (loops[level]->attrs.mode != Mode::Array || loops[level]->flag(kScheduled) || !extent->invariant()) return false;
    if (!chain.statements.empty() && !known_equal(function_, extent, chain.statements[0].loops[level]->operands[0]))
      return false;
  }
  // An earlier statement's error must come before a later one's.
  const auto checks = [](const RowChain::Statement& other) { return can_fail(other.root()); };
  if (can_fail(statement) && std::ranges::any_of(chain.statements, checks)) return false;
  RowChain longer{.statements = chain.statements};
  longer.statements.push_back({loops});
  if (!align(longer)) return false;
  chain = std::move(longer);
  return true;
}

Ops RowChainFinder::finished_temporaries(const RowChain& chain) const {
  std::unordered_map<const Op*, int> seen;
  Ops finished;
  for (const Op* access : outer_accesses(chain)) {
    Op* array = array_of(access);
    if (!array->is(Kind::Alloc) || !chain.axes.contains(array) || ++seen[array] < uses_.at(array)) continue;
    if (array->attrs.space == Space::Heap && !array->flag(kScheduled) &&
        array->parent == chain.statements[0].root()->parent && std::ranges::all_of(shape_of(array), &Op::invariant))
      finished.push_back(array);
  }
  return finished;
}

std::optional<RowChain> RowChainFinder::chain_from(std::span<Op* const> statements) const {
  const Ops accesses = outer_accesses(statements[0]);
  const auto write =
      std::ranges::find_if(accesses, [](const Op* op) { return op->is(Kind::Store) || op->is(Kind::Update); });
  if (write == accesses.end()) return std::nullopt;
  const auto moving = std::ranges::count_if(subscripts_of(*write), [](const Op* at) { return !at->is(Kind::Const); });
  RowChain longest;
  if (moving < 2 || !extend(longest, statements[0], moving - 1)) return std::nullopt;
  std::vector<RowChain> prefixes{longest};
  for (Op* next : statements.subspan(1, std::min(statements.size() - 1, kFurthestApart))) {
    const Ops own = outer_accesses(next);
    const Ops earlier = own.empty() ? Ops{} : outer_accesses(longest);
    if (std::ranges::find_first_of(own, earlier, conflict) == own.end()) {
      if (any_has(next, kEffect | kFails)) break;
    } else if (prefixes.size() < kMostStatements && extend(longest, next, moving - 1)) {
      prefixes.push_back(longest);
    } else {
      break;
    }
  }
  const Ops possible = finished_temporaries(longest);
  for (RowChain& chain : prefixes) {
    chain.locals = finished_temporaries(chain);
    const auto is_pending = [&](const Op* array) {
      return chain.axes.contains(array) && !chain.is_local(array) && has_long_rows(chain, array);
    };
    if (std::ranges::none_of(possible, is_pending)) return std::move(chain);
  }
  return std::nullopt;
}

}  // namespace tilery::transform
