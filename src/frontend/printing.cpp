#include "frontend/printing.h"

#include <fmt/core.h>

#include "frontend/arrays.h"
#include "tilery/abi.h"

namespace tilery::frontend {
namespace {

constexpr int64_t kLogWords = int64_t{1} << 20;

using Put = std::function<void(Op* position, Op* word)>;

Op* word_of(ir::Builder& b, Op* number) {
  return is_float(number->dtype()) ? b.bitcast(b.cast(number, DType::F64), DType::I64) : b.cast(number, DType::I64);
}

Op* record_length(ir::Builder& b, const Values& values) {
  Op* length = b.index(1);
  for (const Value& value : values) length = b.add(b.add(length, value.rank()), b.product(value.shape()));
  return length;
}

// All but the length, which is word zero.
void write_values(Emitter& e, const Values& values, ir::Mode mode, const Put& put) {
  ir::Builder& b = e.b;
  Op* position = b.index(1);
  for (const Value& value : values) {
    const Ops shape = value.shape();
    for (Op* extent : shape) {
      put(position, word_of(b, extent));
      position = b.add(position, 1);
    }
    const auto element = [&](const Ops& index) {
      put(b.add(position, flat_position(b, index, shape)), word_of(b, e.load(value, index)));
    };
    mode == ir::Mode::Array ? e.each(shape, mode, element) : b.loops(shape, mode, element);
    position = b.add(position, b.product(shape));
  }
}

}  // namespace

void report(Emitter& e, const Values& values) {
  ir::Builder& b = e.b;
  Op* length = record_length(b, values);
  Op* words = b.alloc(DType::I64, {length});
  b.store(words, word_of(b, length), {b.index(0)});
  write_values(e, values, ir::Mode::Array, [&](Op* position, Op* word) { b.store(words, word, {position}); });
  b.make(Kind::Report, {}, {words, length});
}

Log open_log(Emitter& e) {
  ir::Builder& b = e.b;
  const ir::Builder::Outside outside(b, e.parallel_loop()->parent->depth);
  const Log log{b.alloc(DType::I64, {b.index(kLogWords)}), b.alloc(DType::I64, {b.index(1)})};
  b.store(log.used, word_of(b, b.index(0)), {b.index(0)});
  return log;
}

void write_to_log(Emitter& e, const Log& log, const Values& values) {
  ir::Builder& b = e.b;
  const ir::Type word_type = ir::value_type(DType::I64);
  Op* length = record_length(b, values);
  Op* start =
      b.cast(b.make(Kind::Atomic, word_type, {log.used, word_of(b, length), b.index(0)}, {.combiner = Kind::Add}),
             DType::Index);
  // No two iterations have one position, but no analysis can tell: an exchange is a store that needs no proof.
  const auto put = [&](Op* position, Op* word) {
    b.make(Kind::Atomic, word_type, {log.words, word, b.add(start, position)});
  };
  b.when(b.lt(start, b.index(kLogWords)), [&] { put(b.index(0), word_of(b, length)); });
  b.when(b.le(b.add(start, length), b.index(kLogWords)), [&] { write_values(e, values, ir::Mode::Serial, put); });
}

void report_log(Emitter& e, const Log& log) {
  ir::Builder& b = e.b;
  Op* used = b.cast(b.load(log.used, {b.index(0)}), DType::Index);
  b.when(b.lt(b.index(0), used), [&] { b.make(Kind::Report, {}, {log.words, b.min(used, b.index(kLogWords))}); });
}

void show(Emitter& e, Message& message, const Value& number, std::string_view spec) {
  if (message.details.size() == TY_MAX_DETAILS) {
    message << "?";
    return;
  }
  const DType dtype = number.dtype;
  const char type = is_float(dtype)        ? (dtype == DType::F64 ? 'd' : 'f')
                    : dtype == DType::Bool ? 'b'
                    : dtype == DType::U64  ? 'u'
                                           : 'i';
  message.text += fmt::format("{{:{}{}}}", type, spec);
  message.details.push_back(e.b.cast(word_of(e.b, number.scalar), DType::Index));
}

}  // namespace tilery::frontend
