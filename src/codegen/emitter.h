// The walk over lane-stage IR that every back end shares, and the few things that it asks a back end to spell.
#pragma once

#include <algorithm>
#include <numeric>

#include "ir/ir.h"

namespace tilery::codegen {

// A Load, Store, LoadLanes or StoreLanes of memory.
struct Access {
  const ir::Op* array;
  const ir::Op* offset;  // Of the first lane, or of each.
  const ir::Op* mask;    // Null if every lane takes part.
  ir::Type type;
  int flags;

  bool gathers() const { return offset->type.lanes > 1; }
  // The power of two that the address is known to be a multiple of, up to `limit`; 1 without kAligned.
  int alignment(int limit) const {
    return (flags & ir::kAligned) != 0 && !gathers() ? std::gcd(type.lanes * bytes_of(type.dtype), limit) : 1;
  }
};

// A lanewise operation, with no index among its types.
struct Lanewise {
  const ir::Op& op;
  DType operand;  // Of all operands but a Select's condition.
  DType result;
  bool wraps;  // False if the ranges show that integer arithmetic cannot overflow.
};

inline DType widest(DType dtype) { return dtype == DType::Index ? DType::I64 : dtype; }

template <class Value>
class Emitter {
 public:
  // Indices of at least `narrow_lanes` lanes are held in 32 bits where their range allows.
  Emitter(const ir::Function& function, int narrow_lanes) : values_(function.op_count()), narrow_lanes_(narrow_lanes) {}
  virtual ~Emitter() = default;
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

 protected:
  // Types here are never DType::Index.
  virtual Value constant(ir::Constant number) = 0;
  virtual Value broadcast(const Value& scalar, int lanes) = 0;
  virtual Value iota(DType dtype, int lanes) = 0;
  virtual Value resize(const Value& integers, DType to) = 0;  // Between I32 and I64.
  virtual Value shuffle(const std::vector<Value>& vectors, const std::vector<int>& lanes) = 0;
  virtual Value lanewise(const Lanewise& operation, const std::vector<Value>& operands) = 0;
  virtual Value variable(ir::Type type) = 0;  // It starts at zero.
  virtual Value read_variable(const Value& variable, ir::Type type) = 0;
  virtual void write_variable(const Value& variable, const Value& value) = 0;
  virtual Value load(const Access& access) = 0;
  virtual void store(const Access& access, const Value& value) = 0;
  // Control flow, memory management and whatever else only one kind of target has.
  virtual Value other(const ir::Op& op) = 0;

  void emit(const ir::Block& block) {
    for (const ir::Op* op : block.ops) {
      if (!op->is(ir::Kind::Const)) bind(op, spell(*op));
    }
  }

  void bind(const ir::Op* op, Value value) { values_[op->id] = std::move(value); }

  // The type that a value is held in.
  DType held(const ir::Op* op) const {
    constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
    const bool narrow = op->type.form == ir::Form::Value && op->dtype() == DType::Index &&
                        op->type.lanes >= narrow_lanes_ && op->range.low > -kLimit && op->range.high < kLimit;
    return narrow ? DType::I32 : widest(op->dtype());
  }

  Value value(const ir::Op* op) { return value(op, held(op)); }
  Value wide_value(const ir::Op* op) { return value(op, widest(op->dtype())); }
  // Only an index can be asked for in another type than it is held in.
  Value value(const ir::Op* op, DType as) {
    if (op->is(ir::Kind::Const)) return broadcast(constant({as, op->attrs.bits}), op->type.lanes);
    return convert(values_[op->id], held(op), as);
  }
  Value convert(const Value& value, DType from, DType to) { return from == to ? value : resize(value, to); }
  // The value of `op`, from one of its widest type.
  Value narrowed(const ir::Op& op, const Value& wide) { return convert(wide, widest(op.dtype()), held(&op)); }
  Value zeros(ir::Type type) { return broadcast(constant({widest(type.dtype), 0}), type.lanes); }

 private:
  Value spell(const ir::Op& op) {
    using enum ir::Kind;
    if (op.has(ir::kLanewise)) return spell_lanewise(op);
    switch (op.kind) {
      case Assume: return value(op.operands[0], held(&op));
      case Splat: return broadcast(convert(value(op.operands[0]), held(op.operands[0]), held(&op)), op.type.lanes);
      case Iota: return iota(held(&op), op.type.lanes);
      case Shuffle: {
        std::vector<Value> vectors;
        for (const ir::Op* operand : op.operands) vectors.push_back(value(operand, held(&op)));
        return shuffle(vectors, op.attrs.lanes);
      }
      case Var: return variable(ir::value_type(widest(op.dtype()), op.type.lanes));
      case Load:
      case LoadLanes:
        if (op.operands[0]->is(Var)) {
          return narrowed(op, read_variable(value(op.operands[0]), ir::value_type(widest(op.dtype()), op.type.lanes)));
        }
        return narrowed(op, load(access_of(op, op.type, 1)));
      case Store:
      case StoreLanes:
        if (op.operands[0]->is(Var)) {
          write_variable(value(op.operands[0]), wide_value(op.operands[1]));
        } else {
          store(access_of(op, op.operands[1]->type, 2), wide_value(op.operands[1]));
        }
        return {};
      default: return other(op);
    }
  }

  static Access access_of(const ir::Op& op, ir::Type type, size_t offset) {
    const ir::Op* mask = op.operands.size() > offset + 1 ? op.operands[offset + 1] : nullptr;
    return {op.operands[0], op.operands.at(offset), mask, ir::value_type(widest(type.dtype), type.lanes),
            op.attrs.flags};
  }

  Value spell_lanewise(const ir::Op& op) {
    using enum ir::Kind;
    const ir::Op* last = op.operands.back();
    DType operand = widest(last->dtype());
    bool wraps = true;
    if (last->dtype() == DType::Index && !op.is(Bitcast)) {
      const auto fits = [&](const ir::Op* index) { return held(index) != DType::I64; };
      const bool shifts_far = (op.is(Shl) || op.is(Shr)) && last->range.high >= 32;
      wraps = shifts_far || !std::ranges::all_of(op.operands, fits) || !(fits(&op) || op.is(Cast));
      // The low bits of these depend only on the low bits of their operands.
      const bool modular = op.is(Add) || op.is(Sub) || op.is(Mul) || op.is(And) || op.is(Select);
      if (!wraps || (modular && fits(&op))) operand = DType::I32;
    }
    std::vector<Value> operands;
    for (const ir::Op* each : op.operands) {
      operands.push_back(value(each, each->dtype() == DType::Index ? operand : each->dtype()));
    }
    const DType result = op.has(ir::kSameType) || op.is(Select) ? operand : widest(op.dtype());
    // Unsigned division is cheaper, above all by a constant.
    if ((op.is(Div) || op.is(Rem)) && op.operands[0]->range.low >= 0 && last->range.low >= 0) {
      operand = unsigned_of_size(bytes_of(operand));
    }
    return convert(lanewise({op, operand, result, wraps}, operands), result, held(&op));
  }

  std::vector<Value> values_;
  int narrow_lanes_;
};

}  // namespace tilery::codegen
