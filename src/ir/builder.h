// Appends operations to a function. A pure operation is folded, shared with an equal one, and placed in the outermost
// block that has its operands, so equal sizes are equal pointers and nothing invariant stays in a loop.
#pragma once

#include <cmath>
#include <functional>
#include <unordered_map>

#include "ir/ir.h"
#include "ir/linear.h"

namespace tilery::ir {

class Builder {
 public:
  explicit Builder(Function& function);

  Function& function() const { return *function_; }
  const Context& context() const { return *function_->context; }
  Block& block() const { return *open_.back(); }
  int depth() const { return block().depth; }

  const Source* source = nullptr;  // Given to each new operation.
  std::string_view loop_name;      // Given to each new For that has none.
  const Op* last_guard = nullptr;  // The condition that decide() guarded last.

  // Any operation without regions.
  Op* make(Kind kind, Type type, Ops operands, Attributes attrs = {});

  Op* constant(Constant value, int lanes = 1);
  Op* index(int64_t value) { return constant({DType::Index, value}); }
  Op* boolean(bool value) { return constant({DType::Bool, value ? 1 : 0}); }
  Op* integer(Type type, int64_t value) { return constant(Constant::of_integer(type.dtype, value), type.lanes); }
  Op* real(Type type, double value) { return constant(Constant::of_real(type.dtype, value), type.lanes); }

  // Arithmetic, a comparison or Select. Scalar operands beside vectors are splatted.
  Op* apply(Kind kind, Ops operands, Attributes attrs = {});
  Op* add(Op* a, Op* b) { return apply(Kind::Add, {a, b}); }
  Op* sub(Op* a, Op* b) { return apply(Kind::Sub, {a, b}); }
  Op* mul(Op* a, Op* b) { return apply(Kind::Mul, {a, b}); }
  Op* min(Op* a, Op* b) { return apply(Kind::Min, {a, b}); }
  Op* max(Op* a, Op* b) { return apply(Kind::Max, {a, b}); }
  Op* floor_div(Op* a, Op* b) { return apply(Kind::FloorDiv, {a, b}); }
  Op* mod(Op* a, Op* b) { return apply(Kind::Mod, {a, b}); }
  Op* eq(Op* a, Op* b) { return apply(Kind::Eq, {a, b}); }
  Op* ne(Op* a, Op* b) { return apply(Kind::Ne, {a, b}); }
  Op* lt(Op* a, Op* b) { return apply(Kind::Lt, {a, b}); }
  Op* le(Op* a, Op* b) { return apply(Kind::Le, {a, b}); }
  Op* is_finite(Op* x) { return lt(apply(Kind::Abs, {x}), real(x->type, INFINITY)); }
  // Keeps a product from fusing with a sum, where its last bit decides something.
  Op* rounded_alone(Op* product) { return apply(Kind::Lesser, {product, real(product->type, INFINITY)}); }
  Op* both(Op* a, Op* b) { return apply(Kind::And, {a, b}); }
  Op* either(Op* a, Op* b) { return apply(Kind::Or, {a, b}); }
  Op* invert(Op* a) { return apply(Kind::Not, {a}); }
  Op* select(Op* condition, Op* a, Op* b) { return apply(Kind::Select, {condition, a, b}); }
  Op* cast(Op* value, DType dtype);
  Op* bitcast(Op* value, DType dtype) { return make(Kind::Bitcast, value_type(dtype, value->type.lanes), {value}); }
  Op* splat(Op* value, int lanes);  // A value that has these lanes already is returned.
  Op* shuffle(Ops vectors, std::vector<int> lanes);

  // Indices.
  Op* add(Op* a, int64_t b) { return add(a, integer(a->type, b)); }
  Op* mul(Op* a, int64_t b) { return mul(a, integer(a->type, b)); }
  Op* floor_div(Op* a, int64_t b) { return floor_div(a, integer(a->type, b)); }
  Op* mod(Op* a, int64_t b) { return mod(a, integer(a->type, b)); }
  Op* ceil_div(Op* a, Op* b);  // By a positive number.
  Op* ceil_div(Op* a, int64_t b) { return ceil_div(a, index(b)); }
  Op* product(std::span<Op* const> factors);
  Op* build(const Linear& sum);
  // The range must hold wherever `value` is defined, not only where this is called.
  Op* assume(Op* value, Range range);

  // Specialises on an invariant condition: returns what it is in the call being compiled, and guards that.
  bool decide(Op* condition);
  // The same for the value of an invariant scalar; returns a constant.
  Op* specialise(Op* value);

  Ops dense_strides(std::span<Op* const> shape);
  Op* alloc(DType dtype, const Ops& shape, Attributes attrs = {});  // Dense, in C order; flat if the function is.
  Op* var(Type value, std::string name = {});
  Op* var_holding(Op* value);
  Op* load(Op* array, const Ops& subscripts = {});
  void store(Op* array, Op* value, const Ops& subscripts = {});
  void update(Kind combiner, Op* array, Op* value, const Ops& subscripts = {}, int flags = 0);

  // What an Update that is not atomic does.
  void combine_into(Kind combiner, Op* array, Op* value, const Ops& subscripts = {});

  // Starts an operation with regions and enters the first. It joins its block at end(), so what is hoisted or built
  // through Outside in the meantime comes before it.
  Op* begin(Kind kind, Type type, Ops operands, Attributes attrs = {});
  // Leaves the current region for another of the same operation, which may have been entered before.
  void enter(int region);
  void yield(Ops values) { block().yields = std::move(values); }
  Op* end();
  void abandon();  // Drops the operation that was begun last.

  void loop(Op* extent, Mode mode, const std::function<void(Op*)>& body, int64_t count = 0);
  // Nested loops; an extent of 1 needs none.
  void loops(std::span<Op* const> extents, Mode mode, const std::function<void(const Ops&)>& body);
  void when(Op* condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});

  // While one of these lives, operations go to the open block at `depth`.
  class Outside {
   public:
    Outside(Builder& builder, int depth);
    ~Outside();
    Outside(const Outside&) = delete;
    Outside& operator=(const Outside&) = delete;

   private:
    Builder& builder_;
    std::vector<Block*> suspended_;
  };

  Block& open_block(int depth) const { return *open_[depth]; }

 private:
  Op* create(Kind kind, Type type, Ops operands, Attributes attrs, Block& block);
  Op* intern(Kind kind, Type type, Ops operands, Attributes attrs);
  // An equal operation that is still valid, or else a new one in `block`.
  Op* share(Kind kind, Type type, Ops operands, Attributes attrs, Block& block);
  Op* make_here(Kind kind, Type type, Ops operands, Attributes attrs);
  bool unchanged_since(const Op* access) const;
  void note_effect(Op* op, int time);
  Block& home_of(Kind kind, Type type, const Ops& operands) const;
  void push(Block* block);
  void pop();

  Function* function_;
  std::vector<Block*> open_;
  std::unordered_multimap<size_t, Op*> interned_;
  struct Write {
    int time;  // No operation with a lower id has seen it.
    Op* op;
  };
  std::unordered_map<const Op*, Write> last_write_;  // By array.
  int last_memory_effect_ = 0;                       // The same for what may change any array but a Var.
};

// A simpler value for a pure operation, or null.
Op* simplify(Builder& b, Kind kind, Type type, const Ops& operands, const Attributes& attrs);

}  // namespace tilery::ir
