#include <algorithm>
#include <map>

#include "ir/rewriter.h"
#include "support/layout.h"
#include "transform/settle_target.h"

namespace tilery::transform {

using namespace ir;

namespace {

class OverlapResolver : public Rewriter {
 public:
  explicit OverlapResolver(const Function& function) : Rewriter(function) {
    walk(function.body(), [&](Op* op) {
      if (op->has(kReads | kWrites) && array_of(op)->is(Kind::Param)) {
        params_.try_emplace(array_of(op)->attrs.param, Facts{array_of(op)}).first->second.written |= op->has(kWrites);
      }
    });
    for (auto& [number, facts] : params_) {
      if (facts.written && !facts.twin) join_twins(facts);
    }
    for (auto first = params_.begin(); first != params_.end(); ++first) {
      if (first->second.twin) continue;
      if (first->second.written && overlap_of(first->first, first->first) != Overlap::None) {
        first->second.flags = kSelfOverlap;
      }
      for (auto second = std::next(first); second != params_.end(); ++second) {
        if (!second->second.twin) relate(first->second, second->second);
      }
    }
  }

 private:
  struct Facts {
    Op* param;
    bool written = false;
    int flags = 0;
    int group = 0;
    Op* twin = nullptr;  // An earlier argument that is the same view.
  };

  Overlap overlap_of(int first, int second) {
    Op* found = b.make(Kind::Overlap, value_type(DType::Index), {}, {.param = first, .other = second});
    return static_cast<Overlap>(*constant_of(b.specialise(found)));
  }

  // The first to be declared stands for all the arguments that are the same view as a written one.
  void join_twins(const Facts& written) {
    const Op* param = written.param;
    std::vector<Facts*> same;
    for (auto& [number, facts] : params_) {
      if (facts.param->type != param->type || facts.param->attrs.flags != param->attrs.flags) continue;
      const auto [first, second] = std::minmax(number, param->attrs.param);
      if (first == second || overlap_of(first, second) == Overlap::Identical) same.push_back(&facts);
    }
    Facts* leader = *std::ranges::min_element(same, {}, [](const Facts* facts) { return facts->param->id; });
    leader->written = true;
    for (Facts* facts : same) facts->twin = facts == leader ? nullptr : leader->param;
  }

  void relate(Facts& first, Facts& second) {
    if (!first.written && !second.written) return;
    if (overlap_of(first.param->attrs.param, second.param->attrs.param) == Overlap::None) return;
    const int group = first.group != 0 ? first.group : first.param->attrs.param + 1;
    const int absorbed = second.group;
    for (auto& [number, facts] : params_) {
      if (absorbed != 0 && facts.group == absorbed) facts.group = group;
    }
    first.group = second.group = group;
  }

  Op* accessed(const Op* access) {
    Op* twin = params_.at(array_of(access)->attrs.param).twin;
    return map(twin ? twin : array_of(access));
  }

  Op* rewrite(Op* old) override {
    if (old->is(Kind::Param) && params_.contains(old->attrs.param)) {
      const Facts& facts = params_.at(old->attrs.param);
      Attributes attrs = old->attrs;
      attrs.group = facts.group;
      attrs.flags |= facts.flags | (facts.written || facts.group != 0 ? 0 : kUnchanging);
      return copy(old, attrs);
    }
    if (is_access(old) && array_of(old)->is(Kind::Param)) {
      Ops operands = map(old->operands);
      operands[0] = accessed(old);
      return b.make(old->kind, old->type, operands, old->attrs);
    }
    // Which write lands last shows when elements share memory.
    const auto hits_self = [&](const Op* op) {
      return op->has(kWrites) && array_of(op)->is(Kind::Param) && accessed(op)->flag(kSelfOverlap);
    };
    if (old->is(Kind::Each) && any_op(old->body(), hits_self)) return copy(old, {.mode = Mode::Serial});
    return copy(old);
  }

  std::map<int, Facts> params_;
};

}  // namespace

Function resolve_overlap(const Function& function, const Target& target) {
  return OverlapResolver(settle_target(function, target)).run();
}

}  // namespace tilery::transform
