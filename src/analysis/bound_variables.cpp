#include <algorithm>
#include <functional>

#include "analysis/access_maps.h"
#include "analysis/variables.h"
#include "ir/linear.h"

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;

// These keep the questions few.
constexpr size_t kMostCeilings = 3;
constexpr size_t kMostWrites = 16;
constexpr size_t kMostVariables = 32;
// No loop runs long enough to wrap by such steps from such a start.
constexpr int64_t kLongestStep = 1 << 16;
constexpr int64_t kFarFromWrapping = int64_t{1} << 62;

bool is_step(const Op* write) {
  const int64_t step = constant_of(stored_value(write)).value_or(kLongestStep);
  return write->is(Kind::Update) && write->attrs.combiner == Kind::Add && -kLongestStep < step && step < kLongestStep;
}

// The outermost While that repeats a write within its Var's life.
const Op* while_around(const Op* write) {
  const Op* found = nullptr;
  for (const ir::Block* block = write->parent; block != array_of(write)->parent; block = block->outer) {
    if (block->owner->is(Kind::While)) found = block->owner;
  }
  return found;
}

// Whether an index is the same for as long as a Var lives, and cannot have wrapped.
bool is_fixed_for(Op* index, const Op* var) {
  if (!index->operands.empty() && index->range.low == ir::Range{}.low) return false;
  return std::ranges::all_of(linear_form(index).terms, [&](const ir::Linear::Term& term) {
    return term.atom->invariant() || (term.atom->is(Kind::None) && inside(var, *term.atom->parent));
  });
}

class Bounder {
 public:
  Bounder(const ir::Function& function, Variables& variables)
      : maps_(function, Invariants::Symbolic, &variables), variables_(variables) {
    walk(function.body(), [&](const Op* op) {
      if (op->is(Kind::Var) && op->dtype() == DType::Index && !op->attrs.text.empty()) consider(op);
    });
    for (const Candidate& candidate : candidates_) guess(candidate);
  }

  // Whether all the bounds were kept by every write, given that they held before it.
  bool settle() {
    bool kept = true;
    for (const Candidate& candidate : candidates_) {
      for (const Op* write : candidate.writes) kept &= loosen_for(write);
    }
    return kept;
  }

 private:
  struct Candidate {
    const Op* var;
    const Op* loop;
    ir::Ops writes;
  };

  void consider(const Op* var) {
    const ir::Ops& accesses = maps_.accesses_of(var);
    if (accesses.empty() || !accesses[0]->is(Kind::Store) || accesses[0]->parent != var->parent) return;
    Candidate candidate{var, nullptr, {}};
    for (Op* access : accesses) {
      if (access->is(Kind::Load)) continue;
      if (!access->is(Kind::Store) && !is_step(access)) return;
      if (!candidate.loop) candidate.loop = while_around(access);
      candidate.writes.push_back(access);
    }
    const auto is_enormous = [](const Op* write) {
      return stored_value(write)->range.low < -kFarFromWrapping || stored_value(write)->range.high > kFarFromWrapping;
    };
    if (std::ranges::any_of(candidate.writes, is_step) && std::ranges::any_of(candidate.writes, is_enormous)) return;
    if (candidate.loop && candidate.writes.size() <= kMostWrites && candidates_.size() < kMostVariables)
      candidates_.push_back(std::move(candidate));
  }

  // Ceilings come from what the loop's Vars start at, and are compared with.
  void guess(const Candidate& candidate) {
    Bounds& bounds = variables_.bounds[candidate.var] = {.least = 0};
    const auto offer = [&](Op* index) {
      const bool is_new = std::ranges::count(bounds.ceilings, index, &Bounds::Ceiling::index) == 0;
      if (is_new && index->dtype() == DType::Index && index->range.high > 1 && is_fixed_for(index, candidate.var) &&
          bounds.ceilings.size() < kMostCeilings) {
        bounds.ceilings.push_back({index, 0});
      }
    };
    walk(candidate.loop->body(), [&](const Op* op) {
      if (!op->is(Kind::Lt) && !op->is(Kind::Le)) return;
      if (op->operands[0]->is(Kind::Load) && array_of(op->operands[0]) == candidate.var) offer(op->operands[1]);
    });
    offer(stored_value(candidate.writes[0]));
    for (const Candidate& other : candidates_) {
      if (other.loop == candidate.loop) offer(stored_value(other.writes[0]));
    }
  }

  // Each bound is loosened by one, and after that given up.
  bool loosen_for(const Op* write) {
    Bounds& bounds = variables_.bounds[array_of(write)];
    bool kept = true;
    if (bounds.least && may_fall_below(write, *bounds.least)) {
      bounds.least = bounds.least == 0 ? std::optional<int64_t>(-1) : std::nullopt;
      kept = false;
    }
    for (Bounds::Ceiling& ceiling : bounds.ceilings) {
      if (!may_rise_above(write, ceiling)) continue;
      ++ceiling.slack;
      kept = false;
    }
    std::erase_if(bounds.ceilings, [](const Bounds::Ceiling& ceiling) { return ceiling.slack > 1; });
    return kept;
  }

  // A step keeps a bound that it moves away from.
  bool may_fall_below(const Op* write, int64_t least) {
    if (stored_value(write)->range.low >= (is_step(write) ? 0 : least)) return false;
    return may_write(write, [&](Affine& affine, const Value& value) { return lt(value, affine.constant(least)); });
  }

  bool may_rise_above(const Op* write, const Bounds::Ceiling& ceiling) {
    const Op* given = stored_value(write);
    if (is_step(write) ? given->range.high <= 0 : given == ceiling.index) return false;
    return may_write(write, [&](Affine& affine, const Value& value) {
      return lt(affine.value(ceiling.index) + affine.constant(ceiling.slack), value);
    });
  }

  // Whether the Var's new value may be one that `is_bad` picks out.
  bool may_write(const Op* write, const std::function<Set(Affine&, const Value&)>& is_bad) {
    const Op* old = variables_.origin(write);
    if (is_step(write) && !old) return true;
    Affine& affine = maps_.affine();
    affine.start_question();
    const Value given = affine.value(stored_value(write));
    const Set bad = is_bad(affine, old ? affine.value(old) + given : given);
    return !surely_empty(maps_.before(write, bad) & bad);
  }

  AccessMaps maps_;
  Variables& variables_;
  std::vector<Candidate> candidates_;
};

}  // namespace

void bound_variables(const ir::Function& function, Variables& variables) {
  if (!any_op(function.body(), [](const Op* op) { return op->is(Kind::While); })) return;
  for (Bounder bounder(function, variables); !bounder.settle();) {
  }
}

}  // namespace tilery::analysis
