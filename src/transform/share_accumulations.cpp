#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/dependences.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kFewestIterations = 1 << 15;
constexpr int64_t kIterationsPerAtomic = 16;  // What merging one element of a copy costs.

bool comes_from_data(Op* subscript, const Op* loop) {
  return std::ranges::any_of(linear_form(subscript).terms, [&](const Linear::Term& term) {
    return !term.atom->is(Kind::None) && depends_on(term.atom, loop->body().args[0]);
  });
}

bool is_scatter(const Op* op, const Op* loop) {
  return op->is(Kind::Update) && !inside(array_of(op), loop->body()) &&
         std::ranges::any_of(subscripts_of(op), [&](Op* subscript) { return comes_from_data(subscript, loop); });
}

class AccumulationSharer : public Rewriter {
 public:
  AccumulationSharer(const Function& function, const Target& target)
      : Rewriter(function), target_(target), dependences_(function) {}

 private:
  Op* rewrite(Op* old) override {
    if (old->is(Kind::Update) && (atomic_.contains(old) || copies_.contains(array_of(old)))) {
      const auto copy = copies_.find(array_of(old));
      b.update(old->attrs.combiner, copy != copies_.end() ? copy->second : map(array_of(old)), map(stored_value(old)),
               map(subscripts_of(old)), kAtomic);
      return nullptr;
    }
    if (old->is(Kind::For) && !in_nest_ && !old->flag(kScheduled) && reached_by_host(old)) {
      in_nest_ = true;
      const bool done = target_.is_device() ? use_atomics(old) : use_copies(old);
      in_nest_ = false;
      parallel_.clear();
      atomic_.clear();
      if (done) return nullptr;
    }
    Attributes attrs = old->attrs;
    if (parallel_.contains(old)) attrs.mode = Mode::Parallel;
    return copy(old, attrs);
  }

  // Finds the sequential loops, from this one inwards, that only accumulations at computed places hold in order.
  void relax(Op* loop) {
    const auto is_unsuitable = [](const Op* op) {
      return (op->has(kEffect) && !op->is(Kind::While)) || (is_parallel_loop(op) && !is_small(op->operands[0]));
    };
    if (is_parallel_loop(loop) || is_small(loop->operands[0]) || any_op(loop->body(), is_unsuitable) ||
        !any_op(loop->body(), [&](const Op* op) { return is_scatter(op, loop); })) {
      return;
    }
    const std::vector<analysis::Dependence> carried = dependences_.carried_by(loop);
    const auto can_be_atomic = [](const analysis::Dependence& each) {
      const Op* array = array_of(each.earlier);
      return each.is_accumulation &&
             (array->is(Kind::Var) || (bytes_of(array->dtype()) >= 4 && !array->flag(kByteStrides)));
    };
    if (!std::ranges::all_of(carried, can_be_atomic)) return;
    parallel_.insert(loop);
    for (const analysis::Dependence& each : carried) {
      if (!array_of(each.earlier)->is(Kind::Var)) atomic_.insert({each.earlier, each.later});
    }
    if (Op* last = loop->body().ops.back(); last->is(Kind::For)) relax(last);
  }

  bool use_atomics(Op* loop) {
    relax(loop);
    if (parallel_.empty()) return false;
    remark(b, Verdict::Parallel, loop, "its accumulations are atomic");
    rewrite(loop);
    return true;
  }

  bool is_atomic(const Op* op) const { return op->is(Kind::Update) && (op->flag(kAtomic) || atomic_.contains(op)); }

  // The first atomic update of each array, or none unless the loop does nothing else with any of those arrays.
  Ops accumulations_in(const Op* loop) const {
    Ops found;
    walk(loop->body(), [&](Op* op) {
      if (is_atomic(op) && !inside(array_of(op), loop->body()) &&
          std::ranges::count(found, array_of(op), array_of) == 0)
        found.push_back(op);
    });
    const bool exclusive = std::ranges::none_of(found, [&](const Op* first) {
      return is_half(array_of(first)->dtype()) || any_op(loop->body(), [&](const Op* op) {
               return is_access(op) && may_alias(array_of(op), array_of(first)) &&
                      !(op->is(Kind::Update) && array_of(op) == array_of(first) &&
                        op->attrs.combiner == first->attrs.combiner);
             });
    });
    return exclusive ? found : Ops{};
  }

  bool use_copies(Op* loop) {
    relax(loop);
    const Ops updates = is_parallel_loop(loop) || !parallel_.empty() ? accumulations_in(loop) : Ops{};
    if (updates.empty()) return false;
    const int64_t parts = std::max(2, target_.cores);
    Op* extent = map(loop->operands[0]);
    Op* iterations = extent;
    for (const Op* inner = loop->body().ops.back(); inner->is(Kind::For) && inner->operands[0]->invariant();
         inner = inner->body().ops.back()) {
      iterations = b.mul(iterations, map(inner->operands[0]));
    }
    Op* elements = b.index(0);
    for (const Op* update : updates) elements = b.add(elements, b.product(map(shape_of(array_of(update)))));
    if (!holds(b, b.le(b.max(b.mul(elements, parts * kIterationsPerAtomic), b.index(kFewestIterations)), iterations)))
      return false;

    remark(b, Verdict::Parallel, loop, "each thread accumulates into a copy of its own");
    Op* length = b.ceil_div(extent, parts);
    b.loop(b.index(parts), Mode::Parallel, [&](Op* part) {
      for (const Op* update : updates) {
        const Op* array = array_of(update);
        Op* copy = copies_[array] = b.alloc(array->dtype(), map(shape_of(array)));
        each_element(update, [&](const Ops& at) {
          b.store(copy, b.constant(identity(update->attrs.combiner, array->dtype())), at);
        });
      }
      Op* first = b.mul(part, length);
      b.loop(b.max(b.min(length, b.sub(extent, first)), b.index(0)), Mode::Parallel,
             [&](Op* i) { inline_block(loop->body(), {b.add(first, i)}); });
      for (const Op* update : updates) {
        Op* array = array_of(update);
        each_element(update, [&](const Ops& at) {
          b.update(update->attrs.combiner, map(array), b.load(copies_.at(array), at), at, kAtomic);
        });
      }
    });
    copies_.clear();
    return true;
  }

  void each_element(const Op* update, const std::function<void(const Ops&)>& visit) {
    const Origin origin(b, update);  // Remarks on these loops must not pass for remarks on the user's.
    b.loops(map(shape_of(array_of(update))), Mode::Parallel, visit);
  }

  const Target& target_;
  analysis::Dependences dependences_;
  bool in_nest_ = false;
  std::unordered_set<const Op*> parallel_;
  std::unordered_set<const Op*> atomic_;
  std::unordered_map<const Op*, Op*> copies_;  // By the array that they stand in for.
};

}  // namespace

Function share_accumulations(const Function& function, const Target& target) {
  return AccumulationSharer(function, target).run();
}

}  // namespace tilery::transform
