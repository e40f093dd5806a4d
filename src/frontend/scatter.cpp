#include "frontend/scatter.h"

#include "frontend/arrays.h"
#include "frontend/rows.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kFewestInParallel = 64;

// Each place that is picked learns the number of its last writer, and only that one stores. Places that are not picked
// are never touched, so the work does not grow with the array.
void store_by_owners(Emitter& e, const Selection& selection, const std::function<void(const Ops&)>& store) {
  ir::Builder& b = e.b;
  const Ops picked = selection.pickers[0].indices.shape();
  const DType counter = e.known(b.le(b.product(picked), b.index(INT32_MAX))) ? DType::I32 : DType::I64;
  Ops places;
  for (const Selection::Picker& picker : selection.pickers) places.push_back(selection.view.axes[picker.axis].extent);
  Op* owners = b.alloc(counter, places);
  const auto number = [&](const Ops& index) { return b.cast(flat_position(b, index, picked), counter); };
  e.each(picked, ir::Mode::Array,
         [&](const Ops& index) { b.store(owners, b.integer(ir::value_type(counter), 0), selection.picks(e, index)); });
  e.each(picked, ir::Mode::Array,
         [&](const Ops& index) { b.update(Kind::Max, owners, number(index), selection.picks(e, index), ir::kAtomic); });
  e.each(selection.shape, ir::Mode::Array, [&](const Ops& index) {
    const Ops own(index.begin() + selection.place, index.begin() + selection.place + std::ssize(picked));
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
