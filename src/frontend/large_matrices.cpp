#include "frontend/large_matrices.h"

#include "frontend/dtypes.h"
#include "frontend/small_matrices.h"
#include "ir/complex.h"

namespace tilery::frontend {
namespace {

using ir::Mode;

constexpr int64_t kLargestUnblocked = 72;
constexpr int64_t kBlock = 32;

void each_entry(Emitter& e, Op* height, Op* width, const std::function<void(Op*, Op*)>& visit) {
  e.each({height, width}, Mode::Array, [&](const Ops& at) { visit(at[0], at[1]); });
}

// Visits the start and the length of each block; without blocks, the whole.
void each_block(ir::Builder& b, Op* size, bool in_blocks, const std::function<void(Op*, Op*)>& visit) {
  if (!in_blocks) return visit(b.index(0), size);
  b.loop(b.ceil_div(size, kBlock), Mode::Serial, [&](Op* block) {
    Op* first = b.mul(block, kBlock);
    visit(first, b.assume(b.min(b.sub(size, first), b.index(kBlock)), {1, kBlock}));
  });
}

Op* sum_of_products(ir::Builder& b, DType dtype, Op* count, const std::function<Ops(Op*)>& factors) {
  if (ir::is_constant(count, 0)) return b.real(ir::value_type(dtype), 0);
  b.yield(factors(b.begin(Kind::Contract, ir::value_type(dtype), {count})->body().args[0]));
  return b.end();
}

Op* combine(Emitter& e, Kind combiner, DType dtype, Op* count, const std::function<Op*(Op*)>& term) {
  return e.over(Kind::Reduce, ir::value_type(dtype), {count}, {.combiner = combiner},
                [&](const Ops& k) { return term(k[0]); });
}

void subtract_from(ir::Builder& b, Op* array, const Ops& at, Op* amount) {
  b.store(array, b.sub(b.load(array, at), amount), at);
}

void swap_entries(ir::Builder& b, Op* array, const Ops& here, const Ops& there) {
  Op* first = b.load(array, here);
  Op* second = b.load(array, there);
  b.store(array, second, here);
  b.store(array, first, there);
}

}  // namespace

bool wants_blocks(Emitter& e, Op* size) { return e.known(e.b.lt(e.b.index(kLargestUnblocked), size)); }

LoopElimination::LoopElimination(Emitter& emitter, DType dtype, Op* size, Op* width, const Entry& matrix,
                                 const Entry& sides)
    : e(emitter),
      b(emitter.b),
      dtype_(dtype),
      size_(size),
      width_(width),
      in_blocks_(wants_blocks(e, size)),
      rows_(b.alloc(dtype, {size, b.add(size, width)})),
      pivot_rows_(b.alloc(DType::I64, {size})) {
  each_entry(e, size, size, [&](Op* r, Op* c) { b.store(rows_, matrix(r, c), {r, c}); });
  if (sides) each_entry(e, size, width, [&](Op* r, Op* c) { b.store(rows_, sides(r, c), {r, b.add(size, c)}); });
  in_blocks_ ? eliminate_in_blocks() : eliminate(b.index(0), size, nullptr);
}

// Clears `count` columns from `first` on. A panel holds those columns as its rows, and only they are then updated.
void LoopElimination::eliminate(Op* first, Op* count, Op* panel) {
  Op* array = panel ? panel : rows_;
  const auto at = [&](Op* r, Op* c) { return panel ? Ops{c, r} : Ops{r, c}; };
  Op* height = b.sub(size_, first);
  Op* all_columns = b.add(size_, width_);
  b.loop(count, Mode::Serial, [&](Op* k) {
    Op* candidates = b.sub(height, k);
    const auto size_of = [&](Op* i) { return pivot_size(b, b.load(array, at(b.add(k, i), k))); };
    Op* largest = combine(e, Kind::Max, part_type(dtype_), candidates, size_of);
    Op* found = combine(e, Kind::Min, DType::I64, candidates, [&](Op* i) {
      return b.cast(b.select(b.lt(size_of(i), largest), b.add(candidates, -1), i), DType::I64);
    });
    b.store(pivot_rows_, b.add(found, b.cast(b.add(first, k), DType::I64)), {b.add(first, k)});
    // Read where it is used, so that the host never waits for a device to find it.
    const auto chosen = [&] { return b.cast(b.load(pivot_rows_, {b.add(first, k)}), DType::Index); };
    Op* start = panel ? b.add(first, count) : k;
    b.loop(b.sub(all_columns, start), Mode::Parallel,
           [&](Op* j) { swap_entries(b, rows_, {b.add(first, k), b.add(start, j)}, {chosen(), b.add(start, j)}); });
    if (panel)
      b.loop(count, Mode::Parallel, [&](Op* c) { swap_entries(b, panel, at(k, c), at(b.sub(chosen(), first), c)); });

    Op* next = b.add(k, 1);
    Op* below = b.sub(height, next);
    const auto factor = [&](Op* r) {
      Op* pivot = b.load(array, at(k, k));
      return b.apply(Kind::Div, {b.load(array, at(r, k)), b.select(truth(b, pivot), pivot, b.real(pivot->type, 1))});
    };
    if (!panel) {
      return b.loop(below, Mode::Parallel, [&](Op* i) {
        Op* r = b.add(next, i);
        Op* times = factor(r);
        b.loop(b.sub(all_columns, next), Mode::Parallel, [&](Op* j) {
          subtract_from(b, rows_, {r, b.add(next, j)}, b.mul(times, b.load(rows_, {k, b.add(next, j)})));
        });
      });
    }
    b.loop(below, Mode::Parallel, [&](Op* i) { b.store(panel, factor(b.add(next, i)), at(b.add(next, i), k)); });
    b.loop(b.sub(count, next), Mode::Parallel, [&](Op* j) {
      Op* c = b.add(next, j);
      Op* times = b.load(panel, at(k, c));
      b.loop(below, Mode::Parallel, [&](Op* i) {
        subtract_from(b, panel, at(b.add(next, i), c), b.mul(times, b.load(panel, at(b.add(next, i), k))));
      });
    });
  });
}

void LoopElimination::eliminate_in_blocks() {
  Op* all_columns = b.add(size_, width_);
  Op* panel = b.alloc(dtype_, {b.index(kBlock), size_});
  each_block(b, size_, true, [&](Op* first, Op* count) {
    Op* height = b.sub(size_, first);
    Op* end = b.add(first, count);
    Op* right = b.sub(all_columns, end);
    each_entry(e, count, height,
               [&](Op* c, Op* r) { b.store(panel, b.load(rows_, {b.add(first, r), b.add(first, c)}), {c, r}); });
    eliminate(first, count, panel);
    each_entry(e, count, count,
               [&](Op* r, Op* c) { b.store(rows_, b.load(panel, {c, r}), {b.add(first, r), b.add(first, c)}); });
    // The block's own rows, to the right of it.
    b.loop(right, Mode::Parallel, [&](Op* j) {
      b.loop(count, Mode::Serial, [&](Op* k) {
        Op* above = b.load(rows_, {b.add(first, k), b.add(end, j)});
        b.loop(b.sub(count, b.add(k, 1)), Mode::Serial, [&](Op* i) {
          Op* r = b.add(b.add(k, 1), i);
          subtract_from(b, rows_, {b.add(first, r), b.add(end, j)}, b.mul(b.load(panel, {k, r}), above));
        });
      });
    });
    each_entry(e, b.sub(height, count), right, [&](Op* i, Op* j) {
      subtract_from(b, rows_, {b.add(end, i), b.add(end, j)}, sum_of_products(b, dtype_, count, [&](Op* k) {
                      return Ops{b.load(panel, {k, b.add(count, i)}), b.load(rows_, {b.add(first, k), b.add(end, j)})};
                    }));
    });
  });
}

Op* LoopElimination::signed_pivot(Op* k) const {
  Op* pivot = b.load(rows_, {k, k});
  return b.select(b.eq(b.load(pivot_rows_, {k}), b.cast(k, DType::I64)), pivot, b.apply(Kind::Neg, {pivot}));
}

Op* LoopElimination::is_regular() const {
  return combine(e, Kind::And, DType::Bool, size_, [&](Op* k) { return truth(b, b.load(rows_, {k, k})); });
}

// Substitutes from the last row up.
void LoopElimination::solve(const EntrySink& sink) const {
  Op* x = b.alloc(dtype_, {size_, width_});
  const auto known_part = [&](Op* r, Op* c, Op* from, Op* to) {
    return sum_of_products(b, dtype_, b.sub(to, from), [&](Op* k) {
      return Ops{b.load(rows_, {r, b.add(from, k)}), b.load(x, {b.add(from, k), c})};
    });
  };
  const bool in_blocks = in_blocks_ && !ir::is_constant(width_, 1);
  each_block(b, size_, in_blocks, [&](Op* done, Op* count) {
    Op* end = b.sub(size_, done);
    if (in_blocks) {
      each_entry(e, count, width_, [&](Op* i, Op* c) {
        Op* r = b.add(b.sub(end, count), i);
        subtract_from(b, rows_, {r, b.add(size_, c)}, known_part(r, c, end, size_));
      });
    }
    b.loop(width_, Mode::Parallel, [&](Op* c) {
      b.loop(count, Mode::Serial, [&](Op* i) {
        Op* r = b.sub(b.add(end, -1), i);
        Op* rest = b.sub(b.load(rows_, {r, b.add(size_, c)}), known_part(r, c, b.add(r, 1), end));
        Op* element = b.apply(Kind::Div, {rest, b.load(rows_, {r, r})});
        b.store(x, element, {r, c});
        sink(r, c, element);
      });
    });
  });
}

// Works on the factor's transpose, whose rows are its columns. A block of them first takes what all the earlier ones
// subtract, and is then reduced without square roots, which come last.
Op* factor_definite_in_loops(Emitter& e, DType dtype, Op* size, const Entry& matrix, const EntrySink& sink) {
  ir::Builder& b = e.b;
  const bool in_blocks = wants_blocks(e, size);
  Op* columns = b.alloc(dtype, {size, size});
  Op* panel = b.alloc(dtype, {in_blocks ? b.index(kBlock) : size, size});
  each_block(b, size, in_blocks, [&](Op* first, Op* count) {
    Op* height = b.sub(size, first);
    each_entry(e, count, height, [&](Op* c, Op* r) {
      Op* earlier = sum_of_products(b, dtype, first, [&](Op* k) {
        return Ops{conjugate(b, b.load(columns, {k, b.add(first, c)})), b.load(columns, {k, b.add(first, r)})};
      });
      b.store(panel, b.sub(matrix(b.add(first, r), b.add(first, c)), earlier), {c, r});
    });
    const auto diagonal = [&](Op* k) { return real_part(b, b.load(panel, {k, k})); };
    b.loop(count, Mode::Serial, [&](Op* k) {
      b.loop(b.sub(count, b.add(k, 1)), Mode::Parallel, [&](Op* j) {
        Op* c = b.add(b.add(k, 1), j);
        Op* times = b.apply(Kind::Div, {conjugate(b, b.load(panel, {k, c})), b.cast(diagonal(k), dtype)});
        b.loop(b.sub(height, c), Mode::Parallel, [&](Op* i) {
          subtract_from(b, panel, {c, b.add(c, i)}, b.mul(times, b.load(panel, {k, b.add(c, i)})));
        });
      });
    });
    b.loop(count, Mode::Parallel, [&](Op* c) {
      Op* square = diagonal(c);
      Op* root = b.apply(Kind::Sqrt, {square});
      Op* reciprocal = b.cast(b.apply(Kind::Div, {b.real(root->type, 1), root}), dtype);
      // A diagonal that is not positive stays so, for the test at the end.
      Op* corner = b.cast(b.select(b.le(square, b.real(root->type, 0)), square, root), dtype);
      b.loop(b.sub(height, c), Mode::Parallel, [&](Op* i) {
        Op* element = b.select(b.eq(i, b.index(0)), corner, b.mul(b.load(panel, {c, b.add(c, i)}), reciprocal));
        b.store(columns, element, {b.add(first, c), b.add(first, b.add(c, i))});
      });
    });
  });
  Op* zero = b.real(ir::value_type(dtype), 0);
  each_entry(e, size, size, [&](Op* r, Op* c) { sink(r, c, b.select(b.le(c, r), b.load(columns, {c, r}), zero)); });
  return b.invert(combine(e, Kind::Or, DType::Bool, size,
                          [&](Op* k) { return b.le(real_part(b, b.load(columns, {k, k})), real_part(b, zero)); }));
}

}  // namespace tilery::frontend
