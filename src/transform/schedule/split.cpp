// The primitives that divide one loop's iterations and keep their order.
#include <fmt/core.h>

#include <algorithm>

#include "transform/schedule/editor.h"

namespace tilery::transform::schedule {

using namespace ir;

namespace {

constexpr int64_t kMostUnrolledIterations = 256;
constexpr int64_t kMostUnrolledOps = 1 << 14;

// Whether the guards so far show that `size` divides an extent.
bool divides(const Function& function, int64_t size, const Op* extent) {
  if (constant_of(extent).value_or(extent->range.multiple) % size == 0) return true;
  if (extent->is(Kind::Max) && is_constant(extent->operands[1], 0)) return divides(function, size, extent->operands[0]);
  return std::ranges::any_of(function.prologue().ops, [&](const Op* op) {
    const Op* fact = op->is(Kind::Guard) ? op->operands[0] : nullptr;
    if (!fact || !fact->is(Kind::Eq) || !is_constant(fact->operands[1], 0)) return false;
    const Op* remainder = fact->operands[0];
    const int64_t divisor = remainder->is(Kind::Mod) ? constant_of(remainder->operands[1]).value_or(0) : 0;
    return divisor > 0 && divisor % size == 0 && remainder->operands[0] == extent;
  });
}

// An extent without the max that keeps it from being negative, which would hide that its end is affine.
Op* span_of(Op* extent) {
  const bool clamped = extent->is(Kind::Max) && is_constant(extent->operands[1], 0);
  return clamped && is_moderate(extent->operands[0]->range) ? extent->operands[0] : extent;
}

}  // namespace

bool has_moving_start(const Op* loop) {
  const Linear origin = origin_of(loop);
  return is_moderate(range_of(origin)) && is_moderate(extent_of(loop)->range) &&
         std::ranges::any_of(origin.terms, [](const Linear::Term& term) {
           return !term.atom->invariant() && (term.atom->is(Kind::None) || term.atom->has(kPure));
         });
}

Function split(const Function& function, Op* loop, int64_t size, bool aligned) {
  Editor e(function);
  Builder& b = e.b;
  e.replace(loop, [&] {
    Op* zero = b.index(0);
    Op* origin = aligned ? e.map(origin_of(loop)) : zero;
    Op* stop = b.add(origin, e.map(aligned ? span_of(extent_of(loop)) : extent_of(loop)));
    const bool whole = !aligned && divides(function, size, extent_of(loop));
    Op* first_block = b.floor_div(origin, size);
    Op* blocks = b.max(b.sub(b.add(b.floor_div(b.add(stop, -1), size), 1), first_block), zero);
    const Attributes outer = e.header_of(loop, "_outer").attrs;
    const Attributes inner = e.header_of(loop, "_inner").attrs;
    e.loop({blocks, first_block, 1, outer, loop->source}, [&](Op* block) {
      Op* begin = b.mul(b.add(first_block, block), size);
      Op* first = aligned ? b.max(b.sub(origin, begin), zero) : zero;
      Op* extent = whole ? b.index(size) : b.sub(b.min(b.sub(stop, begin), b.index(size)), first);
      e.loop({aligned ? b.max(extent, zero) : extent, first, 1, inner, loop->source},
             [&](Op* index) { e.inline_block(loop->body(), {b.sub(b.add(begin, b.add(first, index)), origin)}); });
    });
  });
  return e.run();
}

Function cut(const Function& function, Op* loop, const Linear& at, std::string_view head, std::string_view tail) {
  Editor e(function);
  Builder& b = e.b;
  e.replace(loop, [&] {
    Op* zero = b.index(0);
    Op* extent = b.max(e.map(extent_of(loop)), zero);
    Op* place = e.map(at);
    e.loop(e.part_of(loop, zero, b.min(b.max(place, zero), extent), head),
           [&](Op* index) { e.inline_block(loop->body(), {index}); });
    // Spelt so that a constant distance from the end shows in the range of the rest.
    Op* rest = b.max(b.min(b.sub(e.map(extent_of(loop)), place), extent), zero);
    Op* first = b.max(place, zero);
    e.loop(e.part_of(loop, first, rest, tail), [&](Op* index) { e.inline_block(loop->body(), {b.add(first, index)}); });
  });
  return e.run();
}

Function peel(const Function& function, Op* loop, int64_t count) {
  if (count >= 0) return cut(function, loop, {.constant = count}, "_first", "");
  return cut(function, loop, linear_form(extent_of(loop)).add({.constant = count}), "", "_last");
}

Verdict unroll_obstacle(const Op* loop) {
  const int64_t most = extent_of(loop)->range.high;
  if (most > kMostUnrolledIterations) {
    return Obstacle{fmt::format("{} is not known to have at most {} iterations; give a factor, or fix its extent",
                                quoted(loop), kMostUnrolledIterations),
                    {},
                    loop->source};
  }
  int64_t size = 0;
  walk(loop->body(), [&](const Op*) { size += most; });
  if (size <= kMostUnrolledOps) return std::nullopt;
  return Obstacle{fmt::format("the copies would have more than {} operations", kMostUnrolledOps), {}, loop->source};
}

Function unroll(const Function& function, Op* loop) {
  Editor e(function);
  Builder& b = e.b;
  e.replace(loop, [&] {
    const int64_t most = extent_of(loop)->range.high;
    const auto iteration = [&](Op* index) { e.inline_block(loop->body(), {index}); };
    const auto copies = [&] {
      for (int64_t index = 0; index < most; ++index) iteration(b.index(index));
    };
    b.when(b.le(b.index(most), e.map(extent_of(loop))), copies, [&] {
      if (most > 1) e.loop(e.header_of(loop, "_rest"), iteration);
    });
  });
  return e.run();
}

}  // namespace tilery::transform::schedule
