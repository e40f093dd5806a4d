// The state of one kernel's translation into tensor-stage IR. The other headers here are functions on it.
#pragma once

#include "frontend/copies.h"
#include "frontend/value.h"
#include "ir/builder.h"

namespace tilery::frontend {

// The text of a check, and the run-time integers that it shows.
struct Message {
  Message() = default;
  explicit Message(std::string_view words) { *this << words; }
  Message& operator<<(std::string_view words);
  Message& operator<<(int number) { return *this << std::to_string(number); }
  Message& operator<<(Op* index);
  Message& operator<<(const Ops& shape);

  std::string text;
  Ops details;
};

// A Python int that a parallel loop adds to, and the same sum in float64, which tells afterwards if it wrapped.
struct Tally {
  Op* exact;
  Op* rough;
};

struct Mask;  // See masks.h.

using Element = std::function<Op*(const Ops& index)>;

class Emitter {
 public:
  Emitter(std::string name, bool reorder);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter() = default;

  // Gives up the function; nothing may be emitted afterwards.
  ir::Function finish();

  [[noreturn]] void refuse(const std::string& message, ErrorKind kind = ErrorKind::CompileError) const;
  void check(Op* condition, ErrorKind kind, const Message& message);
  void check_rank(size_t rank) const;
  // Whether a guard can settle a value: it is invariant, and no maths library has a say in it.
  bool decidable(const Op* value) const;
  // Whether a condition is sure to hold, by a guard if need be.
  bool known(Op* condition);
  // A Select, or for an invariant condition just the side that a guard settles, which keeps indices affine.
  Op* choose(Op* condition, Op* a, Op* other);

  Storage* add_storage(Op* array, std::vector<int64_t> spacing = {});
  Value whole(Storage* storage, DType dtype);
  // An operation with an index for each extent, whose region yields `element`, if that gives anything.
  Op* over(Kind kind, ir::Type type, const Ops& extents, ir::Attributes attrs, const Element& element);
  // Stores or updates at each index; with no extents, just once.
  void each(const Ops& extents, ir::Mode mode, const std::function<void(const Ops&)>& body);
  // A new array. `element` gives the compute type, or `dtype` itself if `rounded`.
  Value generate(DType dtype, const Ops& shape, const Element& element, bool rounded = false);

  Ops subscripts(const Value& view, const Ops& index);
  // An element in its compute type. A scalar is the same at every index.
  Op* load(const Value& value, const Ops& index = {});
  // Rounds or converts `element` to the view's type. will_write must go with it.
  void store(const Value& view, const Ops& index, Op* element);
  void will_read(const Value& view);
  void will_write(const Value& view, const Value* source = nullptr);

  // The outermost parallel loop around this point whose body is deeper than `depth`, or null.
  const Op* parallel_loop(int depth = 0) const;
  bool in_tile_loop() const;

  int now() { return ++clock_; }
  std::deque<Storage>& storages() { return storages_; }

 private:
  ir::Function function_;
  std::deque<Storage> storages_;
  int clock_ = 0;
  int fallible_reads_ = 0;  // Of whole tensors that may fail.

 public:
  ir::Builder b;
  Copies copies;
  // The arguments and axes whose extents are constants. Specialising on an extent adds to them, for the next trace.
  std::vector<std::pair<int, int>> pinned;
  std::vector<Tally> tallies;
  std::vector<std::shared_ptr<const Mask>> masks;
  Ops unbounded;  // Vars of Python ints that may lie near the ends of their range.
  // Checks of small steps, with their Vars. finish() drops them, unless the same loop goes on to store a large int.
  std::vector<std::pair<Op*, Op*>> spare_checks;
};

// Whether a view is all of its storage, unmoved.
bool is_whole(const Value& view);

}  // namespace tilery::frontend
