// A complex value of the old function maps to a Complex, which folds away as its parts are taken.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/complex.h"
#include "ir/remarks.h"
#include "transform/complex/arithmetic.h"
#include "transform/contraction.h"
#include "transform/passes.h"

namespace tilery::transform {

using namespace ir;

namespace {

bool has_complex_type(const Op* op) { return op->type.form != Form::Void && is_complex(op->dtype()); }

class ComplexSplitter : public Rewriter {
 public:
  ComplexSplitter(const Function& function, const Target& target) : Rewriter(function), target_(target) {
    walk(function.body(), [&](const Op* op) {
      if (op->is(Kind::Update) && has_complex_type(array_of(op)) && op->attrs.combiner != Kind::Add) keep_in_order(op);
    });
  }

 private:
  // Where one part of an element is.
  struct Place {
    Op* array;
    Ops subscripts;
  };

  // Only a sum is a reduction of each part by itself.
  void keep_in_order(const Op* update) {
    if (!array_of(update)->is(Kind::Var) && !update->flag(kAtomic)) return;
    for (const Block* block = update->parent; block->owner && !inside(array_of(update), *block); block = block->outer) {
      if (is_parallel_loop(block->owner)) in_order_.insert(block->owner);
    }
  }

  Op* rewrite(Op* old) override {
    if (in_order_.contains(old)) {
      remark(b, Verdict::Scalar, old, "of the reductions of complex numbers, only sums run in parallel");
      return copy(old, {.text = old->attrs.text});
    }
    if (old->is(Kind::For) && multiply_matrices(old)) return nullptr;
    if (!has_complex_type(old) && std::ranges::none_of(old->operands, has_complex_type)) return copy(old);
    if (old->has(kDeclares)) return declare(old);
    const Ops operands = map(old->operands);
    switch (old->kind) {
      case Kind::Complex:
      case Kind::Part:
      case Kind::Result: return copy(old);
      case Kind::Assume: return operands[0];
      case Kind::Contract: return sum_of_products(old);
      case Kind::Load: return load(old);
      case Kind::Store: store(old, operands[1]); return nullptr;
      case Kind::Update: update(old, operands[1]); return nullptr;
      case Kind::Atomic:
        if (old->attrs.combiner != Kind::Add) refuse(old, "an atomic operation other than addition");
        return add_to_parts(old, operands[1]);
      case Kind::Prefetch: {
        const Place place = place_of(old, 0);
        return b.make(old->kind, {}, {place.array, place.subscripts[0]}, old->attrs);
      }
      default: break;
    }
    Op* result = old->has(kLanewise) ? expand_complex(b, old->kind, operands) : nullptr;
    if (!result) refuse(old, "this function");
    return result;
  }

  [[noreturn]] static void refuse(const Op* old, std::string_view what) {
    throw UserError(ErrorKind::TypeError,
                    fmt::format("{} is not defined for complex numbers; apply it to .real, .imag or abs()", what),
                    old->source);
  }

  // What the caller never sees gets an array for each part, which needs no shuffles.
  Op* declare(const Op* old) {
    const Type type = buffer_type(part_type(old->dtype()));
    Ops operands = map(old->operands);
    const bool interleaved = old->is(Kind::Param) || old->attrs.space == Space::Output;
    if (interleaved && old->is(Kind::Alloc)) operands[0] = b.mul(operands[0], 2);
    Op* array = b.make(old->kind, type, operands, old->attrs);
    if (!interleaved) imaginary_[array] = b.make(old->kind, type, operands, old->attrs);
    return array;
  }

  Place place_of(const Op* access, int64_t part) {
    Op* array = map(array_of(access));
    Ops subscripts = array->is(Kind::Var) ? Ops{} : Ops{map(offset_of(access))};
    if (const auto twin = imaginary_.find(array); twin != imaginary_.end()) {
      return {part == 0 ? array : twin->second, std::move(subscripts)};
    }
    if (array->flag(kByteStrides)) return {array, {b.add(subscripts[0], part * bytes_of(array->dtype()))}};
    return {array, {b.add(b.mul(subscripts[0], 2), part)}};
  }

  Op* part_of(Op* z, int part) { return part == 0 ? real_part(b, z) : imaginary_part(b, z); }

  Op* load(const Op* access) {
    Ops parts;
    for (const int part : {0, 1}) {
      const Place place = place_of(access, part);
      parts.push_back(b.load(place.array, place.subscripts));
    }
    return make_complex(b, parts[0], parts[1]);
  }

  void store(const Op* access, Op* z) {
    for (const int part : {0, 1}) {
      const Place place = place_of(access, part);
      b.store(place.array, part_of(z, part), place.subscripts);
    }
  }

  void update(const Op* old, Op* z) {
    // Lanes move whole records only by loads and stores.
    const bool by_parts = old->flag(kAtomic) || imaginary_.contains(map(array_of(old)));
    if (old->attrs.combiner == Kind::Add && by_parts) {
      add_to_parts(old, z);
    } else {
      store(old, expand_complex(b, old->attrs.combiner, {load(old), z}));
    }
  }

  // An Update or Atomic, once for each part.
  Op* add_to_parts(const Op* old, Op* z) {
    const Type type = old->is(Kind::Atomic) ? value_type(part_type(old->dtype())) : Type{};
    Ops before;
    for (const int part : {0, 1}) {
      auto [array, operands] = place_of(old, part);
      operands.insert(operands.begin(), {array, part_of(z, part)});
      before.push_back(b.make(old->kind, type, std::move(operands), old->attrs));
    }
    return old->is(Kind::Atomic) ? make_complex(b, before[0], before[1]) : nullptr;
  }

  Op* sum_of_products(const Op* contract) {
    Op* zero = b.integer(value_type(part_type(contract->dtype())), 0);
    const Ops sums = {b.var_holding(zero), b.var_holding(zero)};
    b.loop(map(contract->operands[0]), Mode::Array, [&](Op* k) {
      Op* product = expand_complex(b, Kind::Mul, inline_block(contract->body(), {k}));
      for (const int part : {0, 1}) b.update(Kind::Add, sums[part], part_of(product, part));
    });
    return make_complex(b, b.load(sums[0]), b.load(sums[1]));
  }

  // With L = [Re A, Im A] and R = [Im B; Re B; -Im B], the imaginary part of A B is L times the first two blocks of R,
  // and the real part is L times the last two. Those are a batch of two real products.
  bool multiply_matrices(Op* loop) {
    const auto is_complex_product = [](const Op* op) { return op->is(Kind::Contract) && has_complex_type(op); };
    if (!any_op(loop->body(), is_complex_product) || (target_.is_device() && !reached_by_host(loop))) return false;
    const std::optional<ContractionNest> product = ContractionNest::match(*this, loop);
    if (!product) return false;
    const Origin origin(b, product->contract());
    const DType real = part_type(product->sum_type);
    Op* rows = product->rows;
    Op* columns = product->columns;
    Op* depth = product->depth;
    Op* batches = b.product(product->batch);
    Op* left = b.alloc(real, {batches, rows, b.mul(depth, 2)});
    Op* right = b.alloc(real, {batches, b.mul(depth, 3), columns});
    Op* sums = b.alloc(real, {batches, b.index(2), rows, columns});
    // Offsets in a stack of matrices, `blocks` to each batch.
    const auto at = [&](Op* batch, int64_t blocks, Op* block, Op* height, Op* width, Op* row, Op* column) {
      return Ops{b.add(b.mul(b.add(b.mul(b.add(b.mul(batch, blocks), block), height), row), width), column)};
    };
    const auto in_left = [&](Op* batch, Op* i, Op* k) { return at(batch, 1, b.index(0), rows, b.mul(depth, 2), i, k); };
    const auto in_right = [&](Op* batch, Op* block, Op* k, Op* j) { return at(batch, 3, block, depth, columns, k, j); };
    const auto in_sums = [&](Op* batch, Op* block, Op* i, Op* j) { return at(batch, 2, block, rows, columns, i, j); };

    each(*product, {rows, depth}, Mode::Parallel, [&](const Ops& batch_index, Op* batch, const Ops& index) {
      Op* z = product->left(batch_index, index[0], index[1]);
      b.store(left, real_part(b, z), in_left(batch, index[0], index[1]));
      b.store(left, imaginary_part(b, z), in_left(batch, index[0], b.add(depth, index[1])));
    });
    each(*product, {depth, columns}, Mode::Parallel, [&](const Ops& batch_index, Op* batch, const Ops& index) {
      Op* z = product->right(batch_index, index[0], index[1]);
      int64_t block = 0;
      for (Op* part : {imaginary_part(b, z), real_part(b, z), b.apply(Kind::Neg, {imaginary_part(b, z)})})
        b.store(right, part, in_right(batch, b.index(block++), index[0], index[1]));
    });
    each(*product, {b.index(2), rows, columns}, Mode::Array, [&](const Ops&, Op* batch, const Ops& index) {
      Op* k = b.begin(Kind::Contract, value_type(real), {b.mul(depth, 2)})->body().args[0];
      b.yield({b.load(left, in_left(batch, index[1], k)), b.load(right, in_right(batch, index[0], k, index[2]))});
      Op* sum = b.end();
      b.store(sums, sum, in_sums(batch, index[0], index[1], index[2]));
    });
    each(*product, {rows, columns}, Mode::Array, [&](const Ops& batch_index, Op* batch, const Ops& index) {
      const auto sum = [&](int64_t block) { return b.load(sums, in_sums(batch, b.index(block), index[0], index[1])); };
      product->finish(batch_index, index[0], index[1], make_complex(b, sum(1), sum(0)));
    });
    return true;
  }

  // Loops over a product's batches, and over `extents` in each. The body gets the batch's index and its number.
  void each(const ContractionNest& product, const Ops& extents, Mode mode,
            const std::function<void(const Ops&, Op*, const Ops&)>& body) {
    b.loops(product.batch, mode, [&](const Ops& batch_index) {
      Op* batch = b.index(0);
      for (size_t axis = 0; axis < batch_index.size(); ++axis)
        batch = b.add(b.mul(batch, product.batch[axis]), batch_index[axis]);
      b.loops(extents, mode, [&](const Ops& index) { body(batch_index, batch, index); });
    });
  }

  const Target& target_;
  std::unordered_set<const Op*> in_order_;
  std::unordered_map<const Op*, Op*> imaginary_;  // By the new array that holds the real parts.
};

}  // namespace

Function split_complex(const Function& function, const Target& target) {
  return ComplexSplitter(function, target).run();
}

}  // namespace tilery::transform
