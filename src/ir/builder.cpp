#include "ir/builder.h"

#include <algorithm>

#include "ir/complex.h"
#include "ir/fold.h"

namespace tilery::ir {
namespace {

// Anything dearer stays under the condition that the user put it under.
constexpr int kCheapEnoughToSpeculate = 3;

size_t hash_of(Kind kind, Type type, const Ops& operands, const Attributes& attrs) {
  size_t hash = static_cast<size_t>(kind) << 8 | static_cast<size_t>(type.dtype);
  const auto mix = [&](int64_t value) { hash = (hash ^ static_cast<size_t>(value)) * 0x9E3779B97F4A7C15U; };
  mix(attrs.bits);
  mix(attrs.param * 64 + attrs.axis);
  for (const Op* operand : operands) mix(operand->id);
  return hash;
}

Op* cast_complex(Builder& b, Op* value, DType dtype) {
  if (value->dtype() == dtype) return value;
  if (dtype == DType::Bool) return b.ne(value, b.integer(value->type, 0));
  if (!is_complex(dtype)) {
    throw UserError(ErrorKind::TypeError, "a real number is needed here, not a complex one; take .real or abs()",
                    b.source);
  }
  const DType part = part_type(dtype);
  Op* imaginary = is_complex(value->dtype()) ? b.cast(imaginary_part(b, value), part) : b.real(value_type(part), 0);
  return make_complex(b, b.cast(real_part(b, value), part), imaginary);
}

}  // namespace

Builder::Builder(Function& function) : function_(&function) {
  push(&function.prologue());
  push(&function.body());
}

void Builder::push(Block* block) {
  block->open = true;
  open_.push_back(block);
}

void Builder::pop() {
  block().open = false;
  open_.pop_back();
}

Op* Builder::create(Kind kind, Type type, Ops operands, Attributes attrs, Block& block) {
  Op* op = function_->new_op(kind, type);
  op->operands = std::move(operands);
  op->attrs = std::move(attrs);
  op->parent = &block;
  op->source = source;
  if (type.form == Form::Value && type.dtype == DType::Index) op->range = range_of(*op);
  return op;
}

Block& Builder::home_of(Kind kind, Type type, const Ops& operands) const {
  const bool vector = type.lanes > 1 && kind != Kind::Const;
  int least = vector ? 1 : 0;
  for (const Op* operand : operands) least = std::max(least, operand->parent->depth);
  expect(least <= depth(), "an operand is out of scope");
  for (int at = depth(); at > std::max(least, 1); --at) {
    const Op* owner = open_[at]->owner;
    if (owner->is(Kind::If) && info(kind).cost > kCheapEnoughToSpeculate) return *open_[at];
    if (vector && (owner->is(Kind::Tasks) || owner->is(Kind::Launch))) return *open_[at];
  }
  return *open_[least];
}

bool Builder::unchanged_since(const Op* access) const {
  const Op* array = array_of(access);
  if (array->flag(kUnchanging)) {
    // What the host has read from a device is of no use to a kernel: it would make the host wait.
    return std::none_of(open_.begin() + access->parent->depth + 1, open_.end(),
                        [](const Block* block) { return block->owner && block->owner->is(Kind::Launch); });
  }
  const auto write = last_write_.find(array);
  return access->parent == &block() && (array->is(Kind::Var) || access->id >= last_memory_effect_) &&
         (write == last_write_.end() || access->id >= write->second.time);
}

void Builder::note_effect(Op* op, int time) {
  if (op->has(kWrites)) last_write_[array_of(op)] = {time, op};
  if (op->has(kEffect) || (op->has(kWrites) && array_of(op)->attrs.group != 0)) last_memory_effect_ = time;
}

Op* Builder::share(Kind kind, Type type, Ops operands, Attributes attrs, Block& block) {
  const size_t hash = hash_of(kind, type, operands, attrs);
  auto [entry, last] = interned_.equal_range(hash);
  for (; entry != last; ++entry) {
    Op* op = entry->second;
    if (!op->is(kind) || op->type != type || op->operands != operands || op->attrs != attrs) continue;
    if (op->parent->open && (!op->has(kReads) || unchanged_since(op))) return op;
    interned_.erase(entry);
    break;
  }
  Op* op = create(kind, type, std::move(operands), std::move(attrs), block);
  block.ops.push_back(op);
  interned_.emplace(hash, op);
  return op;
}

Op* Builder::intern(Kind kind, Type type, Ops operands, Attributes attrs) {
  Block& home = home_of(kind, type, operands);
  return share(kind, type, std::move(operands), std::move(attrs), home);
}

Op* Builder::make_here(Kind kind, Type type, Ops operands, Attributes attrs) {
  const int traits = info(kind).traits;
  if (kind == Kind::Load) {
    const auto write = last_write_.find(operands[0]);
    const Op* store = write != last_write_.end() && write->second.op->is(Kind::Store) ? write->second.op : nullptr;
    if (store && unchanged_since(store) && std::ranges::equal(subscripts_of(store), std::span(operands).subspan(1))) {
      return stored_value(store);
    }
  }
  if (traits == kReads || traits == kFails) return share(kind, type, std::move(operands), std::move(attrs), block());
  Op* op = create(kind, type, std::move(operands), std::move(attrs), block());
  block().ops.push_back(op);
  note_effect(op, op->id);
  return op;
}

Op* Builder::make(Kind kind, Type type, Ops operands, Attributes attrs) {
  if ((kind == Kind::Guard || kind == Kind::Check) && is_constant(operands[0], 1)) return nullptr;
  if (kind == Kind::Guard) return share(kind, type, std::move(operands), std::move(attrs), function_->prologue());
  if (kind == Kind::Subscript && operands[0]->range.low >= 0 && is_constant(lt(operands[0], operands[1]), 1)) {
    return operands[0];
  }
  const int traits = info(kind).traits;
  if ((traits & kPure) == 0) return make_here(kind, type, std::move(operands), std::move(attrs));
  if ((traits & kCommutes) != 0) {
    const auto place = [](const Op* op) { return std::pair(op->is(Kind::Const), op->id); };
    if (place(operands[1]) < place(operands[0])) std::swap(operands[0], operands[1]);
  }
  if (Op* simpler = simplify(*this, kind, type, operands, attrs)) return simpler;
  return intern(kind, type, std::move(operands), std::move(attrs));
}

Op* Builder::constant(Constant value, int lanes) {
  if (is_complex(value.dtype)) return cast(real(value_type(part_type(value.dtype)), value.real()), value.dtype);
  return intern(Kind::Const, value_type(value.dtype, lanes), {}, {.bits = value.bits});
}

Op* Builder::apply(Kind kind, Ops operands, Attributes attrs) {
  int lanes = 1;
  for (const Op* operand : operands) lanes = std::max(lanes, operand->type.lanes);
  for (Op*& operand : operands) operand = splat(operand, lanes);
  const DType dtype = (info(kind).traits & kGivesBool) != 0 ? DType::Bool : operands.back()->dtype();
  return make(kind, value_type(dtype, lanes), std::move(operands), std::move(attrs));
}

Op* Builder::cast(Op* value, DType dtype) {
  if (is_complex(value->dtype()) || is_complex(dtype)) return cast_complex(*this, value, dtype);
  const int lanes = value->type.lanes;
  if (is_half(value->dtype()) && dtype != value->dtype())
    value = make(Kind::Cast, value_type(DType::F32, lanes), {value});
  return make(Kind::Cast, value_type(dtype, lanes), {value});
}

Op* Builder::splat(Op* value, int lanes) {
  return value->type.lanes == lanes ? value : make(Kind::Splat, value_type(value->dtype(), lanes), {value});
}

Op* Builder::shuffle(Ops vectors, std::vector<int> lanes) {
  const Type type = value_type(vectors[0]->dtype(), static_cast<int>(lanes.size()));
  if (lanes.size() == 1) {
    const int width = vectors[0]->type.lanes;
    return make(Kind::Lane, type, {vectors[lanes[0] / width], index(lanes[0] % width)});
  }
  return make(Kind::Shuffle, type, std::move(vectors), {.lanes = std::move(lanes)});
}

Op* Builder::ceil_div(Op* a, Op* b) {
  // The usual form shows that it is not negative, but would overflow for a count such as sys.maxsize.
  const bool has_room = a->range.high <= Range{}.high - std::max<int64_t>(b->range.high - 1, 0);
  return has_room ? floor_div(add(add(a, b), -1), b) : add(floor_div(add(a, -1), b), 1);
}

Op* Builder::product(std::span<Op* const> factors) {
  Op* total = index(1);
  for (Op* factor : factors) total = mul(total, factor);
  return total;
}

Op* Builder::build(const Linear& sum) {
  const Type type = value_type(DType::Index);
  Op* total = nullptr;
  for (const auto& [atom, factor] : sum.terms) {
    if (total && factor == -1) {
      total = intern(Kind::Sub, type, {total, atom}, {});
      continue;
    }
    Op* term = factor == 1 ? atom : intern(Kind::Mul, type, {atom, index(factor)}, {});
    total = total ? intern(Kind::Add, type, {total, term}, {}) : term;
  }
  if (!total) return index(sum.constant);
  return sum.constant == 0 ? total : intern(Kind::Add, type, {total, index(sum.constant)}, {});
}

Op* Builder::assume(Op* value, Range range) { return make(Kind::Assume, value->type, {value}, {.range = range}); }

bool Builder::decide(Op* condition) {
  const std::optional<Constant> value = hint(context(), condition);
  if (!value) throw InternalError("a decision depends on a value that is not known at launch");
  if (const Op* guard = make(Kind::Guard, {}, {value->bits != 0 ? condition : invert(condition)})) {
    last_guard = guard->operands[0];
  }
  return value->bits != 0;
}

Op* Builder::specialise(Op* value) {
  const std::optional<Constant> known = hint(context(), value);
  if (!known) throw InternalError("specialising on a value that is not known at launch");
  // Comparing bits tells the zeros apart and lets a NaN match.
  const auto bits = [&](Op* op) {
    return is_float(op->dtype()) ? bitcast(op, unsigned_of_size(bytes_of(op->dtype()))) : op;
  };
  make(Kind::Guard, {}, {eq(bits(value), bits(constant(*known)))});
  return constant(*known);
}

Ops Builder::dense_strides(std::span<Op* const> shape) {
  Ops strides(shape.size());
  Op* stride = index(1);
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    if (axis > 0) stride = mul(stride, shape[axis]);
  }
  return strides;
}

Op* Builder::alloc(DType dtype, const Ops& shape, Attributes attrs) {
  Ops operands = shape;
  if (function_->stage >= Stage::Flat) {
    operands = {product(shape)};
  } else {
    std::ranges::copy(dense_strides(shape), std::back_inserter(operands));
  }
  return make(Kind::Alloc, buffer_type(dtype), std::move(operands), std::move(attrs));
}

Op* Builder::var(Type value, std::string name) {
  return make(Kind::Var, buffer_type(value.dtype, value.lanes), {}, {.text = std::move(name)});
}

Op* Builder::var_holding(Op* value) {
  Op* variable = var(value->type);
  store(variable, value);
  return variable;
}

Op* Builder::load(Op* array, const Ops& subscripts) {
  Ops operands{array};
  std::ranges::copy(subscripts, std::back_inserter(operands));
  return make(Kind::Load, value_type(array->dtype(), array->type.lanes), std::move(operands));
}

void Builder::store(Op* array, Op* value, const Ops& subscripts) {
  Ops operands{array, value};
  std::ranges::copy(subscripts, std::back_inserter(operands));
  make(Kind::Store, {}, std::move(operands));
}

void Builder::update(Kind combiner, Op* array, Op* value, const Ops& subscripts, int flags) {
  Ops operands{array, value};
  std::ranges::copy(subscripts, std::back_inserter(operands));
  make(Kind::Update, {}, std::move(operands), {.flags = flags, .combiner = combiner});
}

void Builder::combine_into(Kind combiner, Op* array, Op* value, const Ops& subscripts) {
  Op* old = cast(load(array, subscripts), value->dtype());
  store(array, cast(apply(combiner, {old, value}), array->dtype()), subscripts);
}

Op* Builder::begin(Kind kind, Type type, Ops operands, Attributes attrs) {
  if (kind == Kind::For && attrs.text.empty()) attrs.text = loop_name;
  Op* op = create(kind, type, std::move(operands), std::move(attrs), block());
  for (int region = 0; region < info(kind).regions; ++region) op->regions.push_back(function_->new_block(op, &block()));
  for (const Range& range : argument_ranges(*op)) {
    op->body().args.push_back(create(Kind::None, value_type(DType::Index), {}, {}, op->body()));
    op->body().args.back()->range = range;
  }
  push(&op->body());
  return op;
}

void Builder::enter(int region) {
  const Op* op = block().owner;
  pop();
  push(op->regions[region]);
}

Op* Builder::end() {
  Op* op = block().owner;
  pop();
  block().ops.push_back(op);
  // Loads that were placed before it while it was being built are newer than its writes, yet stale.
  for (const Block* region : op->regions) walk(*region, [&](Op* inner) { note_effect(inner, function_->op_count()); });
  return op;
}

void Builder::abandon() { pop(); }

void Builder::loop(Op* extent, Mode mode, const std::function<void(Op*)>& body, int64_t count) {
  if (extent->range.high <= 0) return;
  if (is_constant(extent, 1) && mode != Mode::Lanes) return body(index(0));
  body(begin(Kind::For, {}, {extent}, {.count = count, .mode = mode})->body().args[0]);
  end();
}

void Builder::loops(std::span<Op* const> extents, Mode mode, const std::function<void(const Ops&)>& body) {
  Ops indices;
  const std::function<void()> nest = [&] {
    if (indices.size() == extents.size()) return body(indices);
    loop(extents[indices.size()], mode, [&](Op* i) {
      indices.push_back(i);
      nest();
      indices.pop_back();
    });
  };
  nest();
}

void Builder::when(Op* condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  const bool constant = condition->is(Kind::Const);
  if (!constant) begin(Kind::If, {}, {condition});
  if (!is_constant(condition, 0)) then();
  if (!constant) enter(1);
  if (!is_constant(condition, 1) && otherwise) otherwise();
  if (!constant) end();
}

Builder::Outside::Outside(Builder& builder, int depth) : builder_(builder) {
  while (builder.depth() > depth) {
    suspended_.push_back(&builder.block());
    builder.pop();
  }
}

Builder::Outside::~Outside() {
  for (size_t i = suspended_.size(); i-- > 0;) builder_.push(suspended_[i]);
}

}  // namespace tilery::ir
