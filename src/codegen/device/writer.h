// Statements and expressions in a dialect of C. No name or text of the user's ever comes here.
#pragma once

#include <map>
#include <vector>

#include "codegen/device/dialect.h"
#include "ir/ir.h"
#include "target/target.h"

namespace tilery::codegen {

// A value: one expression for each lane, which is cheap, has no effect, and needs no parentheses as an operand.
using Lanes = std::vector<std::string>;

class Writer {
 public:
  explicit Writer(const Target& target);

  const Dialect& dialect() const { return *dialect_; }
  std::string preamble() const;  // What the functions so far need before them.
  std::string take_function();   // The text since the last call. Names start afresh after it.

  void line(std::string_view text);
  void open(std::string_view head);  // A block.
  void close();

  std::string new_name();
  std::string define(std::string_view type, std::string_view expression);
  std::string define(DType dtype, std::string_view expression) { return define(type(dtype), expression); }
  std::string declare(DType dtype, std::string_view expression);  // A variable that may change.

  std::string type(DType dtype);
  std::string literal(ir::Constant number);
  std::string expand(const Spelling& spelling, const Lanes& operands, DType dtype);
  // Tries key.dtype, key.family, and the key alone.
  std::string spell(const std::string& key, const Lanes& operands = {}, DType dtype = DType::U32);

  std::string bits_of(const std::string& value, DType dtype);
  std::string from_bits(const std::string& bits, DType dtype);  // Of any integer type that is wide enough.
  // Between lanes and the 32-bit words that hold them in memory.
  Lanes pack(std::span<const std::string> lanes, DType dtype);
  Lanes unpack(const Lanes& words, DType dtype);

  const Source* position = nullptr;  // For errors.

 private:
  const Target& target_;
  const Dialect* dialect_;
  std::vector<std::string_view> definitions_;
  std::string text_;
  size_t depth_ = 0;
  int names_ = 0;
  std::map<Lanes, std::string> words_;  // That narrow lanes were unpacked from.
};

std::string join(std::span<const std::string> parts, std::string_view between = ", ");

}  // namespace tilery::codegen
