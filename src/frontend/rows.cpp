#include "frontend/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/arrays.h"
#include "frontend/views.h"

namespace tilery::frontend {

Op* by_target(ir::Builder& b, Op* on_cpu, Op* on_device) {
  return on_cpu == on_device ? on_cpu : b.make(Kind::ByTarget, on_cpu->type, {on_cpu, on_device});
}

Op* bit_length(ir::Builder& b, Op* number) {
  Op* bits = b.cast(b.bitcast(b.cast(number, DType::F64), DType::I64), DType::Index);
  return b.assume(b.max(b.add(b.apply(Kind::Shr, {bits, b.index(52)}), -1022), b.index(0)), {0, 63});
}

DType counter_for(const Op* extent) { return extent->range.high <= INT32_MAX ? DType::I32 : DType::I64; }

Op* is_positive(Emitter& e, Op* extent) {
  Op* positive = e.b.lt(e.b.index(0), extent);
  return e.decidable(positive) ? e.b.boolean(e.b.decide(positive)) : positive;
}

Op* count_leading(ir::Builder& b, Op* count, Op* steps, const std::function<Op*(Op*)>& test) {
  const DType counter = counter_for(count);
  Op* first = b.var_holding(b.integer(ir::value_type(counter), 0));
  Op* left = b.var_holding(b.cast(count, counter));
  in_order(b, steps, [&](Op*) {
    Op* half = b.apply(Kind::Shr, {b.load(left), b.integer(ir::value_type(counter), 1)});
    Op* middle = b.add(b.load(first), half);
    b.store(first, b.select(test(b.cast(middle, DType::Index)), middle, b.load(first)));
    b.store(left, b.sub(b.load(left), half));
  });
  Op* last = b.cast(b.load(first), DType::Index);
  return b.add(last, b.cast(b.both(b.lt(b.index(0), count), test(last)), DType::Index));
}

void in_parallel(ir::Builder& b, const Ops& extents, Lanes lanes, const std::function<void(const Ops&)>& body) {
  Ops index;
  const std::function<void()> nest = [&] {
    if (index.size() == extents.size()) return body(index);
    const auto level = [&](Op* i) {
      index.push_back(i);
      nest();
      index.pop_back();
    };
    b.loop(extents[index.size()], ir::Mode::Parallel, level, lanes == Lanes::Pay ? 0 : 1);
  };
  nest();
}

void require_real(const Emitter& e, const Value& value, std::string_view function) {
  if (is_complex(value.dtype))
    e.refuse(fmt::format("{} takes no complex numbers in a kernel; give it their .real, .imag or abs()", function));
}

Rows::Rows(Emitter& e, const Value& array, int axis)
    : axis(normalise_axis(e, axis, array.rank())),
      length(array.axes[this->axis].extent),
      count(e.b.index(1)),
      side_by_side(false),
      e_(e),
      shape_(array.shape()),
      spacing_(spacing_of({array})),
      order_(shape_.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::sort(order_, std::greater{}, [&](int k) { return spacing_[k]; });
  for (const int k : order_) {
    if (k == this->axis) continue;
    count = e.b.mul(count, shape_[k]);
    side_by_side |= spacing_[k] < spacing_[this->axis] && !ir::is_constant(shape_[k], 1);
  }
}

void Rows::each(const Ops& parts, Lanes lanes, const std::function<void(const At&, const Ops&)>& body) const {
  Ops extents;
  for (const int k : order_) {
    if (k != axis) extents.push_back(shape_[k]);
    if (k == axis) extents.insert(extents.end(), parts.begin(), parts.end());
  }
  in_parallel(e_.b, extents, lanes, [&](const Ops& loops) {
    Ops index(shape_.size());
    Ops part;
    auto next = loops.begin();
    for (const int k : order_) {
      if (k != axis) index[k] = *next++;
      while (k == axis && part.size() < parts.size()) part.push_back(*next++);
    }
    const At at = [&](Op* position) {
      index[axis] = position;
      return index;
    };
    body(at, part);
  });
}

Value Rows::allocate(DType dtype, Op* extent) const {
  Ops shape = shape_;
  shape[axis] = extent;
  return empty(e_, shape, dtype, spacing_);
}

Op* Rows::number(const Ops& index) const {
  Op* row = e_.b.index(0);
  for (const int k : order_) {
    if (k != axis) row = e_.b.add(e_.b.mul(row, shape_[k]), index[k]);
  }
  return row;
}

}  // namespace tilery::frontend
