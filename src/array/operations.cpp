#include "array/operations.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/complex.h"
#include "frontend/dtypes.h"
#include "frontend/ufuncs.h"

namespace tilery::array {

using namespace frontend;

namespace {

struct Use {
  Emitter& e;
  std::string_view name;
  const Values& x;
  Over over;
  std::optional<DType> dtype;
};

struct Definition {
  std::string_view name;
  Value (*build)(const Use&);
};

// Where an operand is infinite, the standard has the floor of the quotient and NumPy has Python's result.
Value floor_divide(const Use& u) {
  Value quotient = ufunc(u.e, u.name, u.x);
  if (!is_float(quotient.dtype)) return quotient;
  const auto is_infinite = [&](const Value& x) { return ufunc(u.e, "isinf", {x}); };
  return where(u.e, ufunc(u.e, "logical_or", {is_infinite(u.x[0]), is_infinite(u.x[1])}), ufunc(u.e, "divide", u.x),
               quotient);
}

// For a complex number that is zero or whose real part is not finite, the standard follows exp, unlike NumPy.
Value expm1(const Use& u) {
  Value usual = ufunc(u.e, u.name, u.x);
  if (!is_complex(usual.dtype)) return usual;
  const Value by_exp = ufunc(u.e, "subtract", {ufunc(u.e, "exp", u.x), python_number(u.e.b.index(1))});
  const Value is_finite = ufunc(u.e, "isfinite", {real_of(u.e, u.x[0])});
  return where(u.e, ufunc(u.e, "logical_and", {is_finite, u.x[0]}), usual, by_exp);
}

// Where a complex number's real part is infinite, the standard gives the result's zero the sign of the imaginary part.
Value tanh(const Use& u) {
  Value usual = ufunc(u.e, u.name, u.x);
  if (!is_complex(usual.dtype)) return usual;
  const auto sign_of = [&](const Value& z) { return ufunc(u.e, "signbit", {imaginary_of(u.e, z)}); };
  const Value differs = ufunc(u.e, "not_equal", {sign_of(usual), sign_of(u.x[0])});
  const Value is_infinite = ufunc(u.e, "isinf", {real_of(u.e, u.x[0])});
  return where(u.e, ufunc(u.e, "logical_and", {is_infinite, differs}), conjugate(u.e, usual), usual);
}

Value reduction(const Use& u) { return reduce(u.e, u.name, u.x[0], u.over, u.dtype); }
Value position(const Use& u) { return find_extreme(u.e, u.name.substr(3), u.x[0], u.over); }

const std::vector<Definition>& definitions() {
  static const std::vector<Definition> all = [] {
    std::vector<Definition> made = {
        {"astype", [](const Use& u) { return astype(u.e, u.x[0], u.dtype.value()); }},
        {"where", [](const Use& u) { return where(u.e, u.x[0], u.x[1], u.x[2]); }},
        {"round", [](const Use& u) { return round_to(u.e, u.x[0], 0); }},
        {"conjugate", [](const Use& u) { return conjugate(u.e, u.x[0]); }},
        {"floor_divide", floor_divide},
        {"expm1", expm1},
        {"tanh", tanh},
        {"mean", [](const Use& u) { return mean(u.e, u.x[0], u.over, {}); }},
        {"var", [](const Use& u) { return variance(u.e, u.x[0], u.over, {}, u.x[1]); }},
        {"argmin", position},
        {"argmax", position},
    };
    for (const char* name : {"sum", "prod", "min", "max", "any", "all"}) made.push_back({name, reduction});
    for (const std::string_view name : ufunc_names())
      made.push_back({name, [](const Use& u) { return ufunc(u.e, u.name, u.x); }});
    return made;
  }();
  return all;
}

bool is_common_exponent(const Number& number, DType base) {
  const double value = number.real.real();
  return number.weak && !number.imaginary && value >= (is_float(base) ? -2 : 0) && value <= 4 &&
         2 * value == std::trunc(2 * value);
}

}  // namespace

int code_of(std::string_view name) {
  const auto found = std::ranges::find(definitions(), name, &Definition::name);
  expect(found != definitions().end(), "an array operation is unknown");
  return static_cast<int>(found - definitions().begin());
}

bool takes_own_results(int code) { return definitions()[code].build == reduction; }
bool gives_positions(int reduction) { return definitions()[reduction].build == position; }

bool needs_elements(int reduction) {
  const std::string_view name = definitions()[reduction].name;
  return name.ends_with("min") || name.ends_with("max");
}

void settle_numbers(Operation operation, std::span<Operand> operands) {
  static const int power = code_of("power");
  std::optional<DType> common = operation.dtype;
  for (const Operand& operand : operands) {
    if (!operand.is_number() && !operation.dtype) common = promote(common.value_or(DType::Bool), operand.array.dtype);
  }
  if (!common) return;
  for (Operand& operand : operands) {
    Number& number = operand.number;
    if (!operand.is_number() || !number.weak) continue;
    number.is_literal = operation.code == power && &operand == &operands[1] && is_common_exponent(number, *common);
    if (number.real.dtype != DType::Index || !is_integer(*common)) continue;
    const ir::Constant typed = ir::Constant::of_integer(*common, number.real.bits);
    if (typed.bits != number.real.bits || (typed.bits < 0 && is_unsigned(*common))) continue;
    number.real = typed;
    number.weak = false;
  }
}

Typing typing_of(Operation operation, std::span<const Operand> operands) {
  static std::unordered_map<uint64_t, Typing> known;
  uint64_t key = operation.code << 8 | (operation.dtype ? static_cast<int>(*operation.dtype) + 1 : 0);
  for (const Operand& operand : operands)
    key = key << 8 | (operand.is_number() ? operand.number.type_code() : 64 | static_cast<int>(operand.array.dtype));
  key = key << 2 | operands.size();
  if (const auto found = known.find(key); found != known.end()) return found->second;

  Emitter e("typing", true);
  Values values;
  for (const Operand& operand : operands)
    values.push_back(operand.is_number() ? add_number(e, operand.number)
                                         : empty(e, {e.b.index(2)}, operand.array.dtype));
  const DType dtype = result_type({emit(e, operation, values, {0})});
  return known[key] = {dtype, can_fail(e.b.function().body())};
}

Value add_number(Emitter& e, const Number& number) {
  const auto add = [&](ir::Constant part) {
    if (number.is_literal) return Value{.dtype = part.dtype, .weak = number.weak, .scalar = e.b.constant(part)};
    return add_argument(e, {.name = "number", .dtype = part.dtype, .weak = number.weak, .bits = part.bits});
  };
  const Value real = add(number.real);
  return number.imaginary ? join_parts(e, real, add(ir::Constant::of_real(real.dtype, *number.imaginary))) : real;
}

Value emit(Emitter& e, Operation operation, const Values& operands, const std::vector<int>& axes) {
  const Definition& definition = definitions()[operation.code];
  const Value result = definition.build({e, definition.name, operands, {axes, true}, operation.dtype});
  return is_half(result.dtype) ? astype(e, result, result.dtype) : result;
}

}  // namespace tilery::array
