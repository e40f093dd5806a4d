// What the kernels on Hopper's warpgroups share. A group stays on its multiprocessor and takes tile after tile. One
// thread has the copy engine fill rings of stages in shared memory, and two warpgroups multiply 64 rows each.
//
// A stage is a series of boxes. A box holds lines of 64 neighbours in memory, which the hardware swizzles.
// Of a warpgroup's sums, warp w holds 16 rows. Lane n of its thread t is at row 16 w + t / 4 + 8 (n / 2 % 2), and at
// column 8 (n / 4) + 2 (t % 4) + n % 2. Eight such lanes are also a left operand of 16 terms.
#pragma once

#include "transform/contraction.h"

namespace tilery::transform::warpgroup {

inline constexpr int kThreads = 128;       // Of a warpgroup.
inline constexpr int kOwnRows = 64;        // Of a warpgroup.
inline constexpr int kRows = 128;          // Of a tile.
inline constexpr int kWarps = 8;           // That multiply.
inline constexpr int kLine = 64;           // Elements.
inline constexpr int kWidest = 256;        // The columns of one GroupFma.
inline constexpr int kTerms = 16;          // In one GroupFma.
inline constexpr int64_t kMost = 1 << 30;  // The longest extent, and the most tiles: indices then take 32 bits.

// The signals by which one thread's copies and the multiplying warps hand stages to each other.
class Ring {
 public:
  // So many `warps` release each stage, in this group or in both of a pair.
  Ring(ir::Builder& b, int stages, ir::Op* thread, int warps = kWarps, bool paired = false);

  // Each role has a place of its own in the ring.
  void start();
  ir::Op* stage() const;
  void advance() const;
  void skip(ir::Op* count) const;

  // Waits until the stage is vacant, and returns the signal that its copies must name.
  ir::Ops claim(int64_t bytes) const;
  void await_full() const;
  void release(ir::Op* stage) const;

 private:
  ir::Builder& b;
  int stages_;
  bool paired_;
  ir::Op* thread_;
  ir::Op* signals_;  // That each stage is full, and then that each is vacant.
  ir::Op* stage_ = nullptr;
  ir::Op* lap_ = nullptr;  // Its parity.
};

// Has the two warpgroups start their products alternately, so that one's other work runs beside the other's products.
class Turns {
 public:
  Turns(ir::Builder& b, ir::Op* thread);

  void start(ir::Op* warpgroup);
  void take(const std::function<void()>& body) const;

 private:
  ir::Builder& b;
  ir::Op* thread_;
  ir::Op* signals_;
  ir::Op* warpgroup_ = nullptr;
  ir::Op* lap_ = nullptr;
};

// One operand's way from main memory to the tensor cores.
class Operand {
 public:
  static bool can_be_copied(ir::Rewriter& rewriter, const Factor& factor) {
    return view_of(rewriter, factor).has_value();
  }

  // On the host. What the copy engine cannot take as it is, is first computed into a temporary.
  Operand(ir::Rewriter& rewriter, const Factor& factor);

  // At the start of the Launch. A stage has so many rows (or columns) and terms, both whole lines.
  // With a `half`, each group of a pair fetches that half of a stage for both, and the depth is one line.
  void open(int outer, int depth, int stages, ir::Op* half = nullptr);
  int64_t stage_bytes() const { return int64_t{2} * outer_ * depth_; }
  int steps() const { return depth_ / kTerms; }

  void fetch(ir::Op* stage, const ir::Ops& signal, const ir::Ops& batch, ir::Op* first_outer, ir::Op* first_term) const;

  // Starts one step of sums += left @ this. The left operand is a warpgroup's rows of a stage, or in registers.
  void multiply(ir::Op* sums, ir::Op* adds, ir::Op* stage, int step, const Operand& left, ir::Op* left_stage,
                ir::Op* warpgroup) const;
  void multiply(ir::Op* sums, ir::Op* adds, ir::Op* stage, int step, ir::Op* fragment) const;

 private:
  struct View {
    ir::Op* array;
    ir::Op* offset;
    bool along_depth;
    std::vector<size_t> axes;  // Those of the factor that it moves with, innermost first; the batch may be one axis.
    ir::Ops extents;
    ir::Ops strides;  // Of all but the first.
    ir::Ops merged;   // The extents of the batch, if it is one axis.
  };

  static std::optional<View> view_of(ir::Rewriter& rewriter, const Factor& factor);
  static View packed(ir::Rewriter& rewriter, const Factor& factor);
  int lines() const { return view_.along_depth ? outer_ / parts() : depth_; }
  int parts() const { return half_ ? 2 : 1; }
  ir::Op* offset_of(ir::Op* stage, int step) const;
  void start_product(ir::Ops operands, bool left_across) const;

  ir::Builder& b;
  View view_;
  int outer_ = 0;
  int depth_ = 0;
  ir::Op* half_ = nullptr;
  ir::Op* description_ = nullptr;
  ir::Op* stages_ = nullptr;
};

// A Launch whose groups, or pairs of them, share `count` items of work, of which there are at most kMost.
class Roles {
 public:
  Roles(ir::Builder& b, const Target& target, ir::Op* count, bool paired = false);

  ir::Op* thread() const { return thread_; }
  ir::Op* half() const { return half_; }  // Which group of a pair this is, or null.
  ir::Op* warpgroup() const;
  ir::Op* lane() const { return b.mod(thread_, kWarp); }
  ir::Op* warp() const;

  // `round` counts this group's items.
  void each_item(const std::function<void(ir::Op* item, ir::Op* round)>& body) const;
  // Ends the Launch.
  void run(const std::function<void()>& copy, const std::function<void()>& multiply) const;

 private:
  ir::Builder& b;
  ir::Op* count_;
  ir::Op* groups_;
  ir::Op* group_;
  ir::Op* half_ = nullptr;
  ir::Op* thread_;
};

// For an index that is known to lie in [least, kMost].
inline ir::Op* modest(ir::Builder& b, ir::Op* index, int64_t least = 0) {
  return b.min(b.max(index, b.index(least)), b.index(kMost));
}

}  // namespace tilery::transform::warpgroup
