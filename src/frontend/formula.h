// C++ operators on values, for the functions that NumPy itself defines by a formula.
#pragma once

#include "frontend/ufuncs.h"

namespace tilery::frontend {

inline Value python_real(Emitter& e, double number) {
  return python_number(e.b.real(ir::value_type(DType::F64), number));
}
inline Value python_whole(Emitter& e, int64_t number) { return python_number(e.b.index(number)); }

// A value that knows its emitter. C++'s numbers beside it stand for Python's.
class Formula : public Value {
 public:
  Formula(Emitter& emitter, Value value) : Value(std::move(value)), e_(&emitter) {}
  Formula(Emitter& emitter, Op* index) : Formula(emitter, python_number(index)) {}

  template <class... Others>
  Formula apply(std::string_view function, const Others&... others) const {
    return {*e_, ufunc(*e_, function, {*this, operand(others)...})};
  }
  // As np.where, with this for the condition.
  template <class A, class B>
  Formula choose(const A& a, const B& b) const {
    return {*e_, where(*e_, *this, operand(a), operand(b))};
  }

  Formula operator+(const auto& other) const { return operate("add", other); }
  Formula operator-(const auto& other) const { return operate("subtract", other); }
  Formula operator*(const auto& other) const { return operate("multiply", other); }
  Formula operator/(const auto& other) const { return operate("divide", other); }
  Formula operator&(const auto& other) const { return operate("bitwise_and", other); }
  Formula operator|(const auto& other) const { return operate("bitwise_or", other); }
  Formula operator<(const auto& other) const { return operate("less", other); }
  Formula operator<=(const auto& other) const { return operate("less_equal", other); }
  Formula equals(const auto& other) const { return operate("equal", other); }
  Formula operator-() const { return {*e_, apply_operator(*e_, "negative", {*this})}; }
  Formula operator!() const { return apply("logical_not"); }

 private:
  static Value operand(const Value& value) { return value; }
  Value operand(double number) const { return python_real(*e_, number); }
  Value operand(int number) const { return python_whole(*e_, number); }
  Formula operate(std::string_view name, const auto& other) const {
    return {*e_, apply_operator(*e_, name, {*this, operand(other)})};
  }

  Emitter* e_;
};

}  // namespace tilery::frontend
