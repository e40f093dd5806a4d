#include "frontend/fft/stockham.h"

#include <algorithm>

#include "frontend/fft/butterfly.h"
#include "frontend/rows.h"

namespace tilery::frontend::fourier {
namespace {

constexpr int64_t kLargestOtherFactor = 64;  // Its pass takes this many products per element.
constexpr int64_t kShortestFixed = 32;
constexpr int64_t kLongestFixed = 4096;
constexpr int64_t kLine = 16;  // Elements that fill whole cache lines.

// Lengths are factorised as unsigned numbers, which the affine analyses leave alone.
Op* word(ir::Builder& b, int64_t value) { return b.constant({DType::U64, value}); }
Op* index_in(ir::Builder& b, Op* value, int64_t low, int64_t high) {
  return b.assume(b.cast(value, DType::Index), {low, high});
}
Op* divides(ir::Builder& b, int64_t divisor, Op* value) { return b.eq(b.mod(value, divisor), word(b, 0)); }

// Divides a number below 2^32 by a prime as often as it goes, and returns how often that is.
Op* take_out(ir::Builder& b, int64_t prime, Op*& value) {
  Op* exponent = word(b, 0);
  for (int step = 16; step > 0; step /= 2) {
    int64_t power = 1;
    for (int k = 0; k < step; ++k) power *= prime;
    Op* goes = divides(b, power, value);
    value = b.select(goes, b.floor_div(value, power), value);
    exponent = b.select(goes, b.add(exponent, step), exponent);
  }
  return exponent;
}

// A small length gets fewer lanes, and its work array fits the stack or a device's shared memory. A round one leaves
// its loops no tails.
Op* in_size_class(Emitter& e, Op* length, int first_radix) {
  ir::Range range = length->range;
  for (const int64_t most : {64, 512, 4096}) {
    if (range.high > most && e.known(e.b.le(length, e.b.index(most)))) range.high = most;
  }
  const int64_t round = std::min(range.high, 8 * kLine);
  if (first_radix == 8) range.multiple = e.known(divides(e.b, round, e.b.cast(length, DType::U64))) ? round : 8;
  return e.b.assume(length, range);
}

}  // namespace

void for_each(ir::Builder& b, Op* rows, Op* columns, const std::function<void(Op*, Op*)>& body) {
  const auto nested = [&] { b.loops(Ops{rows, columns}, ir::Mode::Parallel, [&](const Ops& i) { body(i[0], i[1]); }); };
  if (ir::is_constant(columns, 1)) return nested();
  // A team of device threads shares out one loop.
  b.when(by_target(b, b.boolean(true), b.boolean(false)), nested, [&] {
    b.loop(b.mul(rows, columns), ir::Mode::Parallel, [&](Op* i) { body(b.floor_div(i, columns), b.mod(i, columns)); });
  });
}

// Each is the product of an entry in a fine table and one in a coarse table, so few sines are needed.
Op* roots_of_unity(ir::Builder& b, Op* n, Op* count, DType dtype) {
  const ir::Builder::Outside outside(b, std::max({1, n->parent->depth, count->parent->depth}));
  const int64_t fine = count->range.high <= 4096 ? 2 * kLine : 16 * kLine;
  Op* coarse = b.ceil_div(count, fine);
  Op* tables = b.alloc(DType::C128, {b.add(coarse, fine)});
  b.loop(b.add(coarse, fine), ir::Mode::Parallel, [&](Op* i) {
    b.store(tables, root_of_unity(b, b.select(b.lt(i, b.index(fine)), i, b.mul(b.add(i, -fine), fine)), n), {i});
  });
  Op* roots = b.alloc(dtype, {b.mul(coarse, fine)});
  for_each(b, coarse, b.index(fine), [&](Op* high, Op* low) {
    Op* root = b.mul(b.load(tables, {b.add(high, fine)}), b.load(tables, {low}));
    b.store(roots, b.cast(root, dtype), {b.add(b.mul(high, fine), low)});
  });
  return roots;
}

Op* Work::load(ir::Builder& b, Op* start, Op* k, Op* column) const {
  return b.load(array, {b.add(start, b.add(b.mul(k, width.columns), column))});
}

void Work::store(ir::Builder& b, Op* z, Op* k, Op* column) const {
  b.store(array, z, {b.add(b.mul(k, width.columns), column)});
}

// Vars. The data is `done` interleaved sequences of length `remaining`, from `start` on.
struct Stockham::Progress {
  Op* start;
  Op* done;
  Op* remaining;
};

Stockham::Stockham(Emitter& e, Op* length, DType dtype, int first_radix)
    : b(e.b),
      length_(in_size_class(e, length, first_radix)),
      roots_(roots_of_unity(b, length_, length_, dtype)),
      first_radix_(first_radix) {}

std::optional<Stockham> Stockham::plan(Emitter& e, Op* length, DType dtype) {
  ir::Builder& b = e.b;
  if (!e.decidable(length)) return std::nullopt;
  Op* rest = b.cast(length, DType::U64);
  Op* is_power_of_two = b.eq(b.both(rest, b.add(rest, -1)), word(b, 0));
  Op* is_short = b.both(b.le(word(b, kShortestFixed), rest), b.le(rest, word(b, kLongestFixed)));
  if (b.decide(b.both(is_power_of_two, is_short))) return plan_fixed(e, length, dtype);
  int first = 1;
  for (const int radix : {8, 4, 7, 5, 3, 2}) {
    if (first == 1 && b.decide(divides(b, radix, rest))) first = radix;
  }
  rest = b.floor_div(rest, first);
  std::vector<std::pair<int, Op*>> exponents;
  for (const int prime : {2, 13, 11, 7, 5, 3}) {
    if ((prime == 2 && first == 8) || b.decide(divides(b, prime, rest)))
      exponents.emplace_back(prime, take_out(b, prime, rest));
  }
  if (!b.decide(b.le(rest, word(b, kLargestOtherFactor)))) return std::nullopt;
  Stockham plan(e, length, dtype, first);
  for (const auto& [prime, exponent] : exponents) plan.add_passes(prime, exponent);
  plan.has_other_factor_ = b.decide(b.ne(rest, word(b, 1)));
  return plan;
}

// Short passes spend much of their time on addresses, unless those are constants.
Stockham Stockham::plan_fixed(Emitter& e, Op* length, DType dtype) {
  ir::Builder& b = e.b;
  Stockham plan(e, b.specialise(length), dtype, 8);
  plan.given_length_ = length;
  for (int64_t rest = plan.length_->attrs.bits / 8; rest > 1; rest /= plan.passes_.back().radix)
    plan.passes_.push_back({rest == 4 || rest == 16 ? 4 : 8, b.index(1)});
  return plan;
}

// A loop over a small constant would be unrolled, where this one is to fill a vector or two.
Op* Stockham::kept_as_loop(Op* extent) const {
  if (!given_length_ || !extent->is(Kind::Const) || ir::is_constant(extent, 1)) return extent;
  return b.assume(b.add(extent, b.sub(given_length_, length_)), extent->range);
}

// A power of two, or three quarters of one.
Stockham Stockham::plan_at_least(Emitter& e, Op* least, DType dtype) {
  ir::Builder& b = e.b;
  Op* wanted = b.cast(b.max(least, b.index(24)), DType::U64);
  Op* below = b.add(wanted, -1);
  for (int shift = 1; shift < 64; shift *= 2) below = b.either(below, b.apply(Kind::Shr, {below, word(b, shift)}));
  Op* power = b.add(below, 1);
  Op* quarter = b.floor_div(power, 4);
  Op* has_three = b.le(wanted, b.mul(quarter, 3));
  Stockham plan(e, index_in(b, b.select(has_three, b.mul(quarter, 3), power), 24, int64_t{1} << 31), dtype, 8);
  Op* twos = b.floor_div(b.select(has_three, quarter, power), 8);
  plan.add_passes(2, take_out(b, 2, twos));
  plan.add_passes(3, b.cast(has_three, DType::U64));
  return plan;
}

void Stockham::add_passes(int prime, Op* exponent) {
  if (prime == 2) passes_.push_back({4, index_in(b, b.floor_div(exponent, 2), 0, 32)});
  passes_.push_back({prime, index_in(b, prime == 2 ? b.mod(exponent, 2) : exponent, 0, 32)});
}

Work Stockham::new_work(Width width) const {
  // The spare line keeps the halves out of each other's cache sets.
  Op* half = b.mul(b.add(b.ceil_div(b.mul(length_, width.most), kLine), 1), kLine);
  return {b.alloc(roots_->dtype(), {b.mul(half, 2)}), half, width};
}

Op* Stockham::run(const Work& work) const {
  const Progress progress{b.var_holding(b.index(0)), b.var_holding(b.index(1)), b.var_holding(length_)};
  if (first_radix_ > 1) pass(work, progress, first_radix_);
  for (const Passes& passes : passes_) in_order(b, passes.count, [&](Op*) { pass(work, progress, passes.radix); });
  if (has_other_factor_) last_pass(work, progress);
  return b.load(progress.start);
}

void Stockham::pass(const Work& work, const Progress& progress, int radix) const {
  const int64_t longest = length_->range.high;
  Op* from = b.assume(b.load(progress.start), {0, work.half->range.high});
  Op* to = b.sub(work.half, from);
  Op* done = b.assume(b.load(progress.done), {1, std::max<int64_t>(longest / radix, 1), first_radix_ & -first_radix_});
  Op* remaining = b.floor_div(b.assume(b.load(progress.remaining), {1, longest}), radix);
  Op* run = b.mul(done, work.width.columns);  // So many neighbours have the same twiddle factors.
  Op* apart = b.mul(b.floor_div(length_, radix), work.width.columns);
  for_each(b, kept_as_loop(remaining), kept_as_loop(run), [&](Op* j, Op* q) {
    Ops x;
    for (int u = 0; u < radix; ++u)
      x.push_back(b.load(work.array, {b.add(b.add(from, b.mul(apart, u)), b.add(b.mul(run, j), q))}));
    Ops y = butterfly(b, x);
    Ops twiddles(radix);
    for (int t = 1; t < radix && !ir::is_constant(remaining, 1); ++t) {
      // Where lanes run along j, a product is quicker than picking every fifth root.
      const bool by_product = ir::is_constant(run, 1) && t > 4;
      twiddles[t] = by_product ? b.mul(twiddles[4], twiddles[t - 4]) : b.load(roots_, {b.mul(b.mul(done, j), t)});
      y[t] = b.mul(y[t], twiddles[t]);
    }
    for (int t = 0; t < radix; ++t)
      b.store(work.array, y[t], {b.add(b.add(to, b.mul(run, t)), b.add(b.mul(b.mul(run, j), radix), q))});
  });
  b.store(progress.start, to);
  b.store(progress.done, b.mul(done, radix));
  b.store(progress.remaining, remaining);
}

// Whatever factor is left, by the definition of the transform.
void Stockham::last_pass(const Work& work, const Progress& progress) const {
  Op* from = b.assume(b.load(progress.start), {0, work.half->range.high});
  Op* to = b.sub(work.half, from);
  Op* done = b.assume(b.load(progress.done), {1, length_->range.high});
  Op* factor = b.assume(b.load(progress.remaining), {1, kLargestOtherFactor});
  Op* run = b.mul(done, work.width.columns);
  for_each(b, factor, run, [&](Op* t, Op* q) {
    Op* sum = b.var_holding(b.integer(ir::value_type(roots_->dtype()), 0));
    Op* power = b.var_holding(b.index(0));
    in_order(b, factor, [&](Op* u) {
      Op* k = b.load(power);
      Op* term = b.mul(b.load(work.array, {b.add(from, b.add(b.mul(run, u), q))}), b.load(roots_, {k}));
      b.combine_into(Kind::Add, sum, term);
      Op* next = b.add(k, b.mul(done, t));
      b.store(power, b.select(b.lt(next, length_), next, b.sub(next, length_)));
    });
    b.store(work.array, b.load(sum), {b.add(to, b.add(b.mul(run, t), q))});
  });
  b.store(progress.start, to);
}

}  // namespace tilery::frontend::fourier
