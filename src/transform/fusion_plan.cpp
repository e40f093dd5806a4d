#include "transform/fusion_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "analysis/conflicts.h"
#include "analysis/timeline.h"
#include "ir/fold.h"
#include "transform/loops.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kDear = 1000;           // The cost of a long reduction, and the cap on all costs.
constexpr int64_t kFreeToRepeat = 4;      // No dearer than loading the value from a temporary.
constexpr int64_t kWorthATemporary = 24;  // Instructions that storing and reloading an element is worth.
constexpr int64_t kCheapPattern = 13;     // Less than any maths function.
constexpr size_t kMostSites = 64;
constexpr size_t kDeepestNest = 60;

bool is_whole_array(const Op* op) {
  return op->is(Kind::Tensor) || op->is(Kind::Each) || op->is(Kind::Reduce) || op->is(Kind::Contract);
}

// Sums, comparisons and choices of indices, which leave the innermost loop or are settled by split_ranges.
bool only_steers(const Op* op) {
  if (!op->has(kPure) || info(op->kind).cost > 1 || op->is(Kind::Cast) || op->operands.empty()) return false;
  return op->operands.back()->dtype() == DType::Index || (op->is(Kind::Select) && only_steers(op->operands[0]));
}

int64_t constant_size(const Op* op) {
  int64_t size = 1;
  for (const Op* extent : op->operands)
    size = std::min(kDear, size * std::min(kDear, constant_of(extent).value_or(kDear)));
  return size;
}

// A subscript in terms of the loops that will be around it: the factor of the loop at each depth, plus the rest.
struct Position {
  std::vector<int64_t> factors;
  Linear rest;
  uint64_t depths = 0;  // The loops that it depends on.
  int irregular = 0;    // Unless zero, it depends on them in some other way, and this number stands for how.

  void add(const Position& other, int64_t factor) {
    factors.resize(std::max(factors.size(), other.factors.size()));
    for (size_t depth = 0; depth < other.factors.size(); ++depth) factors[depth] += factor * other.factors[depth];
    rest.add(other.rest, factor);
    depths |= other.depths;
    irregular = std::max(irregular, other.irregular);
  }
  bool operator==(const Position&) const = default;
};

// A place where an element of a tensor is wanted.
struct Site {
  const Op* root;         // The statement that it is fused into.
  Ops loops;              // The extents of the root's loops around it, out to the last that a subscript needs.
  size_t parallel_loops;  // How many of those are not a reduction's.
  std::vector<Position> subscripts;

  uint64_t depths() const {
    uint64_t all = 0;
    for (const Position& subscript : subscripts) all |= subscript.depths;
    return all;
  }
  bool operator==(const Site&) const = default;
};

}  // namespace

// Goes from the last statement to the first, so that all of a tensor's sites are known when it is reached.
class FusionPlanner {
 public:
  FusionPlanner(const Function& function, FusionPlan& plan) : plan_(plan), timeline_(function), conflicts_(function) {
    collect(function.body());
  }

  void run() {
    // A product's loops hold nothing but its epilogue; which statements get a product is known only afterwards.
    plan_once();
    if (keep_right_sides()) plan_once();
    if (product_roots_.empty()) return;
    roots_without_reductions_ = product_roots_;
    plan_once();
  }

 private:
  void collect(const Block& block) {
    for (Op* op : block.ops) {
      if (is_whole_array(op) || op->is(Kind::Load)) {
        statements_.push_back(op);
      } else {
        for (const Block* region : op->regions) collect(*region);
      }
    }
  }

  // Where a statement overwrites what several parts of its right side read, one temporary for the whole side replaces
  // theirs. That is also better than one for a part if it can take the target's place: see exchange_buffers.
  bool keep_right_sides() {
    for (const auto& [root, parts] : overwritten_parts_) {
      const Op* write = root->is(Kind::Each) ? root->body().ops.back() : nullptr;
      const Op* value = write && write->is(Kind::Store) ? stored_value(write) : nullptr;
      if (!value || !value->is(Kind::Load) || !plan_.inlines(array_of(value))) continue;
      const Op* side = array_of(value);
      if (side->operands.size() != root->operands.size() || constant_size(side) <= kSmallArray) continue;
      const auto count = std::ranges::count_if(parts, [&](const Op* part) {
        return part->parent == side->parent && part->operands.size() == side->operands.size();
      });
      const bool can_exchange = !array_of(write)->is(Kind::Param) && in_loop(root) && reached_by_host(root) &&
                                std::ranges::equal(subscripts_of(write), root->body().args) &&
                                std::ranges::equal(shape_of(array_of(write)), root->operands);
      if (count >= (can_exchange ? 1 : 2)) right_sides_.insert(side);
    }
    return !right_sides_.empty();
  }

  void plan_once() {
    sites_.clear();
    overwritten_parts_.clear();
    product_roots_.clear();
    reducing_roots_.clear();
    plan_.inlined_.clear();
    for (auto op = statements_.rbegin(); op != statements_.rend(); ++op) {
      const std::vector<Site> sites = std::move(sites_[*op]);
      if (const char* obstacle = obstacle_to_inlining(*op, sites)) {
        plan_.obstacles_[*op] = obstacle;
        visit_root(*op);
        continue;
      }
      plan_.inlined_.insert(*op);
      for (const Site& site : sites) {
        if (plan_.profiles_.at(*op).contracts) product_roots_.insert(site.root);
        if (const auto& profile = plan_.profiles_.at(*op); profile.reduces)
          reducing_roots_[site.root] = profile.across_rows;
        bind(*op, site);
        visit((*op)->body(), site);
      }
    }
  }

  void visit_root(const Op* op) {
    Site site{op, {}, 0, {}};
    if (op->is(Kind::Load)) return note_load(op, site);
    if (plan_.profiles_.at(op).contracts) product_roots_.insert(op);
    enter_loops(op, site);
    visit(op->body(), site);
  }

  void enter_loops(const Op* op, Site& site) {
    for (const size_t axis : plan_.loop_order(op)) {
      const size_t depth = std::min(site.loops.size(), kDeepestNest);
      Position position{.factors = std::vector<int64_t>(depth + 1), .depths = uint64_t{1} << depth};
      position.factors[depth] = 1;
      positions_[op->body().args[axis]] = position;
      site.loops.push_back(op->operands[axis]);
    }
    if (op->is(Kind::Tensor) || op->is(Kind::Each)) site.parallel_loops = site.loops.size();
  }

  void bind(const Op* tensor, const Site& site) {
    for (size_t axis = 0; axis < site.subscripts.size(); ++axis)
      positions_[tensor->body().args[axis]] = site.subscripts[axis];
  }

  void visit(const Block& block, const Site& site) {
    for (const Op* op : block.ops) {
      positions_.erase(op);
      if (op->is(Kind::Load)) note_load(op, site);
      if (op->regions.empty()) continue;
      Site inner = site;
      if (is_whole_array(op)) enter_loops(op, inner);
      for (const Block* region : op->regions) visit(*region, inner);
    }
  }

  void note_load(const Op* load, const Site& around) {
    if (array_of(load)->type.form != Form::Tensor) return;
    Site site{around.root, around.loops, around.parallel_loops, positions_of(load)};
    site.loops.resize(std::min<size_t>(site.loops.size(), std::bit_width(site.depths())));
    site.parallel_loops = std::min(site.parallel_loops, site.loops.size());
    std::vector<Site>& sites = sites_[array_of(load)];
    if (sites.size() <= kMostSites && std::ranges::find(sites, site) == sites.end()) sites.push_back(std::move(site));
  }

  std::vector<Position> positions_of(const Op* access) {
    std::vector<Position> positions;
    for (Op* subscript : subscripts_of(access)) {
      const Linear sum = linear_form(subscript);
      Position& position = positions.emplace_back(Position{.rest = {.constant = sum.constant}});
      for (const auto& [atom, factor] : sum.terms) position.add(position_of(atom), factor);
    }
    return positions;
  }

  Position position_of(Op* atom) {
    const Op* owner = atom->parent->owner;
    if (!owner || !is_whole_array(owner)) return {.rest = {{{atom, 1}}}};
    if (atom->is(Kind::None)) return positions_[atom];
    if (const auto known = positions_.find(atom); known != positions_.end()) return known->second;
    Position position{.irregular = ++irregular_count_};
    // A reduction depends on whatever its region does: take it to be every index around it.
    for (const Block* block = atom->parent; !atom->regions.empty() && block->owner && is_whole_array(block->owner);
         block = block->outer) {
      for (Op* index : block->args) position.depths |= positions_[index].depths;
    }
    for (Op* operand : atom->operands) position.depths |= position_of(operand).depths;
    return positions_[atom] = position;
  }

  static bool is_repeated(const Op* tensor, const Site& site) {
    for (size_t depth = 0; depth < site.loops.size(); ++depth) {
      if ((site.depths() >> std::min(depth, kDeepestNest) & 1) == 0 && !is_small(site.loops[depth])) return true;
    }
    return analysis::Timeline::loop_between(tensor, site.root) != nullptr;
  }

  // Null if there is none.
  const char* obstacle_to_inlining(const Op* op, const std::vector<Site>& sites) {
    if (op->type.form != Form::Tensor) return "it is written to, or each of its elements must be checked";
    if (const char* cost = cost_of_inlining(op, sites)) return cost;
    if (!right_sides_.contains(op) && safe_to_inline(op, sites)) return nullptr;
    // A part that several statements want would keep its temporary anyway.
    if (!sites.empty() && std::ranges::all_of(sites, [&](const Site& site) { return site.root == sites[0].root; }))
      overwritten_parts_[sites[0].root].insert(op);
    return "what it reads may be overwritten before it is used";
  }

  // Whether its one use has just the loops that it would have by itself, and no other reduction in them.
  bool keeps_its_loops(const Op* tensor, const std::vector<Site>& sites) const {
    const Site& site = sites[0];
    const Op* root = site.root;
    if (sites.size() > 1 || !(root->is(Kind::Tensor) || (root->is(Kind::Each) && root->attrs.mode == Mode::Array)) ||
        reducing_roots_.contains(root) || plan_.profiles_.at(root).reduces)
      return false;
    std::vector<uint64_t> loops;
    for (size_t depth = 0; const size_t axis : plan_.loop_order(root)) {
      if (!is_constant(root->operands[axis], 1)) loops.push_back(uint64_t{1} << depth);
      ++depth;
    }
    std::vector<uint64_t> followed;
    for (const size_t axis : plan_.loop_order(tensor)) {
      const Position& at = site.subscripts[axis];
      if (!is_constant(tensor->operands[axis], 1)) followed.push_back(at.irregular == 0 ? at.depths : 0);
    }
    return followed == loops;
  }

  const char* cost_of_inlining(const Op* tensor, const std::vector<Site>& sites) const {
    const FusionPlan::Profile& profile = plan_.profiles_.at(tensor);
    const bool small = constant_size(tensor) <= kSmallArray;
    if (sites.empty()) return nullptr;
    if (sites.size() > kMostSites) return "it is read in too many places";
    if (profile.across_rows && !keeps_its_loops(tensor, sites))
      return "it reduces across rows, which is quicker for all its elements at once";
    if (small && in_loop(tensor)) return "it is small enough for registers";
    // A mask on positions costs little more than its load, and tells later passes what they may skip.
    if (!profile.reads_memory && !profile.reduces && profile.cost <= kCheapPattern) return nullptr;
    if (profile.cost <= kFreeToRepeat || (small && !profile.reads_memory && profile.cost < kDear)) return nullptr;
    if (std::ranges::any_of(sites, [&](const Site& site) { return is_repeated(tensor, site); })) {
      return "a loop would compute each element many times";
    }
    if (profile.contracts) {
      const Site& site = sites[0];
      // Through a reshape, its rows and columns would no longer be loops.
      const auto follows_one_loop = [](const Position& at) {
        return at.irregular == 0 && std::popcount(at.depths) <= 1;
      };
      const bool is_epilogue =
          (site.root->is(Kind::Tensor) || site.root->is(Kind::Each)) && site.loops.size() == site.parallel_loops &&
          site.loops.size() == site.root->operands.size() && std::ranges::all_of(site.subscripts, follows_one_loop);
      if (sites.size() == 1 && is_epilogue && !product_roots_.contains(site.root)) return nullptr;
      return "a matrix product fuses only with one elementwise use of it";
    }
    // Loops over one row that want the same elements count once: reuse_rows shares their work.
    int64_t repeats = -1;
    for (auto site = sites.begin(); site != sites.end(); ++site) {
      if (profile.reduces && roots_without_reductions_.contains(site->root)) {
        return "a reduction does not fuse into a matrix product";
      }
      if (const auto other = reducing_roots_.find(site->root);
          profile.reduces && other != reducing_roots_.end() && other->second)
        return "its use already reduces across rows";
      const auto same = [&](const Site& other) {
        return other.root == site->root && other.subscripts == site->subscripts;
      };
      if (std::none_of(sites.begin(), site, same)) ++repeats;
    }
    return repeats * profile.cost <= kWorthATemporary ? nullptr : "computing it at each use would cost more";
  }

  bool safe_to_inline(const Op* tensor, const std::vector<Site>& sites) {
    return !any_op(tensor->body(), [&](const Op* op) {
      if (op->has(kWrites | kEffect)) return true;
      if (!op->is(Kind::Load) || array_of(op)->type.form == Form::Tensor || array_of(op)->flag(kUnchanging))
        return false;
      return std::ranges::any_of(sites, [&](const Site& site) {
        return std::ranges::any_of(timeline_.writes_between(array_of(op), tensor, site.root), [&](const Op* write) {
          return !reads_own_element(tensor, op, site, write) &&
                 (array_of(op)->is(Kind::Var) || conflicts_.may_meet(op, write, *tensor->parent));
        });
      });
    });
  }

  // Whether each iteration of the root reads only the element that it then writes, as in a[1:] = 2 * a[1:].
  bool reads_own_element(const Op* tensor, const Op* load, const Site& site, const Op* write) {
    const Op* root = site.root;
    if (write->parent->owner != root || root->attrs.mode != Mode::Array || array_of(write) != array_of(load) ||
        load->parent != &tensor->body() || site.parallel_loops != site.loops.size() ||
        analysis::Timeline::loop_between(tensor, root)) {
      return false;
    }
    Site whole{root, {}, 0, {}};
    enter_loops(root, whole);
    bind(tensor, site);
    for (const Op* op : tensor->body().ops) positions_.erase(op);
    const std::vector<Position> read = positions_of(load);
    return read == positions_of(write) &&
           std::ranges::all_of(read, [](const Position& at) { return at.irregular == 0; });
  }

  FusionPlan& plan_;
  analysis::Timeline timeline_;
  analysis::Conflicts conflicts_;
  std::vector<const Op*> statements_;
  std::unordered_map<const Op*, std::vector<Site>> sites_;
  std::unordered_map<const Op*, Position> positions_;
  std::unordered_set<const Op*> product_roots_;
  std::unordered_set<const Op*> roots_without_reductions_;
  std::unordered_map<const Op*, bool> reducing_roots_;                              // Whether across rows.
  std::unordered_map<const Op*, std::unordered_set<const Op*>> overwritten_parts_;  // By the statement that wants them.
  std::unordered_set<const Op*> right_sides_;
  int irregular_count_ = 0;
};

FusionPlan::FusionPlan(const Function& function) : context_(*function.context) {
  walk(function.body(), [&](const Op* op) {
    if (is_whole_array(op) && !profiles_.contains(op)) profile(op);
  });
  FusionPlanner(function, *this).run();
}

std::vector<double> FusionPlan::strides_through(const Op* access, const Ops& indices) const {
  const Op* array = array_of(access);
  std::vector<double> strides(indices.size());
  const std::span<Op* const> subscripts = subscripts_of(access);
  double dense = 1;
  for (size_t axis = subscripts.size(); axis-- > 0; dense *= kDear) {
    double stride = dense;
    if (array->type.form == Form::Tensor) {
      stride = profiles_.at(array).strides[axis];
    } else if (const auto known = array->is(Kind::Tensor) ? std::nullopt : hint(context_, strides_of(array)[axis])) {
      stride = known->real();
    }
    const Linear sum = linear_form(subscripts[axis]);
    for (size_t i = 0; i < indices.size(); ++i)
      strides[i] += std::abs(stride * static_cast<double>(sum.factor_of(indices[i])));
  }
  return strides;
}

void FusionPlan::profile(const Op* op) {
  const Ops& indices = op->body().args;
  const auto axes_in = [](const std::vector<double>& strides) {
    return std::ssize(strides) - std::ranges::count(strides, 0.0);
  };
  Profile profile{.strides = std::vector<double>(indices.size())};
  walk(op->body(), [&](const Op* inner) {
    if (!is_access(inner)) return;
    const std::vector<double> strides = strides_through(inner, indices);
    if (inner->has(kWrites) || axes_in(strides) > axes_in(profile.strides)) profile.strides = strides;
  });
  double finest_reduced = std::numeric_limits<double>::infinity();
  for (const Op* inner : op->body().ops) {
    int64_t cost = only_steers(inner) ? 0 : info(inner->kind).cost;
    if (is_whole_array(inner)) {
      this->profile(inner);
      const Profile& nested = profiles_.at(inner);
      const bool is_long = !std::ranges::all_of(inner->operands, is_small);
      cost = constant_size(inner) * (nested.cost + 1);
      profile.contracts |=
          inner->is(Kind::Contract) && std::ranges::count_if(op->operands, std::not_fn(is_small)) + is_long > 1;
      profile.reduces |= is_long || nested.reduces;
      profile.reads_memory |= nested.reads_memory;
      for (const double stride : nested.strides) {
        if (is_long && stride > 0) finest_reduced = std::min(finest_reduced, stride);
      }
    } else if (inner->is(Kind::Load) && array_of(inner)->type.form == Form::Tensor) {
      // What is broadcast along a long axis is computed once for many elements.
      const Profile& source = profiles_.at(array_of(inner));
      const auto long_axes = [](const Op* array) {
        return std::ranges::count_if(array->operands, std::not_fn(is_small));
      };
      const bool in_memory =
          source.across_rows || (constant_size(array_of(inner)) <= kSmallArray && in_loop(array_of(inner)));
      const bool broadcast = op->is(Kind::Tensor) && long_axes(array_of(inner)) < long_axes(op);
      cost = broadcast || in_memory ? 1 : source.cost;
      profile.reads_memory |= source.reads_memory;
    } else {
      profile.reads_memory |= inner->has(kReads);
    }
    profile.cost = std::min(kDear, profile.cost + cost);
  }
  profile.contracts &= indices.size() > 1;
  for (size_t axis = 0; axis < indices.size() && profile.reduces && !profile.contracts; ++axis) {
    const double stride = profile.strides[axis];
    profile.across_rows |=
        stride > 0 && stride < finest_reduced && std::isfinite(finest_reduced) && !is_small(op->operands[axis]);
  }
  // The operands of a product say nothing of how its result is best laid out.
  if (profile.contracts && op->is(Kind::Tensor)) {
    for (size_t axis = 0; axis < indices.size(); ++axis)
      profile.strides[axis] = std::pow(kDear, indices.size() - 1 - axis);
  }
  profiles_[op] = std::move(profile);
}

std::vector<size_t> FusionPlan::loop_order(const Op* op) const {
  const std::vector<double>& strides = profiles_.at(op).strides;
  std::vector<size_t> order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  if (op->type.form == Form::Buffer || (op->is(Kind::Each) && op->attrs.mode == Mode::Serial)) return order;
  // Axes that no access shows keep their places.
  std::vector<size_t> moving;
  std::ranges::copy_if(order, std::back_inserter(moving), [&](size_t axis) { return strides[axis] > 0; });
  std::vector<size_t> sorted = moving;
  std::ranges::sort(sorted, {}, [&](size_t axis) { return std::pair(-strides[axis], axis); });
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

}  // namespace tilery::transform
