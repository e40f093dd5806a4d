#include "ir/remarks.h"

#include <algorithm>

namespace tilery::ir {
namespace {

constexpr std::string_view kUnspeakable = "...";

class Speller {
 public:
  explicit Speller(const Context& context) : context_(context) {}

  // In brackets if it binds less tightly than `around`.
  std::string spell(const Op* op, int around = 0) {
    if (++steps_ > kMostSteps) return std::string(kUnspeakable);
    switch (op->kind) {
      case Kind::Const:
        return is_float(op->dtype()) ? fmt::format("{}", Constant{op->dtype(), op->attrs.bits}.real())
                                     : std::to_string(op->attrs.bits);
      case Kind::Scalar: return argument(op);
      case Kind::Size: return fmt::format("{}.shape[{}]", argument(op), op->attrs.axis);
      case Kind::Assume:
      case Kind::Cast: return spell(op->operands[0], around);
      case Kind::Min:
      case Kind::Max:
        return fmt::format("{}({}, {})", info(op->kind).spelling, spell(op->operands[0]), spell(op->operands[1]));
      case Kind::Abs:
      case Kind::Floor:
      case Kind::Ceil: return fmt::format("{}({})", info(op->kind).spelling, spell(op->operands[0]));
      case Kind::Not: return negation(op->operands[0], around);
      default: return infix(op, around);
    }
  }

 private:
  struct Operator {
    Kind kind;
    std::string_view sign;
    int binding;
  };

  static constexpr int kMostSteps = 40;
  static constexpr int kNot = 3;
  static constexpr Operator kOperators[] = {
      {Kind::Or, "or", 1}, {Kind::And, "and", 2}, {Kind::Eq, "==", 4},       {Kind::Ne, "!=", 4},
      {Kind::Lt, "<", 4},  {Kind::Le, "<=", 4},   {Kind::Add, "+", 5},       {Kind::Sub, "-", 5},
      {Kind::Mul, "*", 6}, {Kind::Div, "/", 6},   {Kind::FloorDiv, "//", 6}, {Kind::Mod, "%", 6},
  };

  static std::string bracketed(const std::string& text, int binding, int around) {
    return binding < around ? "(" + text + ")" : text;
  }

  std::string argument(const Op* op) const { return context_.arguments.at(op->attrs.param).name; }

  std::string negation(const Op* op, int around) {
    if ((!op->is(Kind::Lt) && !op->is(Kind::Le)) || is_float(op->operands[0]->dtype())) {
      return bracketed("not " + spell(op, kNot), kNot, around);
    }
    const std::string_view sign = op->is(Kind::Lt) ? "<=" : "<";
    return bracketed(fmt::format("{} {} {}", spell(op->operands[1]), sign, spell(op->operands[0])), kNot, around);
  }

  std::string infix(const Op* op, int around) {
    const auto* found = std::ranges::find(kOperators, op->kind, &Operator::kind);
    if (found == std::end(kOperators) || (found->binding < kNot && op->dtype() != DType::Bool)) {
      return std::string(kUnspeakable);
    }
    const std::string left = spell(op->operands[0], found->binding);
    const std::string right = spell(op->operands[1], found->binding + 1);
    const bool subtracts = op->is(Kind::Add) && op->operands[1]->is(Kind::Const) && right.starts_with('-');
    return bracketed(subtracts ? left + " - " + right.substr(1) : fmt::format("{} {} {}", left, found->sign, right),
                     found->binding, around);
  }

  const Context& context_;
  int steps_ = 0;
};

std::string unnamed_loop(const Context& context, const Op* loop) {
  constexpr size_t kLongestExtent = 40;
  if (loop->attrs.mode == Mode::Lanes && is_constant(loop->operands[0], loop->attrs.count)) return "loop";
  const std::string extent = expression_of(context, loop->operands[0]);
  return extent.size() > kLongestExtent || extent.find(kUnspeakable) != std::string::npos ? "loop"
                                                                                          : "loop over " + extent;
}

}  // namespace

std::string expression_of(const Context& context, const Op* op) { return Speller(context).spell(op); }

std::string quoted(const Source& source) {
  std::string text;
  int column = -1;
  for (const char byte : source.text) {
    if ((static_cast<unsigned char>(byte) & 0xC0U) != 0x80U) ++column;  // Not the rest of a UTF-8 character.
    if (column >= source.column && column < source.end_column) text += byte;
  }
  return text.erase(text.find_last_not_of(" \t\r\n") + 1);
}

std::string subject_of(const Context& context, const Op* op) {
  const std::string& name = op->attrs.text;
  if (op->is(Kind::For) || op->is(Kind::Tile)) return name.empty() ? unnamed_loop(context, op) : "loop " + name;
  if (op->is(Kind::While)) return name.empty() ? "while loop" : "loop " + name;
  if (op->has(kDeclares) && !name.empty()) return name;
  return op->source ? quoted(*op->source) : std::string(info(op->kind).spelling);
}

}  // namespace tilery::ir
