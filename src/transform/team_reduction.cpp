#include <algorithm>

#include "transform/device_kernel.h"

namespace tilery::transform {

using namespace ir;

namespace {

constexpr int kFewEnoughToRead = 16;

Op* across_warp(Builder& b, Kind combiner, Op* value, int threads, int apart) {
  for (int distance = threads / 2; distance >= apart; distance /= 2) {
    value = b.apply(combiner, {value, b.make(Kind::WarpXor, value->type, {value}, {.count = distance})});
  }
  return value;
}

// Room for `count` values that no thread is still reading. A kernel's reductions share it if it is large, or they are
// many.
Op* exchange_array(Builder& b, DType dtype, int count) {
  constexpr int kWorthSharing = 64;
  constexpr int kMostApart = 8;
  const Attributes attrs{.space = Space::Shared, .text = "exchange"};
  Op* size = b.index(count);
  const Block* launch = &b.block();
  bool used_before = false;
  for (; !launch->owner->is(Kind::Launch); launch = launch->outer) used_before |= is_loop(launch->owner);
  const bool shares = count >= kWorthSharing || std::ranges::count(launch->ops, attrs, &Op::attrs) >= kMostApart;
  const auto earlier = std::ranges::find_if(launch->ops, [&](const Op* op) {
    return shares && op->attrs == attrs && op->dtype() == dtype && op->operands[0] == size;
  });
  Op* array = earlier == launch->ops.end() ? nullptr : *earlier;
  if (used_before || array) b.make(Kind::Barrier, {}, {});
  const Builder::Outside outside(b, launch->depth);
  return array ? array : b.alloc(dtype, {size}, attrs);
}

// Returns a shared array of `count` values, with the value of each thread that `writes` at its `place`.
Op* publish(Builder& b, int count, Op* writes, Op* place, const std::function<Op*()>& value, DType dtype) {
  Op* shared = exchange_array(b, dtype, count);
  b.when(writes, [&] { b.store(shared, value(), {place}); });
  b.make(Kind::Barrier, {}, {});
  return shared;
}

Op* combine(Builder& b, Kind combiner, Op* shared, Op* first, int64_t stride, int count) {
  Op* total = b.load(shared, {first});
  for (int i = 1; i < count; ++i) total = b.apply(combiner, {total, b.load(shared, {b.add(first, i * stride)})});
  return total;
}

}  // namespace

Op* reduce_across_team(Builder& b, const Target& target, Kind combiner, Op* value, Op* thread, int team, int apart) {
  value = across_warp(b, combiner, value, std::min(team * apart, target.warp), apart);
  const int span = std::max(target.warp, apart);  // In so many threads, each team now has one value.
  int count = team * apart / span;
  if (count <= 1) return value;
  Op* column = b.mod(thread, apart);
  Op* shared = publish(
      b, count * apart, b.lt(b.mod(thread, span), b.index(apart)),
      b.add(b.mul(b.floor_div(thread, span), apart), column), [&] { return value; }, value->dtype());
  if (count * apart <= target.warp)
    return across_warp(b, combiner, b.load(shared, {b.mod(thread, int64_t{count} * apart)}), count * apart, apart);
  if (count > kFewEnoughToRead) {
    const int readers = kFewEnoughToRead * apart;
    const auto part = [&] { return combine(b, combiner, shared, thread, readers, count / kFewEnoughToRead); };
    shared = publish(b, readers, b.lt(thread, b.index(readers)), thread, part, value->dtype());
    count = kFewEnoughToRead;
  }
  return combine(b, combiner, shared, column, apart, count);
}

}  // namespace tilery::transform
