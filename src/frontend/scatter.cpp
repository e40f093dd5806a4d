#include "frontend/scatter.h"

#include <utility>

#include "frontend/arrays.h"
#include "frontend/rows.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kFewestInParallel = 64;

// All store at once, and mark their places in a table of bits. Only if two meet there does each place learn the number
// of its last writer, who stores again. Places that are not picked are never touched, so the work does not grow with
// the array.
void store_by_owners(Emitter& e, const Selection& selection, const std::function<void(const Ops&)>& store) {
  constexpr int64_t kBits = 32;
  constexpr int64_t kMostThreads = 1 << 18;
  ir::Builder& b = e.b;
  const Ops picked = selection.pickers[0].indices.shape();
  const DType counter = e.known(b.le(b.product(picked), b.index(INT32_MAX))) ? DType::I32 : DType::I64;
  Ops places;
  for (const Selection::Picker& picker : selection.pickers) places.push_back(selection.view.axes[picker.axis].extent);
  Op* owners = b.alloc(counter, places);
  const auto number = [&](const Ops& index) { return b.cast(flat_position(b, index, picked), counter); };
  const auto own_part = [&](const Ops& index) {
    return Ops(index.begin() + selection.place, index.begin() + selection.place + std::ssize(picked));
  };

  // Places may share a bit. The word after the table says whether any did.
  Op* needed = b.min(b.ceil_div(b.product(places), kBits), b.product(picked));
  Op* words = b.apply(Kind::Shl, {b.index(1), bit_length(b, b.add(needed, -1))});
  Op* marks = b.alloc(DType::U32, {b.add(words, 1)});
  Op* zero = b.integer(ir::value_type(DType::U32), 0);
  e.each({b.add(words, 1)}, ir::Mode::Array, [&](const Ops& word) { b.store(marks, zero, word); });
  in_parallel(b, selection.shape, Lanes::Pay, [&](const Ops& index) {
    store(index);
    const Ops own = own_part(index);
    Op* others = b.index(0);
    for (Op* i : index) others = b.add(others, i);
    for (Op* i : own) others = b.sub(others, i);
    b.when(b.eq(others, b.index(0)), [&] {
      const Ops place = selection.picks(e, own);
      Op* position = flat_position(b, place, places);
      Op* bit = b.apply(Kind::Shl, {b.add(zero, 1), b.cast(b.mod(position, kBits), DType::U32)});
      Op* word = b.both(b.floor_div(position, kBits), b.add(words, -1));
      Op* before = b.make(Kind::Atomic, bit->type, {marks, bit, word}, {.combiner = Kind::Or});
      b.when(b.ne(b.both(before, bit), zero), [&] {
        // Another place has one writer, so whatever its entry holds does no harm.
        b.store(owners, b.integer(ir::value_type(counter), 0), place);
        b.store(marks, b.add(zero, 1), {words});
      });
    });
  });

  // With few threads, which mostly have nothing to do.
  const auto if_any_met = [&](Ops extents, const std::function<void(const Ops&)>& body) {
    Op* length = std::exchange(extents[0], b.min(extents[0], b.index(kMostThreads)));
    in_parallel(b, extents, Lanes::Pay, [&](Ops index) {
      Op* first = index[0];
      b.when(b.ne(b.load(marks, {words}), zero), [&] {
        in_order(b, b.ceil_div(b.sub(length, first), kMostThreads), [&](Op* n) {
          index[0] = b.add(first, b.mul(n, kMostThreads));
          body(index);
        });
      });
    });
  };
  if_any_met(picked, [&](const Ops& index) {
    b.update(Kind::Max, owners, number(index), selection.picks(e, index), ir::kAtomic);
  });
  if_any_met(selection.shape, [&](const Ops& index) {
    const Ops own = own_part(index);
    b.when(b.eq(b.load(owners, selection.picks(e, own)), number(own)), [&] { store(index); });
  });
}

}  // namespace

void store_in_order(Emitter& e, const Selection& selection, const std::function<void(const Ops&)>& store) {
  ir::Builder& b = e.b;
  Op* many = b.le(b.index(kFewestInParallel), b.product(selection.shape));
  // The owners of a tile loop that is taken whole would lose their atomics.
  const bool alone = e.parallel_loop() || e.in_tile_loop();
  b.when(
      alone ? b.boolean(false) : by_target(b, b.boolean(false), many), [&] { store_by_owners(e, selection, store); },
      [&] { e.each(selection.shape, ir::Mode::Serial, store); });
}

}  // namespace tilery::frontend
