// Reads what print.cpp writes, line by line. Operations are made directly, since a Builder would fold them.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <unordered_map>

#include "ir/fold.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace tilery::ir {
namespace {

constexpr int kDeepestNest = 200;
constexpr std::string_view kBlanks = " \t\r";
constexpr std::string_view kWordEnds = " \t\r{}()[]=:\"";

[[noreturn]] void refuse(int line, std::string_view why) {
  throw UserError(ErrorKind::CompileError, fmt::format("line {} of the IR: {}", line, why));
}

// A cursor over the words, strings and marks of one line at a time.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) { next_line(); }

  int line() const { return number_; }
  [[noreturn]] void fail(std::string_view why) const { refuse(number_, why); }
  bool at(char mark) const { return line_.starts_with(mark); }
  bool at_line_end() const { return line_.empty(); }

  void next_line() {
    if (!at_line_end()) fail(fmt::format("unexpected '{}'", line_));
    while (at_line_end() && !rest_.empty()) {
      line_ = rest_.substr(0, rest_.find('\n'));
      rest_.remove_prefix(std::min(rest_.size(), line_.size() + 1));
      ++number_;
      skip(0);
    }
  }

  bool accept(char mark) { return at(mark) && (skip(1), true); }
  bool accept(std::string_view expected) { return peek() == expected && (skip(expected.size()), true); }

  template <class Token>
  void demand(Token expected) {
    if (!accept(expected)) fail(fmt::format("expected '{}'", expected));
  }

  std::string_view word() {
    const std::string_view found = peek();
    if (found.empty()) fail("expected a word");
    skip(found.size());
    return found;
  }

  template <class Number, class... Base>
  Number number(std::string_view digits, Base... base) const {
    Number value{};
    const char* last = std::to_address(digits.end());
    const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, value, base...);
    if (error != std::errc() || end != last) fail(fmt::format("'{}' is not a number that fits", digits));
    return value;
  }

  std::string string() {
    const size_t close = at('"') ? line_.find('"', 1) : std::string_view::npos;
    if (close == std::string_view::npos) fail("expected a string in quotes");
    std::string text;
    for (std::string_view raw = line_.substr(1, close - 1); !raw.empty();) {
      const bool escaped = raw.starts_with('\\');
      if (escaped && (raw.size() < 4 || raw[1] != 'x')) fail("an escape must read \\xHH");
      text += escaped ? static_cast<char>(number<uint8_t>(raw.substr(2, 2), 16)) : raw[0];
      raw.remove_prefix(escaped ? 4 : 1);
    }
    skip(close + 1);
    return text;
  }

 private:
  std::string_view peek() const { return line_.substr(0, line_.find_first_of(kWordEnds)); }
  void skip(size_t count) { line_.remove_prefix(std::min(line_.size(), line_.find_first_not_of(kBlanks, count))); }

  std::string_view rest_;
  std::string_view line_;
  int number_ = 0;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text), function_(std::make_shared<Context>()) {}

  Function run() {
    Context& context = *function_.context;
    in_.demand("function");
    read(context.name);
    function_.stage = named<Stage>(in_.word(), kStageNames);
    context.reorder = in_.accept("reorder");
    for (in_.next_line(); in_.accept("argument"); in_.next_line()) context.arguments.push_back(argument());
    for (; in_.accept("source"); in_.next_line()) source();
    for (Block* top : {&function_.prologue(), &function_.body()}) {
      in_.demand(top->depth == 0 ? "prologue" : "body");
      block(*top);
      in_.next_line();
    }
    if (!in_.at_line_end()) in_.fail("text follows the body");
    try {
      verify(function_);
    } catch (const InvalidOp& error) {
      refuse(error.op ? lines_[error.op->id] : in_.line(), error.reason);
    }
    infer_ranges();
    return std::move(function_);
  }

 private:
  template <class Enum, class Table, class Spelling = std::identity>
  Enum named(std::string_view name, const Table& table, Spelling spelling = {}) const {
    const auto found = std::ranges::find(table, name, spelling);
    if (found == std::end(table)) in_.fail(fmt::format("unknown name '{}'", name));
    return static_cast<Enum>(found - std::begin(table));
  }

  void read(std::integral auto& value) { value = in_.number<std::remove_reference_t<decltype(value)>>(in_.word()); }
  void read(std::string& text) { text = in_.string(); }
  void read(Kind& kind) { kind = named<Kind>(in_.word(), op_table(), &OpInfo::spelling); }
  void read(Mode& mode) { mode = named<Mode>(in_.word(), kModeNames); }
  void read(Space& space) { space = named<Space>(in_.word(), kSpaceNames); }
  void read(ErrorKind& error) { error = named<ErrorKind>(in_.word(), kErrorNames); }

  template <class Integer>
  void read(std::vector<Integer>& values) {
    for (in_.demand('['); !in_.accept(']');) read(values.emplace_back());
  }

  void read(Range& range) {
    std::vector<int64_t> parts;
    read(parts);
    if (parts.size() != 3 || parts[2] < 1) in_.fail("a range reads [low high multiple]");
    range = {parts[0], parts[1], parts[2]};
  }

  template <class Value>
  bool field(std::string_view name, Value& value) {
    if (!in_.accept(name)) return false;
    in_.demand('=');
    read(value);
    return true;
  }

  Argument argument() {
    Argument argument{.name = in_.string()};
    argument.dtype = named<DType>(in_.word(), kDTypes, &DTypeInfo::spelling);
    argument.weak = in_.accept("weak");
    argument.byte_swapped = in_.accept("swapped");
    field("bits", argument.bits);
    argument.is_array = field("shape", argument.shape);
    field("strides", argument.strides);
    field("address", argument.address);
    if (argument.shape.size() != argument.strides.size()) in_.fail("an array needs a stride for each extent");
    return argument;
  }

  void source() {
    std::deque<Source>& sources = function_.context->sources;
    if (in_.number<size_t>(in_.word()) != sources.size()) in_.fail("sources are numbered in order, from 0");
    Source& source = sources.emplace_back();
    read(source.file), read(source.line), read(source.column), read(source.end_column), read(source.text);
    if (source.column < 0 || source.column > std::ssize(source.text)) in_.fail("the column is outside the line");
  }

  Type type() {
    const Form form = in_.accept("tensor") ? Form::Tensor : in_.accept("buffer") ? Form::Buffer : Form::Value;
    const std::string_view word = in_.word();
    const size_t cross = word.ends_with('x') ? std::string_view::npos : word.rfind('x');
    const int lanes = cross == std::string_view::npos ? 1 : in_.number<int>(word.substr(cross + 1));
    return {form, named<DType>(word.substr(0, cross), kDTypes, &DTypeInfo::spelling), lanes};
  }

  void attribute(Op& op) {
    if (in_.accept("real")) {
      in_.demand('=');
      op.attrs.bits = std::bit_cast<int64_t>(in_.number<double>(in_.word()));
      return;
    }
    bool found = false;
    each_attribute([&](std::string_view name, auto member) { found = found || field(name, op.attrs.*member); });
    if (!found) in_.fail("expected an attribute or ']'");
  }

  // hint() trusts these attributes. A text without arguments has nothing to check them against.
  void check_argument_use(const Op& op) const {
    const std::vector<Argument>& arguments = function_.context->arguments;
    for (const int param : {op.attrs.param, op.attrs.other}) {
      if (param < 0 || (!arguments.empty() && param >= std::ssize(arguments))) in_.fail("there is no such argument");
    }
    if (arguments.empty() || (!op.is(Kind::Size) && !op.is(Kind::Stride))) return;
    if (op.attrs.axis < 0 || op.attrs.axis >= std::ssize(arguments[op.attrs.param].shape)) {
      in_.fail("the argument has no such axis");
    }
  }

  Op* create(Block& parent) {
    Op* op = function_.new_op(Kind::None, {});
    op->parent = &parent;
    lines_.push_back(in_.line());
    return op;
  }

  void define(Op* value) {
    const std::string_view name = in_.word();
    if (!values_.emplace(name, value).second) in_.fail(fmt::format("{} is defined twice", name));
  }

  Ops uses() {
    Ops values;
    while (in_.at('%')) {
      const std::string_view name = in_.word();
      const auto found = values_.find(name);
      if (found == values_.end()) in_.fail(fmt::format("{} is not defined", name));
      values.push_back(found->second);
    }
    return values;
  }

  void block(Block& block) {
    if (block.depth > kDeepestNest) in_.fail(fmt::format("regions nest more than {} deep", kDeepestNest));
    in_.demand('{');
    in_.next_line();
    if (block.owner && in_.accept('(')) {
      while (in_.at('%')) {
        define(block.args.emplace_back(create(block)));
        block.args.back()->type = value_type(DType::Index);
      }
      in_.demand(')');
      in_.next_line();
    }
    for (; !in_.accept('}'); in_.next_line()) {
      if (in_.at_line_end() || !block.yields.empty()) in_.fail("expected '}'");
      if (block.owner && in_.accept("yield")) {
        block.yields = uses();
      } else {
        block.ops.push_back(operation(block));
      }
    }
  }

  Op* operation(Block& parent) {
    Op* op = create(parent);
    const bool has_value = in_.at('%');
    if (has_value) {
      define(op);
      in_.demand('=');
    }
    read(op->kind);
    op->operands = uses();
    if (has_value) {
      in_.demand(':');
      op->type = type();
    }
    if (in_.accept('[')) {
      while (!in_.accept(']')) attribute(*op);
    }
    check_argument_use(*op);
    if (in_.at('@')) {
      const auto number = in_.number<size_t>(in_.word().substr(1));
      if (number >= function_.context->sources.size()) in_.fail("there is no such source");
      op->source = &function_.context->sources[number];
    }
    while (in_.at('{')) block(*op->regions.emplace_back(function_.new_block(op, &parent)));
    return op;
  }

  void infer_ranges() const {
    for (const Block* top : {&function_.prologue(), &function_.body()}) {
      walk(*top, [](Op* op) {
        if (op->type.form == Form::Value && op->dtype() == DType::Index) op->range = range_of(*op);
        if (op->regions.empty()) return;
        const std::vector<Range> ranges = argument_ranges(*op);
        for (size_t i = 0; i < ranges.size(); ++i) op->body().args[i]->range = ranges[i];
      });
    }
  }

  Scanner in_;
  Function function_;
  std::unordered_map<std::string_view, Op*> values_;
  std::vector<int> lines_;  // By id.
};

}  // namespace

Function parse(std::string_view text) { return Parser(text).run(); }

}  // namespace tilery::ir
