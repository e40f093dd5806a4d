#include "frontend/control.h"

#include <algorithm>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/python_numbers.h"

namespace tilery::frontend {
namespace {

Value loop_value(ir::Builder& b, Op* value) {
  b.function().loop_values[&b.block()] = value;
  return python_number(value);
}

}  // namespace

Steps make_steps(Emitter& e, const Value& start, const Value& stop, const Value& step) {
  ir::Builder& b = e.b;
  Op* first = as_index(e, start, "a range's start");
  Op* stride = as_index(e, step, "a range's step");
  Op* distance = checked(e, Kind::Sub, as_index(e, stop, "a range's stop"), first);
  e.check(b.ne(stride, b.index(0)), ErrorKind::ValueError, Message("a range's step must not be zero"));
  Op* backwards = b.lt(stride, b.index(0));
  const auto forwards = [&](Op* value) { return e.choose(backwards, b.mul(value, -1), value); };
  for (Op* value : {distance, stride}) {
    if (Op* negates = b.lt(b.index(ir::Range{}.low), value);
        value->range.low == ir::Range{}.low && !e.known(b.invert(backwards)) && !e.known(negates))
      e.check(b.either(b.invert(backwards), negates), ErrorKind::OverflowError, Message("this range is too long"));
  }
  return {first, stride, count_steps(e, forwards(distance), forwards(stride))};
}

Value begin_for(Emitter& e, const Steps& steps, ir::Mode mode, const std::string& name) {
  const std::optional<int64_t> step = constant_of(steps.step);
  const bool has_start = step && (step != 1 || !is_constant(steps.start, 0));
  const Op* loop = e.b.begin(Kind::For, {}, has_start ? Ops{steps.count, steps.start} : Ops{steps.count},
                             {.bits = has_start ? *step : 0, .mode = mode, .text = name});
  return loop_value(e.b, steps.at(e.b, loop->body().args[0]));
}

Tile begin_tile(Emitter& e, const Steps& steps, int64_t size, ir::Mode mode, const std::string& name) {
  ir::Builder& b = e.b;
  const Ops& args = b.begin(Kind::Tile, {}, {steps.count}, {.count = size, .mode = mode, .text = name})->body().args;
  return {loop_value(b, steps.at(b, args[0])).scalar, args[1], steps.start, steps.at(b, steps.count)};
}

Tile shift_tile(Emitter& e, const Tile& tile, const Value& distance) {
  Op* by = as_index(e, distance, "a tile's shift");
  return {checked(e, Kind::Add, tile.begin, by), tile.size, checked(e, Kind::Add, tile.low, by),
          checked(e, Kind::Add, tile.high, by), true};
}

void begin_while(Emitter& e) { e.b.begin(Kind::While, {}, {}); }

void continue_while(Emitter& e, const Value& condition) {
  e.b.yield({python_bool(e, condition).scalar});
  e.b.enter(1);
}

Steps begin_stoppable(Emitter& e, const Steps& steps, const std::string& name) {
  Steps counted = steps;
  counted.counter = e.b.var_holding(e.b.index(0));
  e.b.begin(Kind::While, {}, {}, {.text = name});
  return counted;
}

Value continue_stoppable(Emitter& e, const Steps& steps, const Value& condition) {
  ir::Builder& b = e.b;
  continue_while(e, python_number(b.both(python_bool(e, condition).scalar, b.lt(b.load(steps.counter), steps.count))));
  Op* position = b.make(Kind::Assume, steps.count->type, {b.load(steps.counter), steps.count},
                        {.range = {0, std::max<int64_t>(steps.count->range.high, 0)}});
  b.store(steps.counter, b.add(position, 1));
  return loop_value(b, steps.at(b, position));
}

void begin_if(Emitter& e, const Value& condition) { e.b.begin(Kind::If, {}, {python_bool(e, condition).scalar}); }

bool is_idle_branch(Emitter& e) {
  return std::ranges::all_of(e.b.block().owner->regions, [](const ir::Block* region) { return region->ops.empty(); });
}

void end_region(Emitter& e) {
  e.b.end();
  std::erase_if(e.tallies, [&](const Tally& tally) {
    if (tally.rough->parent != &e.b.block()) return false;
    check_unwrapped(e, e.b.load(tally.exact), e.b.load(tally.rough));
    return true;
  });
}

void abandon(Emitter& e, int depth, int began) {
  while (e.b.depth() > depth) e.b.abandon();
  std::erase_if(e.tallies, [&](const Tally& tally) { return tally.rough->parent->depth >= depth; });
  for (Storage& storage : e.storages()) {
    if (storage.stale_since > began) storage.stale_since = 0;
  }
}

}  // namespace tilery::frontend
