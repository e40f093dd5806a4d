// What scans, sorts and searches share: they are written as loops, since no element can be found by itself.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// The first on a CPU and the second on a device. A condition on sizes is then settled by a guard.
Op* by_target(ir::Builder& b, Op* on_cpu, Op* on_device);
inline Op* by_target(ir::Builder& b, int64_t on_cpu, int64_t on_device) {
  return by_target(b, b.index(on_cpu), b.index(on_device));
}

// Python's int.bit_length, of an index below 2**53; zero if it is negative.
Op* bit_length(ir::Builder& b, Op* number);
// The narrowest type that counts to `extent`.
DType counter_for(const Op* extent);
// Whether an extent is positive; a constant, if a guard can settle that.
Op* is_positive(Emitter& e, Op* extent);
// How many of the positions in [0, count) pass `test`, given that those come first. It halves `steps` times, which must
// be enough. Position 0 is tested even if there are none.
Op* count_leading(ir::Builder& b, Op* count, Op* steps, const std::function<Op*(Op*)>& test);

// Whether the iterations of a loop are worth running in a CPU's vector lanes.
enum class Lanes : uint8_t { Pay, DoNotPay };
void in_parallel(ir::Builder& b, const Ops& extents, Lanes lanes, const std::function<void(const Ops&)>& body);
// A loop that is known to need its order. It has a `count` of 1, so that no pass spends time on proving otherwise.
inline void in_order(ir::Builder& b, Op* extent, const std::function<void(Op*)>& body) {
  b.loop(extent, ir::Mode::Serial, body, 1);
}

void require_real(const Emitter& e, const Value& value, std::string_view function);

// The runs of an array's elements along one axis.
class Rows {
 public:
  // The index of the element at a position in the row.
  using At = std::function<Ops(Op*)>;

  Rows(Emitter& e, const Value& array, int axis);

  // Parallel loops over the rows, in the order of memory, with loops over `parts` in place of the axis.
  void each(const Ops& parts, Lanes lanes, const std::function<void(const At&, const Ops& part)>& body) const;
  // An uninitialised array that is laid out alike, with this length along the axis.
  Value allocate(DType dtype, Op* extent) const;
  // The number of the row that an element lies in.
  Op* number(const Ops& index) const;

  int axis;
  Op* length;
  Op* count;
  bool side_by_side;  // Neighbours in memory lie in different rows.

 private:
  Emitter& e_;
  Ops shape_;
  std::vector<int64_t> spacing_;
  std::vector<int> order_;  // From the outermost axis.
};

}  // namespace tilery::frontend
