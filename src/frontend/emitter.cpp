#include "frontend/emitter.h"

#include <algorithm>
#include <numeric>

#include "frontend/dtypes.h"
#include "frontend/lens.h"
#include "frontend/masks.h"
#include "frontend/reshaping.h"
#include "ir/complex.h"
#include "ir/fold.h"
#include "ir/verify.h"
#include "tilery/abi.h"

namespace tilery::frontend {
namespace {

std::shared_ptr<ir::Context> new_context(std::string name, bool reorder) {
  return std::make_shared<ir::Context>(ir::Context{.name = std::move(name), .reorder = reorder});
}

Op* swap_bytes(ir::Builder& b, Op* word) {
  const int bytes = bytes_of(word->dtype());
  const auto number = [&](int64_t value) { return b.integer(word->type, value); };
  Op* swapped = number(0);
  for (int64_t k = 0; k < bytes; ++k) {
    Op* byte = b.both(b.apply(Kind::Shr, {word, number(8 * k)}), number(0xff));
    swapped = b.either(swapped, b.apply(Kind::Shl, {byte, number(8 * (bytes - 1 - k))}));
  }
  return swapped;
}

// Between a storage's elements and the values that they stand for, in either direction.
Op* in_other_order(ir::Builder& b, Op* element, DType dtype) {
  if (is_complex(element->dtype())) {
    return make_complex(b, in_other_order(b, real_part(b, element), part_type(dtype)),
                        in_other_order(b, imaginary_part(b, element), part_type(dtype)));
  }
  return b.bitcast(swap_bytes(b, b.bitcast(element, unsigned_of_size(bytes_of(dtype)))), dtype);
}

// Whether a check on the way here has shown a condition.
bool was_checked(const Emitter& e, const Op* condition) {
  const auto shows = [&](const Op* op) { return op->is(Kind::Check) && op->operands[0] == condition; };
  for (int depth = condition->parent->depth; depth <= e.b.depth(); ++depth) {
    if (std::ranges::any_of(e.b.open_block(depth).ops, shows)) return true;
  }
  return false;
}

// Whether a load at this point is sure to be made of each of a tensor's elements.
bool reaches_every_element(Emitter& e, const Op* tensor, const Ops& subscripts) {
  std::vector<std::pair<Op*, Op*>> loops;  // Indices and their extents.
  for (const ir::Block* block = &e.b.block(); block != tensor->parent; block = block->outer) {
    const Op* owner = block->owner;
    if (owner->is(Kind::If) || owner->is(Kind::While) || owner->is(Kind::Tile)) return false;
    for (size_t k = 0; k < block->args.size(); ++k) loops.emplace_back(block->args[k], owner->operands[k]);
  }
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    Op* extent = tensor->operands[axis];
    if (ir::is_constant(extent, 1)) continue;
    const auto loop = std::ranges::find(loops, subscripts[axis], &std::pair<Op*, Op*>::first);
    if (loop == loops.end()) return false;
    if (Op* covers = e.b.eq(loop->second, extent); !e.known(covers) && !was_checked(e, covers)) return false;
    loops.erase(loop);
  }
  return true;
}

}  // namespace

Message& Message::operator<<(std::string_view words) {
  for (const char c : words) text.append(c == '{' || c == '}' ? 2 : 1, c);
  return *this;
}

Message& Message::operator<<(Op* index) {
  if (const auto value = ir::constant_of(index)) return *this << std::to_string(*value);
  if (details.size() == TY_MAX_DETAILS) return *this << "?";
  text += "{}";
  details.push_back(index);
  return *this;
}

Message& Message::operator<<(const Ops& shape) {
  *this << "(";
  for (size_t k = 0; k < shape.size(); ++k) *this << (k ? ", " : "") << shape[k];
  return *this << (shape.size() == 1 ? ",)" : ")");
}

Emitter::Emitter(std::string name, bool reorder) : function_(new_context(std::move(name), reorder)), b(function_) {}

ir::Function Emitter::finish() {
  // Tensors start as buffers, so that the builder never moves a load past a write that it has not seen yet.
  for (const Storage& storage : storages_) {
    const bool changes = storage.last_write != 0 || storage.filled_again;
    // Fusion computes only the elements that are read, but NumPy raises for any of them.
    const bool hides_errors = storage.may_fail && !storage.read_whole;
    if (storage.array->is(Kind::Tensor) && !changes && !hides_errors) storage.array->type.form = ir::Form::Tensor;
  }
  for (const auto& [check, var] : spare_checks) std::erase(check->parent->ops, check);
  ir::verify(function_);
  return masks.empty() ? std::move(function_) : spread_masks(function_, masks);
}

void Emitter::refuse(const std::string& message, ErrorKind kind) const { throw UserError(kind, message, b.source); }

void Emitter::check(Op* condition, ErrorKind kind, const Message& message) {
  if (ir::is_constant(condition, 1)) return;
  Ops operands = message.details;
  operands.insert(operands.begin(), condition);
  b.make(Kind::Check, {}, std::move(operands), {.error = kind, .text = message.text});
}

void Emitter::check_rank(size_t rank) const {
  if (rank > TY_MAX_RANK) refuse("arrays in a kernel have at most " + std::to_string(TY_MAX_RANK) + " axes");
}

bool Emitter::decidable(const Op* value) const { return value->invariant() && ir::hint(b.context(), value); }

bool Emitter::known(Op* condition) { return decidable(condition) && b.decide(condition); }

Op* Emitter::choose(Op* condition, Op* a, Op* other) {
  if (!decidable(condition)) return b.select(condition, a, other);
  return a == other || b.decide(condition) ? a : other;
}

Storage* Emitter::add_storage(Op* array, std::vector<int64_t> spacing) {
  if (spacing.empty()) {
    spacing.resize(ir::shape_of(array).size());
    std::iota(spacing.rbegin(), spacing.rend(), 1);
  }
  return &storages_.emplace_back(Storage{.array = array, .spacing = std::move(spacing), .born = now()});
}

Value Emitter::whole(Storage* storage, DType dtype) {
  Value view{.dtype = dtype, .storage = storage};
  for (Op* extent : ir::shape_of(storage->array)) {
    view.axes.push_back({extent, view.rank(), b.index(1)});
    view.origin.push_back(b.index(0));
  }
  return view;
}

bool is_whole(const Value& view) {
  const auto shape = ir::shape_of(view.storage->array);
  if (view.lens || view.part != Part::Whole || shape.size() != view.axes.size()) return false;
  for (int k = 0; k < view.rank(); ++k) {
    const Axis& axis = view.axes[k];
    if (axis.source != k || axis.extent != shape[k]) return false;
    if (!ir::is_constant(axis.step, 1) || !ir::is_constant(view.origin[k], 0)) return false;
  }
  return true;
}

Op* Emitter::over(Kind kind, ir::Type type, const Ops& extents, ir::Attributes attrs, const Element& element) {
  check_rank(extents.size());
  const Op* op = b.begin(kind, type, extents, std::move(attrs));
  if (Op* yielded = element(op->body().args)) b.yield({yielded});
  return b.end();
}

void Emitter::each(const Ops& extents, ir::Mode mode, const std::function<void(const Ops&)>& body) {
  if (extents.empty()) return body({});
  over(Kind::Each, {}, extents, {.mode = mode}, [&](const Ops& index) -> Op* {
    body(index);
    return nullptr;
  });
}

Value Emitter::generate(DType dtype, const Ops& shape, const Element& element, bool rounded) {
  const ir::Type type = ir::buffer_type(rounded ? dtype : compute_type(dtype));
  const int fallible_reads = fallible_reads_;
  Storage* storage = add_storage(over(Kind::Tensor, type, shape, {}, element));
  storage->may_fail = fallible_reads_ > fallible_reads || ir::can_fail(storage->array->body());
  return whole(storage, dtype);
}

Ops Emitter::subscripts(const Value& view, const Ops& index) {
  Ops result = view.origin;
  for (int k = 0; k < view.rank(); ++k) {
    const Axis& axis = view.axes[k];
    if (axis.source >= 0) result[axis.source] = b.add(result[axis.source], b.mul(index[k], axis.step));
  }
  return view.lens ? view.lens->locate(result) : result;
}

Op* Emitter::load(const Value& value, const Ops& index) {
  if (!value.is_array()) return value.scalar;
  if (stored_type(value) != value.dtype)
    return reinterpret_element(b, load(as_stored(value), index), stored_type(value), value.dtype);
  will_read(value);
  const Ops at = subscripts(value, index);
  if (value.storage->may_fail && reaches_every_element(*this, value.storage->array, at)) {
    value.storage->read_whole = true;
    ++fallible_reads_;
  }
  Op* element = b.load(value.storage->array, at);
  if (value.part != Part::Whole)
    element = value.part == Part::Real ? real_part(b, element) : imaginary_part(b, element);
  if (value.storage->byte_swapped) element = in_other_order(b, element, value.dtype);
  return b.cast(element, compute_type(value.dtype));
}

void Emitter::store(const Value& view, const Ops& index, Op* element) {
  if (stored_type(view) != view.dtype)
    return store(as_stored(view), index, reinterpret_element(b, element, view.dtype, stored_type(view)));
  Op* array = view.storage->array;
  element = narrow(b, element, view.dtype);
  const DType held = view.part == Part::Whole ? array->dtype() : part_type(array->dtype());
  element = view.storage->byte_swapped ? in_other_order(b, element, held) : b.cast(element, held);
  const Ops at = subscripts(view, index);
  if (view.part == Part::Real) element = make_complex(b, element, imaginary_part(b, b.load(array, at)));
  if (view.part == Part::Imaginary) element = make_complex(b, real_part(b, b.load(array, at)), element);
  b.store(array, element, at);
}

void Emitter::will_read(const Value& view) {
  if (view.storage->stale_since != 0) refuse_stale(*this, *view.storage);
  if (view.storage->accumulating) {
    refuse(
        "a parallel loop accumulates into this array, so it cannot be read there; read it after the loop, or loop over "
        "range",
        ErrorKind::RaceError);
  }
  view.storage->last_read = now();
}

void Emitter::will_write(const Value& view, const Value* source) {
  if (view.read_only) refuse("assignment destination is read-only; write to a .copy() of it", ErrorKind::ValueError);
  view.storage->last_write = now();
  copies.write(*this, view, source);
}

const Op* Emitter::parallel_loop(int depth) const {
  for (int at = std::max(depth, 1) + 1; at <= b.depth(); ++at) {
    const Op* loop = b.open_block(at).owner;
    if (ir::is_parallel(loop->attrs.mode)) return loop;
  }
  return nullptr;
}

bool Emitter::in_tile_loop() const {
  for (const ir::Block* block = &b.block(); block->owner; block = block->outer) {
    if (block->owner->is(Kind::Tile)) return true;
  }
  return false;
}

}  // namespace tilery::frontend
