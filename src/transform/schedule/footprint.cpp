#include "transform/schedule/footprint.h"

#include <isl/ast.h>
#include <isl/ast_build.h>
#include <isl/ilp.h>

#include "ir/fold.h"
#include "transform/schedule/editor.h"

namespace tilery::transform::schedule {

using namespace ir;
using analysis::Handle;
using analysis::Number;
using analysis::Set;
using analysis::Value;

namespace {

using Build = Handle<isl_ast_build, isl_ast_build_copy, isl_ast_build_free>;
using Expression = Handle<isl_ast_expr, isl_ast_expr_copy, isl_ast_expr_free>;

constexpr int64_t kLargestConstant = int64_t{1} << 40;
constexpr int64_t kLargestFixedExtent = 1 << 16;

std::optional<int64_t> integer_up_to(isl_val* owned, int64_t limit) {
  const Number number(owned);
  const bool fits = isl_val_is_int(number.get()) == isl_bool_true &&
                    isl_val_cmp_si(Number(isl_val_abs(number.copy())).get(), limit) <= 0;
  return fits ? std::optional(isl_val_get_num_si(number.get())) : std::nullopt;
}

// The set in terms of what is known when an iteration starts, and is small enough to compute with.
Set at_start_of(const Op* loop, const Set& set) {
  const Ops atoms = analysis::atoms_of(set);
  isl_set* rest = set.copy();
  for (size_t at = atoms.size(); at-- > 0;) {
    const Op* atom = atoms[at];
    const bool known = atom == index_of(loop) || !inside(atom, loop->body());
    const Range range = atom->dtype() == DType::Index ? atom->range : range_of_type(atom->dtype());
    if (!known || !is_moderate(range)) rest = isl_set_project_out(rest, isl_dim_param, at, 1);
  }
  return coalesced(Set(rest));
}

// Spells isl's expressions in the IR.
class Speller {
 public:
  explicit Speller(Rewriter& rewriter) : rewriter_(rewriter), b(rewriter.builder()) {}

  bool complete() const { return complete_; }

  Op* value(const Value& value, const Set& context) {
    return spell(isl_ast_build_expr_from_pw_aff(build_in(context).get(), value.copy()));
  }
  Op* condition(const Set& set, const Set& context) {
    const Set aligned(isl_set_align_params(context.copy(), isl_set_get_space(set.get())));
    return truth(spell(isl_ast_build_expr_from_set(build_in(aligned).get(), set.copy())));
  }

 private:
  static Build build_in(const Set& context) { return Build(isl_ast_build_from_context(context.copy())); }
  Op* truth(Op* value) { return value->dtype() == DType::Bool ? value : b.ne(value, b.index(0)); }

  Op* give_up() {
    complete_ = false;
    return b.index(0);
  }

  Op* spell(isl_ast_expr* owned) {
    const Expression expression(owned);
    switch (isl_ast_expr_get_type(owned)) {
      case isl_ast_expr_id: {
        auto* atom = static_cast<Op*>(isl_id_get_user(analysis::Id(isl_ast_expr_get_id(owned)).get()));
        return b.cast(rewriter_.map(atom), DType::Index);
      }
      case isl_ast_expr_int: {
        const std::optional<int64_t> number = integer_up_to(isl_ast_expr_get_val(owned), kLargestConstant);
        return number ? b.index(*number) : give_up();
      }
      case isl_ast_expr_op: {
        Ops operands;
        for (int at = 0; at < isl_ast_expr_op_get_n_arg(owned); ++at) {
          operands.push_back(spell(isl_ast_expr_op_get_arg(owned, at)));
        }
        return complete_ ? operation(isl_ast_expr_op_get_type(owned), operands) : give_up();
      }
      default: return give_up();
    }
  }

  Op* operation(isl_ast_expr_op_type type, const Ops& operands) {
    Op* x = operands.front();
    Op* y = operands.back();
    switch (type) {
      case isl_ast_expr_op_and:
      case isl_ast_expr_op_and_then: return b.both(truth(x), truth(y));
      case isl_ast_expr_op_or:
      case isl_ast_expr_op_or_else: return b.either(truth(x), truth(y));
      case isl_ast_expr_op_max:
      case isl_ast_expr_op_min:
        for (Op* operand : operands) x = type == isl_ast_expr_op_max ? b.max(x, operand) : b.min(x, operand);
        return x;
      case isl_ast_expr_op_minus: return b.mul(x, -1);
      case isl_ast_expr_op_add: return b.add(x, y);
      case isl_ast_expr_op_sub: return b.sub(x, y);
      case isl_ast_expr_op_mul: return b.mul(x, y);
      case isl_ast_expr_op_div:
      case isl_ast_expr_op_fdiv_q:
      case isl_ast_expr_op_pdiv_q: return b.floor_div(x, y);
      case isl_ast_expr_op_pdiv_r:
      case isl_ast_expr_op_zdiv_r: return b.mod(x, y);  // The second is only ever compared with zero.
      case isl_ast_expr_op_cond:
      case isl_ast_expr_op_select: return b.select(truth(x), operands[1], y);
      case isl_ast_expr_op_eq: return b.eq(x, y);
      case isl_ast_expr_op_le: return b.le(x, y);
      case isl_ast_expr_op_lt: return b.lt(x, y);
      case isl_ast_expr_op_ge: return b.le(y, x);
      case isl_ast_expr_op_gt: return b.lt(y, x);
      default: return give_up();
    }
  }

  Rewriter& rewriter_;
  Builder& b;
  bool complete_ = true;
};

Set elements_of(analysis::AccessMaps& maps, const Op* access) {
  analysis::Affine& affine = maps.affine();
  Set in_range = affine.everything();
  for (size_t axis = 0; axis < subscripts_of(access).size(); ++axis) {
    const Value subscript = affine.value(subscripts_of(access)[axis]);
    const Value extent = affine.value(shape_of(array_of(access))[axis]);
    in_range = in_range & le(affine.constant(0), subscript) & lt(subscript, extent);
  }
  return Set(isl_set_intersect_params(maps.footprint(access).copy(), in_range.copy()));
}

}  // namespace

std::optional<Box> box_around(Rewriter& rewriter, analysis::AccessMaps& maps, const Ops& accesses, const Op* loop) {
  analysis::Affine& affine = maps.affine();
  Set elements;
  for (const Op* access : accesses) {
    affine.start_question();
    const Set own = at_start_of(loop, elements_of(maps, access));
    elements = access == accesses[0] ? own : coalesced(elements | own);
  }
  affine.start_question();
  const Set touched = coalesced(Set(isl_set_params(elements.copy())));
  Speller speller(rewriter);
  Builder& b = rewriter.builder();
  Box box{.touched = speller.condition(touched, at_start_of(loop, maps.domain(loop->body())))};
  for (int axis = 0; axis < std::ssize(subscripts_of(accesses[0])); ++axis) {
    affine.start_question();
    const Value first(isl_pw_aff_coalesce(isl_set_dim_min(elements.copy(), axis)));
    const Value last(isl_pw_aff_coalesce(isl_set_dim_max(elements.copy(), axis)));
    const Set lengths(isl_set_project_out_all_params(isl_set_from_pw_aff((last - first + affine.constant(1)).copy())));
    const auto largest = integer_up_to(isl_set_dim_max_val(lengths.copy(), 0), kLargestFixedExtent);
    const bool never = is_constant(box.touched, 0);
    box.first.push_back(never ? b.index(0) : speller.value(first, touched));
    Op* extent = never ? b.index(0) : b.add(b.sub(speller.value(last, touched), box.first.back()), 1);
    box.extents.push_back(largest ? b.min(extent, b.index(*largest)) : extent);
    box.largest_extents.push_back(largest);
  }
  return speller.complete() ? std::optional(std::move(box)) : std::nullopt;
}

}  // namespace tilery::transform::schedule
