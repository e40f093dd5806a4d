#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/dependences.h"
#include "ir/choices.h"
#include "ir/fold.h"
#include "ir/remarks.h"
#include "transform/loops.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int64_t kFewestUpdates = 1 << 15;
constexpr int64_t kElementsPerAtomic = 8;  // Of a copy, that can be cleared and merged in the time of one atomic.
constexpr int64_t kMostCopiedBytes = 1 << 30;
constexpr int64_t kPlenty = INT32_MAX;  // Keeps products of counts from overflowing.
constexpr int64_t kGroupsPerCore = 6;
constexpr int64_t kSharedForCopies = 32 << 10;
constexpr int64_t kLeastPerGroup = 2048;  // Updates.
constexpr int64_t kGapBytes = 128;        // Keeps the copies off each other's cache lines.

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
    if (old->is(Kind::Update) && copies_.contains(array_of(old))) {
      Op* own = copies_.at(array_of(old));
      b.update(old->attrs.combiner, own, b.cast(map(stored_value(old)), own->dtype()),
               in_copy(array_of(old), part_, map(subscripts_of(old))),
               kAtomic | (target_.is_device() ? 0 : kOneThread));
      return nullptr;
    }
    if (atomic_.contains(old)) {
      b.update(old->attrs.combiner, map(array_of(old)), map(stored_value(old)), map(subscripts_of(old)), kAtomic);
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
    const auto is_unsuitable = [&](const Op* op) {
      // Even if no two iterations meet there, a parallel loop can only accumulate into a variable from outside.
      if (op->is(Kind::Store) && array_of(op)->is(Kind::Var)) return !inside(array_of(op), loop->body());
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
    if (!is_parallel_loop(loop) && parallel_.empty()) return false;
    const Ops updates = accumulations_in(loop);
    const auto in_main_memory = [&] {
      if (!parallel_.empty()) remark(b, Verdict::Parallel, loop, "its accumulations are atomic");
      rewrite(loop);
    };
    if (updates.empty() || !accumulators_of(loop).empty()) return in_main_memory(), true;
    const int64_t room = kSharedForCopies / std::ssize(updates);
    const int64_t parts = kGroupsPerCore * target_.cores;
    Op* count = b.mul(trips_of(loop, 0), updates_in(loop->body()));
    Op* pays = b.both(b.le(b.index(target_.cores), trips_of(loop, 0)), b.le(b.index(kFewestUpdates), count));
    for (const Op* update : updates) {
      Op* size = elements_of(array_of(update));
      pays = b.both(pays, b.both(b.le(size, b.index(room / bytes_of(type_in_group(loop, update)))),
                                 b.le(b.mul(size, target_.cores), count)));
    }
    if (pays->invariant()) {
      pays = b.boolean(holds(b, pays) &&
                       choose_whether(b, loop, "group_copies", true, "many updates meet in few elements"));
    }
    b.when(pays, [&] { run_on_groups(loop, updates, parts, room); }, in_main_memory);
    return true;
  }

  // Shared memory has no atomics of 64 bits, and a group's count needs none.
  DType type_in_group(const Op* loop, const Op* first) {
    const DType dtype = array_of(first)->dtype();
    const bool counts = !any_op(loop->body(), [&](const Op* op) {
      return (is_loop(op) && !(op->is(Kind::For) && op->operands[0]->invariant())) ||
             (op->is(Kind::Update) && array_of(op) == array_of(first) && !is_constant(stored_value(op), 1));
    });
    const bool narrows = counts && is_integer(dtype) && first->attrs.combiner == Kind::Add &&
                         holds(b, b.lt(b.mul(trips_of(loop, 0), updates_in(loop->body())), b.index(kPlenty)));
    return narrows ? DType::I32 : dtype;
  }

  void run_on_groups(const Op* loop, const Ops& updates, int64_t most_parts, int64_t room) {
    remark(b, Verdict::Parallel, loop, "each group of threads accumulates into a copy in shared memory");
    Op* extent = map(loop->operands[0]);
    Op* elements = b.index(1);
    for (const Op* update : updates) elements = b.add(elements, elements_of(array_of(update)));
    Op* repaid =
        b.floor_div(b.mul(extent, updates_in(loop->body())), b.max(b.mul(elements, 2), b.index(kLeastPerGroup)));
    Op* parts = b.max(b.min(b.min(repaid, extent), b.index(most_parts)), b.index(1));
    Op* length = b.ceil_div(extent, parts);
    Op* part =
        b.begin(Kind::For, {}, {parts}, {.flags = kOnGroups | kScheduled, .mode = Mode::Parallel})->body().args[0];
    part_ = b.index(0);
    const auto each_element = [&](const std::function<void(const Op*, const Ops&, const Ops&)>& visit) {
      for (const Op* update : updates) {
        const Origin origin(b, update);
        b.loops(map(shape_of(array_of(update))), Mode::Array,
                [&](const Ops& at) { visit(update, at, in_copy(array_of(update), part_, at)); });
      }
    };
    for (const Op* update : updates) {
      const DType dtype = type_in_group(loop, update);
      copies_[array_of(update)] = b.alloc(dtype, {b.index(1), b.index(room / bytes_of(dtype))});
    }
    each_element([&](const Op* update, const Ops&, const Ops& place) {
      Op* own = copies_.at(array_of(update));
      b.store(own, b.cast(identity_of(update), own->dtype()), place);
    });
    Op* first = b.mul(part, length);
    Op* own_length = b.max(b.min(length, b.sub(extent, first)), b.index(0));
    Op* i =
        b.begin(Kind::For, {}, {own_length}, {.flags = kOnLanes | kScheduled, .mode = Mode::Parallel})->body().args[0];
    inline_block(loop->body(), {b.add(first, i)});
    b.end();
    each_element([&](const Op* update, const Ops& at, const Ops& place) {
      Op* array = array_of(update);
      Op* total = b.cast(b.load(copies_.at(array), place), array->dtype());
      b.update(update->attrs.combiner, map(array), total, at, kAtomic);
    });
    b.end();
    copies_.clear();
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

  // Roughly how many atomic updates one run of a block makes. A loop of unknown length counts as one trip.
  Op* updates_in(const Block& block) {
    Op* total = b.index(0);
    for (const Op* op : block.ops) {
      if (is_atomic(op)) total = b.add(total, 1);
      for (const Block* region : op->regions) total = b.add(total, b.mul(trips_of(op, 0), updates_in(*region)));
    }
    return b.min(total, b.index(kPlenty));
  }

  Op* trips_of(const Op* op, int depth) {
    if (!op->is(Kind::For)) return b.index(1);
    Op* bound = upper_bound(*this, op->operands[0], depth);
    return bound ? b.min(b.max(bound, b.index(0)), b.index(kPlenty)) : b.index(1);
  }

  // A constant, unless sizes that the kernel computes have a say.
  Op* copies_pay(const Op* loop, const Ops& updates, int64_t parts) {
    const auto settled = [&](Op* condition) {
      return condition->invariant() ? b.boolean(holds(b, condition)) : condition;
    };
    Op* count = b.mul(trips_of(loop, loop->parent->depth), updates_in(loop->body()));
    Op* pays = settled(b.le(b.index(kFewestUpdates), count));
    Op* elements = b.index(0);
    for (const Op* update : updates) {
      Op* size = elements_of(array_of(update));
      const int64_t most = kMostCopiedBytes / parts / bytes_of(array_of(update)->dtype());
      pays = b.both(pays, b.both(b.lt(b.index(0), size), b.le(size, b.index(most))));
      elements = b.add(elements, size);
    }
    // A sequential loop needs no atomics, so there is less to gain.
    Op* cost =
        is_parallel_loop(loop) ? b.floor_div(b.mul(elements, parts), kElementsPerAtomic) : b.mul(elements, 2 * parts);
    return settled(b.both(pays, b.le(cost, count)));
  }

  bool use_copies(Op* loop) {
    relax(loop);
    const Ops updates = is_parallel_loop(loop) || !parallel_.empty() ? accumulations_in(loop) : Ops{};
    const int64_t parts = std::max(2, target_.cores);
    Op* pays = updates.empty() ? b.boolean(false) : copies_pay(loop, updates, parts);
    if (is_constant(pays, 0)) return false;
    const auto as_it_is = [&] {
      parallel_.clear();
      atomic_.clear();
      copy(loop);
    };
    b.when(pays, [&] { run_on_copies(loop, updates, parts); }, as_it_is);
    return true;
  }

  void run_on_copies(const Op* loop, const Ops& updates, int64_t parts) {
    remark(b, Verdict::Parallel, loop, "each thread accumulates into a copy of its own");
    for (const Op* update : updates) {
      const Op* array = array_of(update);
      Op* length = b.add(elements_of(array), kGapBytes / bytes_of(array->dtype()));
      copies_[array] = b.alloc(array->dtype(), {b.index(parts), length}, {.text = array->attrs.text});
    }
    Op* extent = map(loop->operands[0]);
    Op* length = b.ceil_div(extent, parts);
    part_ = b.begin(Kind::For, {}, {b.index(parts)}, {.flags = kOnThreads, .mode = Mode::Parallel})->body().args[0];
    for (const Op* update : updates) clear_copy(update);
    Op* first = b.mul(part_, length);
    b.loop(b.max(b.min(length, b.sub(extent, first)), b.index(0)), Mode::Parallel,
           [&](Op* i) { inline_block(loop->body(), {b.add(first, i)}); });
    b.end();
    for (const Op* update : updates) merge_copies(update, parts);
    copies_.clear();
  }

  Op* elements_of(const Op* array) { return b.product(map(shape_of(array))); }

  Ops in_copy(const Op* array, Op* part, const Ops& subscripts) {
    const Ops strides = b.dense_strides(map(shape_of(array)));
    Op* position = b.index(0);
    for (size_t axis = 0; axis < strides.size(); ++axis)
      position = b.add(position, b.mul(subscripts[axis], strides[axis]));
    return {part, position};
  }

  Op* identity_of(const Op* update) { return b.constant(identity(update->attrs.combiner, array_of(update)->dtype())); }

  void clear_copy(const Op* update) {
    const Origin origin(b, update);  // Remarks on these loops must not pass for remarks on the user's.
    b.loop(elements_of(array_of(update)), Mode::Array,
           [&](Op* position) { b.store(copies_.at(array_of(update)), identity_of(update), {part_, position}); });
  }

  void merge_copies(const Op* update, int64_t parts) {
    const Origin origin(b, update);
    Op* array = array_of(update);
    const Kind combiner = update->attrs.combiner;
    b.loops(map(shape_of(array)), Mode::Array, [&](const Ops& at) {
      Op* total = b.var_holding(identity_of(update));
      b.loop(b.index(parts), Mode::Serial,
             [&](Op* part) { b.combine_into(combiner, total, b.load(copies_.at(array), in_copy(array, part, at))); });
      b.update(combiner, map(array), b.load(total), at, array->flag(kSelfOverlap) ? kAtomic : 0);
    });
  }

  const Target& target_;
  analysis::Dependences dependences_;
  bool in_nest_ = false;
  std::unordered_set<const Op*> parallel_;
  std::unordered_set<const Op*> atomic_;
  std::unordered_map<const Op*, Op*> copies_;  // By the array that they stand in for; a row for each part.
  Op* part_ = nullptr;
};

}  // namespace

Function share_accumulations(const Function& function, const Target& target) {
  return AccumulationSharer(function, target).run();
}

}  // namespace tilery::transform
