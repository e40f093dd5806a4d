#include "frontend/scatter.h"

#include <utility>

#include "frontend/arrays.h"
#include "frontend/rows.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kFewestInParallel = 64;
constexpr int64_t kFewestThatMark = 1 << 18;  // For fewer, launches cost more than atomics.

using Store = std::function<void(const Ops&)>;

// Each place learns the number of its last writer, its owner, who then stores. Places that are not picked are never
// touched, so the work does not grow with the array.
class Owners {
 public:
  Owners(Emitter& emitter, const Selection& selection, const Store& store)
      : e(emitter), b(e.b), selection_(selection), store_(store), picked_(selection.pickers[0].indices.shape()) {
    for (const Selection::Picker& picker : selection.pickers)
      places_.push_back(selection.view.axes[picker.axis].extent);
    owners_ = b.alloc(e.known(b.le(b.product(picked_), b.index(INT32_MAX))) ? DType::I32 : DType::I64, places_);
  }

  // Two launches. An entry starts as anything, and is replaced unless it happens to name a writer of its place.
  void store_after_claiming() const {
    in_parallel(b, picked_, Lanes::Pay, [&](const Ops& own) {
      const Ops place = selection_.picks(e, own);
      const auto atomic = [&](Kind combiner, Ops operands) {
        operands.insert(operands.begin(), {owners_, number(own)});
        operands.insert(operands.end(), place.begin(), place.end());
        return b.make(Kind::Atomic, ir::value_type(owners_->dtype()), operands, {.combiner = combiner});
      };
      Op* found = atomic(Kind::Max, {});
      Op* writer =
          b.min(b.max(b.cast(found, DType::Index), b.index(0)), b.max(b.add(b.product(picked_), -1), b.index(0)));
      Op* target = flat_position(b, selection_.picks(e, index_at(b, writer, picked_)), places_);
      b.when(b.either(b.ne(b.cast(writer, found->dtype()), found), b.ne(target, flat_position(b, place, places_))),
             [&] {
               atomic(Kind::Eq, {found});
               claim(own);
             });
    });
    in_parallel(b, selection_.shape, Lanes::Pay, [&](const Ops& index) { store_if_owner(index); });
  }

  // All store at once, and mark their places in a table of bits. Owners are found only if two meet there.
  void store_and_repair() const {
    constexpr int64_t kMostThreads = 1 << 18;
    // Places may share a bit. The word after the table says whether any did.
    Op* needed = b.min(b.ceil_div(b.product(places_), kBits), b.product(picked_));
    Op* words = b.apply(Kind::Shl, {b.index(1), bit_length(b, b.add(needed, -1))});
    Op* marks = b.alloc(DType::U32, {b.add(words, 1)});
    Op* zero = b.integer(ir::value_type(DType::U32), 0);
    e.each({b.add(words, 1)}, ir::Mode::Array, [&](const Ops& word) { b.store(marks, zero, word); });
    in_parallel(b, selection_.shape, Lanes::Pay, [&](const Ops& index) {
      store_(index);
      const Ops own = own_part(index);
      // A writer marks its place once: where its indices along the other axes are all zero.
      Op* others = b.index(0);
      for (Op* i : index) others = b.add(others, i);
      for (Op* i : own) others = b.sub(others, i);
      b.when(b.eq(others, b.index(0)), [&] { mark(marks, words, selection_.picks(e, own)); });
    });

    // With few threads, which mostly have nothing to do.
    const auto if_any_met = [&](Ops extents, const Store& body) {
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
    if_any_met(picked_, [&](const Ops& own) { claim(own); });
    if_any_met(selection_.shape, [&](const Ops& index) { store_if_owner(index); });
  }

 private:
  static constexpr int64_t kBits = 32;

  Op* number(const Ops& own) const { return b.cast(flat_position(b, own, picked_), owners_->dtype()); }
  Ops own_part(const Ops& index) const {
    return {index.begin() + selection_.place, index.begin() + selection_.place + std::ssize(picked_)};
  }

  void claim(const Ops& own) const { b.update(Kind::Max, owners_, number(own), selection_.picks(e, own), ir::kAtomic); }

  void store_if_owner(const Ops& index) const {
    const Ops own = own_part(index);
    b.when(b.eq(b.load(owners_, selection_.picks(e, own)), number(own)), [&] { store_(index); });
  }

  void mark(Op* marks, Op* words, const Ops& place) const {
    Op* one = b.integer(ir::value_type(DType::U32), 1);
    Op* position = flat_position(b, place, places_);
    Op* bit = b.apply(Kind::Shl, {one, b.cast(b.mod(position, kBits), DType::U32)});
    Op* word = b.both(b.floor_div(position, kBits), b.add(words, -1));
    Op* before = b.make(Kind::Atomic, bit->type, {marks, bit, word}, {.combiner = Kind::Or});
    b.when(b.eq(b.both(before, bit), bit), [&] {
      // Another place has one writer, so whatever its entry holds does no harm.
      b.store(owners_, b.integer(ir::value_type(owners_->dtype()), 0), place);
      b.store(marks, one, {words});
    });
  }

  Emitter& e;
  ir::Builder& b;
  const Selection& selection_;
  const Store& store_;
  Ops picked_;
  Ops places_;
  Op* owners_;
};

}  // namespace

void store_in_order(Emitter& e, const Selection& selection, const Store& store) {
  ir::Builder& b = e.b;
  const auto at_least = [&](int64_t least, const Ops& shape) {
    return by_target(b, b.boolean(false), b.le(b.index(least), b.product(shape)));
  };
  const auto by_owners = [&] {
    const Owners owners(e, selection, store);
    b.when(
        at_least(kFewestThatMark, selection.pickers[0].indices.shape()), [&] { owners.store_and_repair(); },
        [&] { owners.store_after_claiming(); });
  };
  // The owners of a tile loop that is taken whole would lose their atomics.
  const bool alone = e.parallel_loop() || e.in_tile_loop();
  b.when(alone ? b.boolean(false) : at_least(kFewestInParallel, selection.shape), by_owners,
         [&] { e.each(selection.shape, ir::Mode::Serial, store); });
}

}  // namespace tilery::frontend
