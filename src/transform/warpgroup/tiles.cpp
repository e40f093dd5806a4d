#include "transform/warpgroup/tiles.h"

#include <algorithm>

#include "ir/remarks.h"

namespace tilery::transform::warpgroup {

using namespace ir;

namespace {

constexpr int kChunk = 8;  // The elements in 16 bytes.
constexpr size_t kMostAxes = 5;
constexpr int64_t kLongestStride = int64_t{1} << 39;

Op* narrow(Builder& b, int64_t value) { return b.integer(value_type(DType::I32), value); }

// One for each number of arrivals.
Op* new_signals(Builder& b, Op* thread, const std::vector<int>& arrivals) {
  Op* signals = b.alloc(DType::U64, {b.index(std::ssize(arrivals))}, {.space = Space::Shared});
  b.when(b.eq(thread, b.index(0)), [&] {
    for (int64_t n = 0; n < std::ssize(arrivals); ++n)
      b.make(Kind::StartSignal, {}, {signals, b.index(n)}, {.count = arrivals[n]});
  });
  return signals;
}

void signal_by_warp(Builder& b, Op* thread, Op* signals, Op* which) {
  b.when(b.eq(b.mod(thread, kWarp), b.index(0)), [&] { b.make(Kind::Signal, {}, {signals, which}); });
}

}  // namespace

Ring::Ring(Builder& builder, int stages, Op* thread, int warps, bool paired)
    : b(builder), stages_(stages), paired_(paired), thread_(thread) {
  std::vector<int> arrivals(stages, 1);
  arrivals.insert(arrivals.end(), stages, paired ? 2 * warps : warps);
  signals_ = new_signals(b, thread, arrivals);
}

void Ring::start() {
  stage_ = b.var_holding(narrow(b, 0));
  lap_ = b.var_holding(narrow(b, 0));
}

Op* Ring::stage() const { return b.assume(b.cast(b.load(stage_), DType::Index), {0, stages_ - 1}); }

void Ring::advance() const {
  Op* next = b.add(b.load(stage_), 1);
  Op* wraps = b.eq(next, narrow(b, stages_));
  b.store(stage_, b.select(wraps, narrow(b, 0), next));
  b.store(lap_, b.apply(Kind::Xor, {b.load(lap_), b.cast(wraps, DType::I32)}));
}

void Ring::skip(Op* count) const {
  Op* next = b.add(stage(), count);
  b.store(stage_, b.cast(b.mod(next, stages_), DType::I32));
  b.store(lap_, b.apply(Kind::Xor, {b.load(lap_), b.cast(b.mod(b.floor_div(next, stages_), 2), DType::I32)}));
}

// The phase before a new signal's first counts as ended, so the first lap does not wait.
Ops Ring::claim(int64_t bytes) const {
  Op* full = stage();
  b.make(Kind::AwaitSignal, {}, {signals_, b.add(full, stages_), b.apply(Kind::Xor, {b.load(lap_), narrow(b, 1)})});
  b.make(Kind::Signal, {}, {signals_, full}, {.count = bytes});
  return {signals_, full};
}

void Ring::await_full() const { b.make(Kind::AwaitSignal, {}, {signals_, stage(), b.load(lap_)}); }

void Ring::release(Op* stage) const {
  Op* vacant = b.add(stage, stages_);
  if (!paired_) return signal_by_warp(b, thread_, signals_, vacant);
  Op* lane = b.mod(thread_, kWarp);
  b.when(b.lt(lane, b.index(2)), [&] { b.make(Kind::Signal, {}, {signals_, vacant, lane}); });
}

Turns::Turns(Builder& builder, Op* thread)
    : b(builder), thread_(thread), signals_(new_signals(b, thread, {kWarps / 2, kWarps / 2})) {}

void Turns::start(Op* warpgroup) {
  warpgroup_ = warpgroup;
  lap_ = b.var_holding(b.cast(b.eq(warpgroup, b.index(0)), DType::I32));
}

void Turns::take(const std::function<void()>& body) const {
  b.make(Kind::AwaitSignal, {}, {signals_, warpgroup_, b.load(lap_)});
  b.store(lap_, b.apply(Kind::Xor, {b.load(lap_), narrow(b, 1)}));
  body();
  signal_by_warp(b, thread_, signals_, b.sub(b.index(1), warpgroup_));
}

std::optional<Operand::View> Operand::view_of(Rewriter& rewriter, const Factor& factor) {
  Builder& b = rewriter.builder();
  const Op* load = factor.value;
  if (!load->is(Kind::Load) || !is_memory_access(load) || array_of(load)->flag(kByteStrides)) return std::nullopt;
  Ops strides;
  for (const Op* index : factor.indices) strides.push_back(stride_along(rewriter, transform::offset_of(load), index));
  if (std::ranges::count(strides, nullptr) > 0) return std::nullopt;
  const size_t depth = strides.size() - 1;
  const auto equals = [&](Op* value, int64_t number) { return holds(b, b.eq(value, b.index(number))); };
  factor.element(Ops(strides.size(), b.index(0)));
  View view{rewriter.map(array_of(load)), rewriter.map(transform::offset_of(load)), equals(strides[depth], 1)};
  view.axes = view.along_depth ? std::vector{depth, depth - 1} : std::vector{depth - 1, depth};
  for (size_t axis = depth - 1; axis-- > 0;) {
    if (!equals(factor.extents[axis], 1) && !equals(strides[axis], 0)) view.axes.push_back(axis);
  }
  if (view.axes.size() > kMostAxes || !equals(strides[view.axes[0]], 1) || !is_counted(view.offset) ||
      !is_aligned(b, view.array) || !is_multiple(b, view.offset, kChunk))
    return std::nullopt;
  for (const size_t axis : view.axes) {
    view.extents.push_back(factor.extents[axis]);
    if (axis == view.axes[0]) continue;
    Op* stride = view.strides.emplace_back(strides[axis]);
    if (!holds(b, b.both(b.lt(b.index(0), stride), b.lt(stride, b.index(kLongestStride)))) ||
        !is_multiple(b, stride, kChunk))
      return std::nullopt;
  }
  return view;
}

Operand::View Operand::packed(Rewriter& rewriter, const Factor& factor) {
  Builder& b = rewriter.builder();
  remark(b, Verdict::Temporary, factor.value, "the copy engine needs an operand in memory, with aligned rows");
  const size_t depth = factor.indices.size() - 1;
  View view{.offset = b.index(0), .along_depth = factor.grain != Grain::Outer};
  view.axes = view.along_depth ? std::vector{depth, depth - 1} : std::vector{depth - 1, depth};
  for (size_t axis = 0; axis + 1 < depth; ++axis)
    view.merged.push_back(depends_on(factor.value, factor.indices[axis]) ? factor.extents[axis] : b.index(1));
  view.extents = {factor.extents[view.axes[0]], factor.extents[view.axes[1]], b.product(view.merged)};
  Op* pitch = b.mul(b.ceil_div(view.extents[0], kLine), kLine);
  view.strides = {pitch, b.mul(pitch, view.extents[1])};
  view.array = b.alloc(factor.value->dtype(), {view.extents[2], view.strides[1]});
  b.loops(Ops{view.extents[2], view.extents[1], view.extents[0]}, Mode::Array, [&](const Ops& at) {
    Ops indices = unflatten(b, at[0], view.merged);
    indices.resize(depth + 1);
    indices[view.axes[0]] = at[2];
    indices[view.axes[1]] = at[1];
    b.store(view.array, factor.element(indices),
            {b.add(b.add(b.mul(at[0], view.strides[1]), b.mul(at[1], pitch)), at[2])});
  });
  return view;
}

Operand::Operand(Rewriter& rewriter, const Factor& factor) : b(rewriter.builder()) {
  const std::optional<View> view = view_of(rewriter, factor);
  view_ = view ? *view : packed(rewriter, factor);
}

void Operand::open(int outer, int depth, int stages, Op* half) {
  half_ = half;
  outer_ = outer;
  depth_ = depth;
  Ops operands{view_.array, view_.offset};
  operands.insert(operands.end(), view_.extents.begin(), view_.extents.end());
  operands.insert(operands.end(), view_.strides.begin(), view_.strides.end());
  description_ = b.make(Kind::Describe, value_type(DType::U64), operands, {.count = lines()});
  stages_ = b.alloc(view_.array->dtype(), {b.index(int64_t{stages} * outer * depth)}, {.space = Space::Shared});
}

void Operand::fetch(Op* stage, const Ops& signal, const Ops& batch, Op* first_outer, Op* first_term) const {
  Ops all = batch;
  Op* skipped = half_ ? b.mul(half_, outer_ / 2) : b.index(0);
  all.insert(all.end(), {b.add(first_outer, skipped), first_term});
  Ops indices;
  for (const size_t axis : view_.axes) indices.push_back(all[axis]);
  if (indices.size() < view_.extents.size()) {
    Op* matrix = b.index(0);
    for (size_t axis = 0; axis < batch.size(); ++axis) {
      if (!is_constant(view_.merged[axis], 1)) matrix = b.add(b.mul(matrix, view_.merged[axis]), batch[axis]);
    }
    indices.push_back(matrix);
  }
  for (int place = 0; place < outer_ * depth_ / parts(); place += lines() * kLine) {
    Ops operands{stages_, b.add(b.add(offset_of(stage, 0), b.mul(skipped, depth_)), place), signal[0], signal[1],
                 description_};
    operands.insert(operands.end(), indices.begin(), indices.end());
    b.make(Kind::CopyTile, {}, operands, {.axis = half_ ? 1 : 0});
    indices[0] = b.add(indices[0], kLine);
  }
}

Op* Operand::offset_of(Op* stage, int step) const {
  const int term = step * kTerms;
  return b.add(b.mul(stage, int64_t{outer_} * depth_),
               view_.along_depth ? term / kLine * lines() * kLine + term % kLine : term * kLine);
}

void Operand::start_product(Ops operands, bool left_across) const {
  b.make(Kind::GroupFma, {}, std::move(operands),
         {.axis = (left_across ? 1 : 0) | (view_.along_depth ? 0 : 2), .count = int64_t{lines()} * kLine});
}

void Operand::multiply(Op* sums, Op* adds, Op* stage, int step, const Operand& left, Op* left_stage,
                       Op* warpgroup) const {
  const int64_t apart = int64_t{kOwnRows} * (left.view_.along_depth ? kLine : left.depth_);
  Op* own = b.add(left.offset_of(left_stage, step), b.mul(warpgroup, apart));
  start_product({sums, adds, stages_, offset_of(stage, step), left.stages_, own}, !left.view_.along_depth);
}

void Operand::multiply(Op* sums, Op* adds, Op* stage, int step, Op* fragment) const {
  start_product({sums, adds, stages_, offset_of(stage, step), fragment}, false);
}

Roles::Roles(Builder& builder, const Target& target, Op* count, bool paired)
    : b(builder), count_(modest(b, count, 1)), groups_(b.min(count_, b.index(target.cores / (paired ? 2 : 1)))) {
  // Registers can only change hands if the kernel starts with a known number.
  const Attributes attrs{.axis = paired ? 1 : 0, .slot = 1, .count = kWarps * kWarp + kThreads};
  const Ops args = b.begin(Kind::Launch, {}, {b.mul(groups_, paired ? 2 : 1)}, attrs)->body().args;
  group_ = b.floor_div(args[0], paired ? 2 : 1);
  if (paired) half_ = b.mod(args[0], 2);
  thread_ = args[1];
}

Op* Roles::warpgroup() const { return b.mod(b.floor_div(thread_, kThreads), kRows / kOwnRows); }
Op* Roles::warp() const { return b.mod(b.floor_div(thread_, kWarp), kWarps); }

void Roles::each_item(const std::function<void(Op*, Op*)>& body) const {
  b.loop(b.ceil_div(modest(b, b.sub(count_, group_)), groups_), Mode::Serial,
         [&](Op* round) { body(b.assume(b.add(group_, b.mul(round, groups_)), {0, kMost}), round); });
}

void Roles::run(const std::function<void()>& copy, const std::function<void()>& multiply) const {
  constexpr int64_t kCopyingRegisters = 40;
  constexpr int64_t kMultiplyingRegisters = 232;
  Op* copier = b.index(int64_t{kWarps} * kWarp);
  b.make(half_ ? Kind::PairBarrier : Kind::Barrier, {}, {});
  // A group's memory must outlast the other's signals.
  const auto leave = [&] { half_ ? b.make(Kind::PairBarrier, {}, {}) : nullptr; };
  b.when(
      b.le(copier, thread_),
      [&] {
        b.make(Kind::KeepRegisters, {}, {}, {.count = kCopyingRegisters});
        b.when(b.eq(thread_, copier), copy);
        leave();
      },
      [&] {
        b.make(Kind::KeepRegisters, {}, {}, {.count = kMultiplyingRegisters});
        multiply();
        leave();
      });
  b.end();
}

}  // namespace tilery::transform::warpgroup
