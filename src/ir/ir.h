// The IR: structured SSA in an arena. An operation is its own result. ops.def says what each one means.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "support/dtype.h"
#include "support/error.h"

namespace tilery::ir {

enum class Kind : uint8_t {
  None,
#define OP(kind, ...) kind,
#include "ir/ops.def"
#undef OP
};

enum Trait : uint16_t {
  kPure = 1,  // Depends only on its operands and is safe to evaluate anywhere.
  kLanewise = 2,
  kCommutes = 4,
  kSameType = 8,
  kGivesBool = 16,
  kCallsLibrary = 32,
  kDeclares = 64,  // An array or variable.
  kReads = 128,    // Its first operand.
  kWrites = 256,   // Its first operand.
  kFails = 512,
  kEffect = 1024,  // Is kept whether or not anything uses it.
  kMath = kPure | kLanewise | kSameType,
  kLibrary = kMath | kCallsLibrary,
  kCompare = kPure | kLanewise | kGivesBool,
};

inline constexpr int kAny = -1;

struct OpInfo {
  std::string_view spelling;
  int operands;
  int regions;
  int traits;
  int cost;
};

std::span<const OpInfo> op_table();  // Indexed by Kind.
inline const OpInfo& info(Kind kind) { return op_table()[static_cast<size_t>(kind)]; }
using tilery::info;

// A tensor is an immutable array; a buffer is memory. Both take their shape from the operation that declares them.
enum class Form : uint8_t { Void, Value, Tensor, Buffer };

struct Type {
  Form form = Form::Void;
  DType dtype = DType::Bool;
  int lanes = 1;
  bool operator==(const Type&) const = default;
};

constexpr Type value_type(DType dtype, int lanes = 1) { return {Form::Value, dtype, lanes}; }
constexpr Type buffer_type(DType dtype, int lanes = 1) { return {Form::Buffer, dtype, lanes}; }

enum class Mode : uint8_t {
  Serial,
  Grid,         // The user asks for parallel; not yet shown free of races.
  Independent,  // As Grid, with the user's promise for what cannot be proven.
  Parallel,     // Any order is right. An Update of a Var from outside the loop is a reduction.
  Array,        // As Parallel, along an axis of a whole-array operation.
  Lanes,     // To run `count` iterations at a time, in order. Each operation is done for all of them before the next.
  Unrolled,  // As Serial, with a constant extent that the back end must unroll.
};

enum class Space : uint8_t {
  Heap,     // The device's main memory, until Free.
  Output,   // The same, handed to the caller.
  Private,  // A constant number of elements on one thread's stack or in its registers.
  Shared,   // A constant number of elements that a group of device threads shares.
};

enum Flag : int32_t {
  kAtomic = 1,        // Update: other iterations may update the same element.
  kWraps = 2,         // Subscript.
  kByteStrides = 4,   // Param: strides and offsets count bytes, since they are not whole elements.
  kUnchanging = 8,    // Param: nothing in the kernel writes its memory.
  kSelfOverlap = 16,  // Param: two of its elements may share memory.
  kAligned = 32,      // Param: element zero is aligned to 16 bytes. LoadLanes, StoreLanes: the access is aligned to its
                      // size, or to 16 bytes on a device and 64 on a CPU if it is larger.
  kStreaming = 64,    // StoreLanes: bypasses the cache. Needs kAligned.
  kApproximate = 128,   // Div, Sqrt or a library function: the result is only kept in 16 bits.
  kLikely = 256,        // If: its second region seldom runs.
  kStillRunning = 512,  // AwaitProducts: the Var's own batch is among those left, so it may not be read yet.
  kStreamed = 1024,     // From inline_rows. For: a loop over the batch or the rows. Contract: the last product. Both
                        // products then have their left operand's place as their `axis`.
  kOneThread = 2048,    // Update, with kAtomic: the iterations that share an element all run on one thread.

  kForTeam = 1 << 16,  // For: on a device, it is one of the steps that a team shares out between barriers.

  // What the user's schedule has settled, and automatic choices must respect.
  kScheduled = 1 << 12,  // For, Tile: its nest keeps its shape. Alloc: it keeps its memory and layout.
  kOnThreads = 1 << 13,  // For: its iterations go to the CPU's threads, or to all of a device's.
  kOnGroups = 1 << 14,   // For: the same, but a whole group of device threads runs each.
  kOnLanes = 1 << 15,    // For: its iterations go to `count` vector lanes, or threads of a group; zero is any number.
};

// What is known of an index: low <= it <= high, and it is a multiple of a power of two.
struct Range {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
  int64_t multiple = 1;
  bool operator==(const Range&) const = default;
};

// ops.def says which operation has which.
struct Attributes {
  int64_t bits = 0;  // A constant: see Constant.
  int param = 0;
  int other = 0;
  int axis = 0;
  int slot = 0;
  int group = 0;  // Params with the same non-zero group may overlap.
  int flags = 0;
  int64_t count = 0;
  Kind combiner = Kind::None;
  Mode mode = Mode::Serial;
  Space space = Space::Heap;
  ErrorKind error = ErrorKind::CompileError;
  Range range;
  std::vector<int> lanes;
  std::string text;  // A check's message, or the user's name for an array, variable or loop index.
  bool operator==(const Attributes&) const = default;
};

// Calls visit(name, member pointer) for each attribute.
template <class Visit>
void each_attribute(Visit&& visit) {
  using A = Attributes;
  visit("bits", &A::bits), visit("param", &A::param), visit("other", &A::other), visit("axis", &A::axis);
  visit("slot", &A::slot), visit("group", &A::group), visit("flags", &A::flags), visit("count", &A::count);
  visit("combiner", &A::combiner), visit("mode", &A::mode), visit("space", &A::space), visit("error", &A::error);
  visit("range", &A::range), visit("lanes", &A::lanes), visit("text", &A::text);
}

// A number. Integers and bools are held extended to 64 bits; floats of every width as the bits of a double.
struct Constant {
  DType dtype = DType::Index;
  int64_t bits = 0;

  static Constant of_integer(DType dtype, int64_t value);  // Wraps or rounds to the type.
  static Constant of_real(DType dtype, double value);      // Truncates or rounds to the type.
  double real() const;
  int64_t stored() const;  // Its bytes as memory holds them.
};

struct Op;
using Ops = std::vector<Op*>;

struct Block {
  Op* owner = nullptr;  // Null for the prologue and the body.
  Block* outer = nullptr;
  int depth = 0;  // The prologue's is 0 and the body's 1.
  Ops args;       // Of kind None.
  Ops ops;
  Ops yields;
  bool open = false;  // A Builder is inside it.
};

struct Op {
  Kind kind = Kind::None;
  Type type;
  int id = 0;  // Dense within a function; an operand's is lower than that of a pure user.
  Ops operands;
  std::vector<Block*> regions;
  Attributes attrs;
  Range range;  // Of a value of type index, in every lane.
  Block* parent = nullptr;
  const Source* source = nullptr;
  mutable std::optional<Constant> known;  // Caches hint().

  bool is(Kind other) const { return kind == other; }
  bool has(int trait) const { return (info(kind).traits & trait) != 0; }
  bool flag(int which) const { return (attrs.flags & which) != 0; }
  DType dtype() const { return type.dtype; }
  Block& body() const { return *regions[0]; }
  // Known before the kernel starts: constants, sizes, numeric arguments and what follows from them.
  bool invariant() const { return parent->depth == 0; }
};

// One argument of the call that a function is compiled for.
struct Argument {
  std::string name;
  bool is_array = false;
  DType dtype = DType::F32;  // Index for Python's int.
  bool weak = false;         // Python's int, float or bool.
  bool byte_swapped = false;
  int64_t bits = 0;  // A number's value, as in Constant.
  int64_t address = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In bytes.
};

// One call of a method of Python's Schedule.
struct ScheduleStep {
  std::string verb;
  std::vector<std::string> names;
  std::vector<int64_t> numbers;
  std::string text;  // As the user would write it.
};

// See choices.h.
struct Preference {
  std::string name;
  int64_t value = 0;
};

struct Choice {
  std::string name;
  int64_t value = 0;
  int64_t modelled = 0;
  std::vector<int64_t> options;
  std::string reason;  // For the model's value.
  const Source* source = nullptr;
};

struct Remarks;

// Which calls a function should serve. The last two are for code that cannot be compiled again.
enum class Reach : uint8_t {
  Example,     // Those like the example, for which it is fastest.
  AnySize,     // With the example's layouts.
  AnyStrides,  // And any size.
};

// What all the stages of one compilation share.
struct Context {
  std::string name;
  std::vector<Argument> arguments;     // Their values steer specialisation; guards record what was relied on.
  bool reorder = true;                 // Whether floating-point arithmetic may be reordered and fused.
  bool rounds_each_operation = false;  // As if each stored its result. Reductions may still be reordered.
  Reach reach = Reach::Example;
  std::deque<Source> sources;
  std::vector<ScheduleStep> schedule;
  std::vector<std::string> loop_names;   // With a schedule: those of the source's loops, even of any that never run.
  std::vector<std::string> value_names;  // Likewise, every variable that the source mentions.
  Remarks* remarks = nullptr;            // Where passes say what they decide, if anyone listens.
  std::vector<Preference> preferences;   // From a tuned configuration.
  std::vector<Choice> choices;           // Those that the passes have made so far.
};

enum class Stage : uint8_t {
  Tensor,  // Whole-array operations and tile loops.
  Loop,    // Loops over scalars; only Contract remains whole.
  Flat,    // Accesses have one offset.
  Lane,    // What back ends spell: no Contract, Update, Subscript, FloorDiv or Mod; loops are Serial or Unrolled.
};

class Function {
 public:
  explicit Function(std::shared_ptr<Context> context, Stage stage = Stage::Tensor);
  Function(Function&&) = default;
  Function& operator=(Function&&) = default;
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function() = default;

  // Holds every invariant value and the guards. It runs before anything is touched.
  Block& prologue() const { return *prologue_; }
  Block& body() const { return *body_; }
  int op_count() const { return static_cast<int>(ops_.size()); }

  Op* new_op(Kind kind, Type type);
  Block* new_block(Op* owner, Block* outer);

  std::shared_ptr<Context> context;
  Stage stage;
  // Only as the front end leaves it: what the user's variable holds in a loop's body, where the index counts from 0.
  std::unordered_map<const Block*, Op*> loop_values;

 private:
  std::deque<Op> ops_;
  std::deque<Block> blocks_;
  Block* prologue_;
  Block* body_;
};

// Calls visit(op) on every operation under a block, each before those in its regions.
template <class Visit>
void walk(const Block& block, Visit&& visit) {
  for (Op* op : block.ops) {
    visit(op);
    for (const Block* region : op->regions) walk(*region, visit);
  }
}

template <class Predicate>
bool any_op(const Block& block, Predicate&& holds) {
  for (Op* op : block.ops) {
    if (holds(op)) return true;
    for (const Block* region : op->regions) {
      if (any_op(*region, holds)) return true;
    }
  }
  return false;
}

// The same two for a statement: an operation, and all that is under it.
template <class Visit>
void walk(Op* statement, Visit&& visit) {
  visit(statement);
  for (const Block* region : statement->regions) walk(*region, visit);
}

template <class Statement, class Predicate>
bool any_op(Statement* statement, Predicate&& holds) {
  return holds(statement) ||
         std::ranges::any_of(statement->regions, [&](const Block* region) { return any_op(*region, holds); });
}

// Whether a block or a statement holds an operation with one of the traits.
bool any_has(const auto& code, int traits) {
  return any_op(code, [&](const Op* op) { return op->has(traits); });
}
bool can_fail(const auto& code) { return any_has(code, kFails); }

// Whether `op` is defined in `block` or under it.
bool inside(const Op* op, const Block& block);

// The value of a constant integer or bool.
std::optional<int64_t> constant_of(const Op* op);
inline bool is_constant(const Op* op, int64_t value) { return constant_of(op) == value; }

// The parts of an access (Load, Store, Update, Atomic) and of an array that is not yet flat.
inline Op* array_of(const Op* access) { return access->operands[0]; }
inline Op* stored_value(const Op* access) { return access->operands[1]; }
// An Atomic with the combiner Eq is (array, value, expected, subscripts...), and stores if the element has those bits.
inline bool is_conditional_swap(const Op* op) { return op->is(Kind::Atomic) && op->attrs.combiner == Kind::Eq; }
bool is_access(const Op* op);
std::span<Op* const> subscripts_of(const Op* access);
std::span<Op* const> shape_of(const Op* array);
std::span<Op* const> strides_of(const Op* array);  // Of a Param or Alloc.

// A For's variable is start_of + step_of * index. The start is null if it is zero.
inline Op* start_of(const Op* loop) { return loop->operands.size() > 1 ? loop->operands[1] : nullptr; }
inline int64_t step_of(const Op* loop) { return start_of(loop) ? loop->attrs.bits : 1; }

bool may_alias(const Op* array, const Op* other);
inline bool is_parallel(Mode mode) { return mode != Mode::Serial && mode != Mode::Unrolled; }

// The values and arrays from outside that a region uses, in order of first use, leaving out constants.
Ops captures(const Block& region);

}  // namespace tilery::ir
