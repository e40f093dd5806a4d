#include <fmt/format.h>

#include <unordered_map>

#include "ir/text.h"

namespace tilery::ir {
namespace {

std::string quote(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    const bool plain = c != '"' && c != '\\' && static_cast<unsigned char>(c) >= ' ';
    out += plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<int>(c));
  }
  return out + '"';
}

std::string spell(int64_t value) { return fmt::to_string(value); }
std::string spell(Kind kind) { return std::string(info(kind).spelling); }
std::string spell(Mode mode) { return std::string(kModeNames[static_cast<int>(mode)]); }
std::string spell(Space space) { return std::string(kSpaceNames[static_cast<int>(space)]); }
std::string spell(ErrorKind error) { return std::string(kErrorNames[static_cast<int>(error)]); }
std::string spell(const Range& range) { return fmt::format("[{} {} {}]", range.low, range.high, range.multiple); }
std::string spell(const std::string& text) { return quote(text); }

template <class Integer>
std::string spell(const std::vector<Integer>& values) {
  return fmt::format("[{}]", fmt::join(values, " "));
}

std::string spell(Type type) {
  const std::string_view form = type.form == Form::Tensor ? "tensor " : type.form == Form::Buffer ? "buffer " : "";
  return fmt::format("{}{}{}", form, info(type.dtype).spelling, type.lanes > 1 ? fmt::format("x{}", type.lanes) : "");
}

std::string spell(const Argument& argument) {
  std::string line = fmt::format("argument {} {}", quote(argument.name), info(argument.dtype).spelling);
  if (argument.weak) line += " weak";
  if (argument.byte_swapped) line += " swapped";
  if (!argument.is_array) return line + fmt::format(" bits={}", argument.bits);
  return line + fmt::format(" shape={} strides={} address={}", spell(argument.shape), spell(argument.strides),
                            argument.address);
}

std::string attributes_of(const Op& op) {
  if (op.is(Kind::Const) && is_float(op.dtype())) {
    return fmt::format(" [real={}]", Constant{op.dtype(), op.attrs.bits}.real());
  }
  static const Attributes kDefaults;
  std::vector<std::string> shown;
  each_attribute([&](std::string_view name, auto member) {
    if (op.attrs.*member != kDefaults.*member) shown.push_back(fmt::format("{}={}", name, spell(op.attrs.*member)));
  });
  return shown.empty() ? "" : fmt::format(" [{}]", fmt::join(shown, " "));
}

class Printer {
 public:
  explicit Printer(const Function& function) : numbers_(function.op_count(), -1) {}

  std::string sources;
  std::string code;

  void block(const Block& block, int indent) {
    if (!block.args.empty()) line(indent - 1, fmt::format("({})", names(block.args).substr(1)));
    for (Op* op : block.ops) operation(op, indent);
    if (!block.yields.empty()) line(indent, "yield" + names(block.yields));
  }

  void line(int indent, std::string_view text) {
    code.append(2 * static_cast<size_t>(indent), ' ').append(text) += '\n';
  }

 private:
  // Values and sources are numbered as they appear, so the text does not show how the function was built.
  std::string names(const Ops& values) {
    std::string text;
    for (const Op* value : values) {
      if (numbers_[value->id] < 0) numbers_[value->id] = next_number_++;
      text += fmt::format(" %{}", numbers_[value->id]);
    }
    return text;
  }

  size_t number_of(const Source& source) {
    const auto [entry, added] = source_numbers_.emplace(&source, source_numbers_.size());
    if (added) {
      sources += fmt::format("source {} {} {} {} {} {}\n", entry->second, quote(source.file), source.line,
                             source.column, source.end_column, quote(source.text));
    }
    return entry->second;
  }

  void operation(Op* op, int indent) {
    const bool has_value = op->type.form != Form::Void;
    std::string text = has_value ? names({op}).substr(1) + " = " : "";
    text += spell(op->kind) + names(op->operands);
    if (has_value) text += " : " + spell(op->type);
    text += attributes_of(*op);
    if (op->source) text += fmt::format(" @{}", number_of(*op->source));
    line(indent, op->regions.empty() ? text : text + " {");
    for (const Block* region : op->regions) {
      block(*region, indent + 1);
      line(indent, region == op->regions.back() ? "}" : "} {");
    }
  }

  std::vector<int> numbers_;
  int next_number_ = 0;
  std::unordered_map<const Source*, size_t> source_numbers_;
};

}  // namespace

std::string print(const Function& function, bool with_arguments) {
  const Context& context = *function.context;
  std::string head = fmt::format("function {} {}{}\n", quote(context.name),
                                 kStageNames[static_cast<int>(function.stage)], context.reorder ? " reorder" : "");
  if (with_arguments) {
    for (const Argument& argument : context.arguments) head += spell(argument) + '\n';
  }
  Printer printer(function);
  for (const Block* block : {&function.prologue(), &function.body()}) {
    printer.line(0, block->depth == 0 ? "prologue {" : "body {");
    printer.block(*block, 1);
    printer.line(0, "}");
  }
  return head + printer.sources + printer.code;
}

}  // namespace tilery::ir
