#include "analysis/affine.h"

#include <fmt/core.h>
#include <isl/options.h>
#include <isl/space.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/intervals.h"
#include "ir/fold.h"

namespace tilery::analysis {
namespace {

using ir::Kind;
using ir::Op;
using ir::Range;

constexpr unsigned long kOperationsPerQuestion = 200'000;
constexpr int kMostQuestions = 4000;
constexpr int kMostHardQuestions = 8;
constexpr int kMostPieces = 8;
constexpr int kMostContenders = 32;
constexpr int kMostDivisions = 3;  // Each makes every one of isl's operations dearer, which its budget does not see.

// Bounds beyond this rule out nothing that matters, and would only slow isl down and clutter guards.
constexpr int64_t kLargestUsefulBound = int64_t{1} << 20;

// A uint64 may not fit a Range, and is never a subscript without a cast that may wrap.
bool is_affine_type(ir::Type type) { return type.lanes == 1 && !is_float(type.dtype) && type.dtype != DType::U64; }

// A result that the budget cut short is null. It is computed again in a later question, but not within one, where each
// path to a shared operand would pay for it.
template <class Cache, class Compute>
auto cached(Cache& cache, int question, const Op* op, Compute compute) {
  auto& [result, asked_in] = cache[op];
  if (!result && std::exchange(asked_in, question + 1) != question + 1) result = compute();
  return result;
}

// A set that holds everywhere, and has the value's atoms.
Set mentioning(const Value& value) { return Set(isl_set_universe(isl_pw_aff_get_domain_space(value.get()))); }

bool is_tangled(const Value& value) {
  const auto is_simple = [](isl_set* /*where*/, isl_aff* piece, void* /*unused*/) {
    return isl_aff_dim(piece, isl_dim_div) <= kMostDivisions ? isl_bool_true : isl_bool_false;
  };
  return isl_pw_aff_n_piece(value.get()) > kMostPieces ||
         isl_pw_aff_every_piece(value.get(), is_simple, nullptr) == isl_bool_false;
}

// The values of which this is the least, or the greatest, constants aside.
std::vector<const Op*> contenders(const Op* op, Kind kind) {
  std::vector<const Op*> found{op};
  for (size_t at = 0; at < found.size() && std::ssize(found) <= kMostContenders;) {
    if (const Op* each = found[at]; each->is(kind)) {
      found[at] = each->operands[0];
      found.push_back(each->operands[1]);
    } else {
      ++at;
    }
  }
  std::erase_if(found, [](const Op* each) { return each->is(Kind::Const); });
  return found;
}

// As min(len(a), len(b), len(c)) is. Which of them wins seldom matters, and each case would multiply all others.
bool is_extreme_of_many(const Op* op) {
  return (op->is(Kind::Min) || op->is(Kind::Max)) && op->invariant() && is_affine_type(op->type) &&
         contenders(op, op->kind).size() > 2;
}

}  // namespace

ir::Ops atoms_of(const Set& set) {
  ir::Ops atoms;
  for (int at = 0; at < isl_set_dim(set.get(), isl_dim_param); ++at) {
    atoms.push_back(static_cast<Op*>(isl_id_get_user(Id(isl_set_get_dim_id(set.get(), isl_dim_param, at)).get())));
  }
  return atoms;
}

bool is_unknown(const Op* atom) { return !atom->is(Kind::None) && !atom->is(Kind::Assume); }

Set on_invariants(const Set& set) {
  const ir::Ops atoms = atoms_of(set);
  isl_set* rest = set.copy();
  for (size_t at = atoms.size(); at-- > 0;) {
    if (!atoms[at]->invariant()) rest = isl_set_project_out(rest, isl_dim_param, at, 1);
  }
  return coalesced(Set(rest));
}

Affine::Affine(const ir::Context& context, Invariants invariants, const Variables* variables)
    : context_(context), invariants_(invariants), variables_(variables), isl_(isl_ctx_alloc(), isl_ctx_free) {
  if (!isl_) throw std::bad_alloc();
  isl_options_set_on_error(isl_.get(), ISL_ON_ERROR_CONTINUE);
}

void Affine::start_question() {
  if (isl_ctx_last_error(isl_.get()) != isl_error_none) ++hard_questions_;
  const bool spent = ++questions_ > kMostQuestions || hard_questions_ > kMostHardQuestions;
  isl_ctx_reset_error(isl_.get());
  isl_ctx_reset_operations(isl_.get());
  isl_ctx_set_max_operations(isl_.get(), spent ? 1 : kOperationsPerQuestion);
}

void Affine::start_unhurried_question() {
  start_question();
  isl_ctx_set_max_operations(isl_.get(), 10 * kOperationsPerQuestion);
}

Set Affine::everything() const { return Set(isl_set_universe(isl_space_params_alloc(isl_.get(), 0))); }

Value Affine::constant(int64_t number) const {
  return Value(isl_pw_aff_val_on_domain(everything().copy(), isl_val_int_from_si(isl_.get(), number)));
}

Id Affine::id_of(const Op* atom, Copy copy) const {
  const std::string name = fmt::format("v{}{}", atom->id, copy == Copy::First ? "" : "'");
  return Id(isl_id_alloc(isl_.get(), name.c_str(), const_cast<Op*>(atom)));
}

Value Affine::atom(const Op* op) const {
  return Value(isl_pw_aff_param_on_domain_id(everything().copy(), id_of(op).copy()));
}

// The value of an operation, without a look at its operands.
Value Affine::lone_value(const Op* op) const {
  const bool fixed = op->is(Kind::Const) || invariants_ == Invariants::Example;
  const std::optional<ir::Constant> known = fixed ? ir::hint(context_, op) : std::nullopt;
  return known ? constant(known->bits) : atom(op);
}

std::optional<Range> Affine::exact_range(const Op* op) {
  if (op->dtype() == DType::Index) return op->range;
  const auto operand = [&](size_t at) { return range(op->operands[at]); };
  std::optional<Range> found;
  switch (op->kind) {
    case Kind::Const: return Range{op->attrs.bits, op->attrs.bits};
    case Kind::Add:
    case Kind::Sub:
    case Kind::Mul: found = ir::exact_range(op->kind, operand(0), operand(1)); break;
    case Kind::Neg: found = ir::exact_range(Kind::Sub, {0, 0}, operand(0)); break;
    case Kind::Min:
    case Kind::Max:
    case Kind::Select: {
      const Range a = operand(op->operands.size() - 2);
      const Range b = operand(op->operands.size() - 1);
      return Range{std::min(a.low, b.low), std::max(a.high, b.high)};
    }
    case Kind::FloorDiv:
      if (operand(1).low < 0) return std::nullopt;
      return Range{std::min<int64_t>(operand(0).low, 0), std::max<int64_t>(operand(0).high, 0)};
    case Kind::Mod:
    case Kind::And:
      if (operand(1).low < 0) return std::nullopt;
      return Range{0, operand(1).high};
    case Kind::Shr: return Range{std::min<int64_t>(operand(0).low, 0), std::max<int64_t>(operand(0).high, 0)};
    case Kind::Cast:
      if (is_affine_type(op->operands[0]->type)) found = operand(0);
      break;
    case Kind::Load:
      if (array_of(op)->type.form == ir::Form::Tensor) return range(array_of(op)->body().yields[0]);
      break;
    default: break;
  }
  const Range whole = ir::range_of_type(op->dtype());
  return found && found->low >= whole.low && found->high <= whole.high ? found : std::nullopt;
}

Range Affine::range(const Op* op) {
  if (const auto known = ranges_.find(op); known != ranges_.end()) return known->second;
  const Range found = exact_range(op).value_or(ir::range_of_type(op->dtype()));
  return ranges_[op] = found;
}

Value Affine::value(const Op* integer) {
  return cached(values_, questions_, integer, [&] {
    if (invariants_ == Invariants::Example && integer->invariant()) return lone_value(integer);
    std::optional<Value> parts = take_apart(integer);
    if (!parts) return lone_value(integer);
    if (isl_pw_aff_n_piece(parts->get()) > 1) parts = Value(isl_pw_aff_coalesce(parts->copy()));
    return is_tangled(*parts) ? atom(integer) : *parts;
  });
}

std::optional<Value> Affine::take_apart(const Op* op) {
  if (op->dtype() == DType::Bool) {
    const std::optional<Set> holds = take_apart(op, true);
    if (!holds) return std::nullopt;
    return piecewise(*holds, constant(1), where(op, false), constant(0));
  }
  if (!exact_range(op) || is_extreme_of_many(op)) return std::nullopt;
  const ir::Ops& operands = op->operands;
  switch (op->kind) {
    case Kind::Cast: return is_affine_type(operands[0]->type) ? std::optional(value(operands[0])) : std::nullopt;
    case Kind::Select:
      return piecewise(where(operands[0]), value(operands[1]), where(operands[0], false), value(operands[2]));
    case Kind::Subscript: {
      Value index = value(operands[0]);
      if (!op->flag(ir::kWraps) || operands[0]->range.low >= 0) return index;
      return piecewise(le(constant(0), index), index, lt(index, constant(0)), index + value(operands[1]));
    }
    case Kind::Load:
      if (const Op* origin = variables_ ? variables_->origin(op) : nullptr; origin && origin != op)
        return value(origin);
      return array_of(op)->type.form == ir::Form::Tensor ? tensor_element(op) : std::nullopt;
    default: return op->has(ir::kSameType) ? arithmetic(op) : std::nullopt;
  }
}

std::optional<Value> Affine::arithmetic(const Op* op) {
  const auto a = [&] { return value(op->operands.front()); };
  const auto b = [&] { return value(op->operands.back()); };
  const auto fixed = [&](const Op* operand) -> std::optional<int64_t> {
    if (invariants_ == Invariants::Symbolic) return constant_of(operand);
    const std::optional<ir::Constant> known = ir::hint(context_, operand);
    return known ? std::optional(known->bits) : std::nullopt;
  };
  const std::optional<int64_t> by = fixed(op->operands.back());
  switch (op->kind) {
    case Kind::Add: return a() + b();
    case Kind::Sub: return a() - b();
    case Kind::Neg: return -a();
    case Kind::Mul: return by || fixed(op->operands[0]) ? std::optional(a() * b()) : std::nullopt;
    case Kind::Abs: return Value(isl_pw_aff_max(a().copy(), (-a()).copy()));
    case Kind::Min: return Value(isl_pw_aff_min(a().copy(), b().copy()));
    case Kind::Max: return Value(isl_pw_aff_max(a().copy(), b().copy()));
    case Kind::FloorDiv:
    case Kind::Mod: {
      if (!by) return std::nullopt;
      if (*by == 0) return constant(0);
      const Value quotient = *by > 0 ? floor_div(a(), b()) : floor_div(-a(), -b());
      return op->is(Kind::FloorDiv) ? quotient : a() - quotient * b();
    }
    case Kind::And:
      if (!by || *by < 0 || !std::has_single_bit(static_cast<uint64_t>(*by) + 1) || *by >= kLargestUsefulBound)
        return std::nullopt;
      return a() - floor_div(a(), constant(*by + 1)) * constant(*by + 1);
    case Kind::Shr:
      if (!by || *by < 0 || *by > 62) return std::nullopt;
      return floor_div(a(), constant(int64_t{1} << *by));
    default: return std::nullopt;
  }
}

// What the tensor's region yields at the subscripts, if that depends on nothing else inside it.
std::optional<Value> Affine::tensor_element(const Op* load) {
  const ir::Block& region = array_of(load)->body();
  const Value element = value(region.yields[0]);
  const auto is_local = [&](const Op* atom) {
    return inside(atom, region) && (atom->parent != &region || !atom->is(Kind::None));
  };
  if (std::ranges::any_of(atoms_of(mentioning(element)), is_local)) return std::nullopt;
  isl_set* graph = isl_set_from_pw_aff(element.copy());
  for (size_t axis = 0; axis < region.args.size(); ++axis) {
    graph = isl_set_intersect_params(graph, eq(atom(region.args[axis]), value(subscripts_of(load)[axis])).copy());
    graph = isl_set_project_out_param_id(graph, id_of(region.args[axis]).copy());
  }
  return Value(isl_set_dim_min(graph, 0));
}

Set Affine::where(const Op* condition, bool truth) {
  return cached(conditions_[truth ? 1 : 0], questions_, condition, [&] {
    const std::optional<Set> parts = take_apart(condition, truth);
    return parts ? *parts : eq(lone_value(condition), constant(truth ? 1 : 0));
  });
}

std::optional<Set> Affine::take_apart(const Op* condition, bool truth) {
  const ir::Ops& operands = condition->operands;
  if (condition->is(Kind::Not)) return where(operands[0], !truth);
  if (condition->is(Kind::And) || condition->is(Kind::Or)) {
    const Set a = where(operands[0], truth);
    const Set b = where(operands[1], truth);
    return condition->is(Kind::And) == truth ? a & b : a | b;
  }
  if (condition->is(Kind::Select)) {
    return coalesced((where(operands[0]) & where(operands[1], truth)) |
                     (where(operands[0], false) & where(operands[2], truth)));
  }
  if (!condition->has(ir::kGivesBool) || !is_affine_type(operands[0]->type)) return std::nullopt;
  const Value a = value(operands[0]);
  const Value b = value(operands[1]);
  switch (condition->kind) {
    case Kind::Eq: return truth ? eq(a, b) : ne(a, b);
    case Kind::Ne: return truth ? ne(a, b) : eq(a, b);
    case Kind::Lt: return truth ? lt(a, b) : le(b, a);
    case Kind::Le: return truth ? le(a, b) : lt(b, a);
    default: return std::nullopt;
  }
}

Set Affine::extend(const Set& known, const Set& more) {
  ir::Ops settled = atoms_of(known);
  ir::Ops pending = atoms_of(more);
  Set result = known & more;
  while (!pending.empty()) {
    Op* atom = pending.back();
    pending.pop_back();
    if (std::ranges::find(settled, atom) != settled.end()) continue;
    settled.push_back(atom);
    const Set told = facts(atom);
    std::ranges::copy(atoms_of(told), std::back_inserter(pending));
    result = result & told;
  }
  return result;
}

Set Affine::facts(const Op* atom) {
  return cached(facts_, questions_, atom, [&] {
    Set known = definition(atom);
    const Range bounds = range(atom);
    if (bounds.low > -kLargestUsefulBound) known = known & le(constant(bounds.low), this->atom(atom));
    if (bounds.high < kLargestUsefulBound) known = known & le(this->atom(atom), constant(bounds.high));
    return known;
  });
}

Set Affine::definition(const Op* atom) {
  const ir::Ops& operands = atom->operands;
  if (const Op* extent = extent_of(atom)) return lt(this->atom(atom), value(extent));
  if (atom->is(Kind::None)) return tile_facts(atom);
  // An argument is only ever used through the Assume that gives its range, so a second atom would add nothing.
  if (atom->is(Kind::Assume) && !operands[0]->is(Kind::Size) && !operands[0]->is(Kind::Scalar))
    return eq(this->atom(atom), value(operands[0]));
  if (atom->is(Kind::Load) && array_of(atom)->type.form == ir::Form::Tensor) return element_facts(atom);
  if (is_extreme_of_many(atom)) return extreme_facts(atom);
  if (atom->is(Kind::Mod)) return remainder_facts(atom);
  if (atom->is(Kind::And) && is_integer(atom->dtype())) return mask_facts(atom);
  if (atom->is(Kind::Mul) && atom->dtype() == DType::Index && !atom->invariant()) {
    return product_facts(this->atom(atom), value(operands[0]), value(operands[1]));
  }
  return everything();
}

Set Affine::tile_facts(const Op* index) {
  const Op* loop = index->parent->owner;
  const ir::Ops& args = index->parent->args;
  const Value begin = atom(args[0]);
  const Value size = atom(args[1]);
  const Value extent = value(loop->operands[0]);
  if (index == args[1] || loop->attrs.count <= 0) return le(begin + size, extent);
  const Value count = constant(loop->attrs.count);
  return eq(floor_div(begin, count) * count, begin) & (eq(size, count) | eq(begin + size, extent));
}

// What holds of every element, as of table[keys % n].
Set Affine::element_facts(const Op* load) {
  const ir::Block& region = array_of(load)->body();
  if (!is_affine_type(load->type)) return everything();
  isl_set* known = extend(mentioning(atom(load)), eq(atom(load), value(region.yields[0]))).copy();
  for (const Op* each : atoms_of(Set(isl_set_copy(known)))) {
    if (inside(each, region)) known = isl_set_project_out_param_id(known, id_of(each).copy());
  }
  return coalesced(Set(known));
}

Set Affine::extreme_facts(const Op* extreme) {
  Set known = everything();
  for (const Op* each : contenders(extreme, extreme->kind)) {
    known = known & (extreme->is(Kind::Min) ? le(atom(extreme), value(each)) : le(value(each), atom(extreme)));
  }
  return known;
}

Set Affine::mask_facts(const Op* masked) {
  const Op* mask = masked->operands[masked->operands[0]->invariant() ? 0 : 1];
  if (!mask->invariant()) return everything();
  return lt(value(mask), constant(0)) | (le(constant(0), atom(masked)) & le(atom(masked), value(mask)));
}

// Exact within one period on either side, which is all that a periodic boundary needs.
Set Affine::remainder_facts(const Op* remainder) {
  const Value result = atom(remainder);
  const Value x = value(remainder->operands[0]);
  const Value n = value(remainder->operands[1]);
  const Set far = lt(x, -n) | le(n + n, x);
  const Set near = eq(result, x) | eq(result, x - n) | eq(result, x + n);
  return le(n, constant(0)) | (le(constant(0), result) & lt(result, n) & (near | far));
}

Set Affine::product_facts(const Value& product, const Value& factor, const Value& other) const {
  const Value zero = constant(0);
  Set cases = eq(product, zero) & (eq(factor, zero) | eq(other, zero));
  for (const bool negative_factor : {false, true}) {
    for (const bool negative_other : {false, true}) {
      const Value a = negative_factor ? -factor : factor;
      const Value b = negative_other ? -other : other;
      const Value magnitude = negative_factor == negative_other ? product : -product;
      cases = cases | (lt(zero, a) & lt(zero, b) & le(a + b - constant(1), magnitude));
    }
  }
  return cases;
}

}  // namespace tilery::analysis
