#include <fmt/core.h>

#include <algorithm>

#include "analysis/collisions.h"
#include "transform/schedule/editor.h"
#include "transform/schedule/footprint.h"
#include "transform/schedule/memory.h"
#include "transform/schedule/names.h"
#include "transform/schedule/refusal.h"

namespace tilery::transform::schedule {

using namespace ir;

namespace {

class Stager : public Editor {
 public:
  Stager(Dependences& dependences, Op* array, Op* loop)
      : Editor(dependences.function()), dependences_(dependences), array_(array), loop_(loop) {
    walk(loop->body(), [&](Op* op) {
      if (!is_access(op) || array_of(op) != array) return;
      accesses_.push_back(op);
      if (op->has(kWrites)) writes_.push_back(op);
      replace_value(op, [this, op] { return access_copy(op); });
    });
    check();
    replace(loop, [this] { build(); });
    // A box may hold elements that other iterations write, so these loops must be proven parallel afresh.
    for (Op* around : writes_.empty() ? Ops{} : analysis::loops_around(loop)) {
      Attributes attrs = around->attrs;
      attrs.mode = Mode::Serial;
      replace_value(around, [this, around, attrs] { return copy(around, attrs); });
    }
  }

 private:
  void check() const {
    if (inside(array_, loop_->body())) {
      throw Refusal(fmt::format("{} is made inside {}", quoted(array_), quoted(loop_)), array_->source);
    }
    const Ops all = analysis::accesses_in(loop_->body().ops);
    for (const Op* access : accesses_) {
      if (access->is(Kind::Atomic)) throw Refusal("an atomic must work on the array itself", access->source);
      for (const Op* other : all) {
        if ((access->has(kWrites) || other->has(kWrites)) && analysis::overlap_anywhere(access, other)) {
          throw Refusal(Obstacle{"a copy would miss a write", analysis::Dependence{access, other, {}}});
        }
      }
    }
  }

  Box box_of(const Ops& accesses) {
    std::optional<Box> box = box_around(*this, dependences_.maps(), accesses, loop_);
    if (!box) throw Refusal(fmt::format("the elements of {} are too hard to bound", quoted(array_)), loop_->source);
    return std::move(*box);
  }

  Ops in_copy(Ops element) {
    for (size_t axis = 0; axis < element.size(); ++axis) element[axis] = b.sub(element[axis], first_[axis]);
    return element;
  }

  // Only iterations of the loops further in share the copy.
  Op* access_copy(const Op* access) {
    Op* moved = redirect(access, copy_, in_copy(map(subscripts_of(access))));
    const auto shares = [&](const Op* loop) { return is_parallel_loop(loop) && inside(loop, loop_->body()); };
    if (access->is(Kind::Update) && std::ranges::none_of(analysis::loops_around(access), shares)) {
      moved->attrs.flags &= ~kAtomic;
    }
    return moved;
  }

  void each_element(const Box& box, std::string_view way, const std::function<void(const Ops&)>& body) {
    Ops element;
    const std::function<void()> nest = [&] {
      const size_t axis = element.size();
      if (axis == box.first.size()) return body(element);
      const Attributes attrs{.mode = Mode::Parallel, .text = fmt::format("{}_{}{}", array_->attrs.text, way, axis)};
      loop({box.extents[axis], nullptr, 1, attrs, loop_->source}, [&](Op* index) {
        element.push_back(b.add(box.first[axis], index));
        nest();
        element.pop_back();
      });
    };
    b.when(box.touched, nest);
  }

  void build() {
    Header header = header_of(loop_);
    if (!writes_.empty()) header.attrs.mode = Mode::Serial;
    loop(std::move(header), [&](Op* index) {
      start_block(loop_->body(), {index});
      const Box box = box_of(accesses_);
      first_ = box.first;
      Ops shape;
      for (size_t axis = 0; axis < first_.size(); ++axis) {
        const std::optional<int64_t> largest = box.largest_extents[axis];
        shape.push_back(largest ? b.index(*largest)
                                : b.max(b.min(box.extents[axis], map(shape_of(array_)[axis])), b.index(0)));
      }
      copy_ = b.alloc(array_->dtype(), shape,
                      {.flags = kScheduled, .text = array_->attrs.text + std::string(kStagedSuffix)});
      each_element(box, "in", [&](const Ops& at) { b.store(copy_, b.load(map(array_), at), in_copy(at)); });
      emit_all(loop_->body().ops);
      if (writes_.empty()) return;
      each_element(box_of(writes_), "out",
                   [&](const Ops& at) { b.store(map(array_), b.load(copy_, in_copy(at)), at); });
    });
  }

  Dependences& dependences_;
  Op* array_;
  Op* loop_;
  Ops accesses_;
  Ops writes_;
  Op* copy_ = nullptr;
  Ops first_;  // The element of the array that the copy starts at.
};

}  // namespace

Function stage(Dependences& dependences, Op* array, Op* loop) { return Stager(dependences, array, loop).run(); }

}  // namespace tilery::transform::schedule
