// Runs the control flow and index arithmetic of a function by brute force, and records the elements that it touches.
#pragma once

#include <algorithm>

#include "ir/fold.h"

namespace tilery::test {

struct Touch {
  const ir::Op* access;
  std::vector<int64_t> iteration;  // The indices of the regions around it.
  std::vector<int64_t> element;
};

class Trace {
 public:
  Trace(const ir::Function& function, std::vector<ir::Argument> arguments, int64_t tile_size = 2)
      : arguments_(std::move(arguments)), tile_size_(tile_size), values_(function.op_count()) {
    served = run(function.prologue());
    failed = served && !run(function.body());
  }

  bool served;  // Whether the guards hold.
  bool failed;  // Whether a check ended the run.
  std::vector<Touch> touches;

 private:
  int64_t operand(const ir::Op* op, size_t at) const { return values_[op->operands[at]->id]; }

  bool run(const ir::Block& block, const std::vector<int64_t>& args = {}) {
    for (size_t at = 0; at < args.size(); ++at) iteration_.push_back(values_[block.args[at]->id] = args[at]);
    const bool finished = std::ranges::all_of(block.ops, [&](const ir::Op* op) { return step(op); });
    iteration_.resize(iteration_.size() - args.size());
    return finished;
  }

  bool step(const ir::Op* op) {
    using ir::Kind;
    int64_t& value = values_[op->id];
    if (is_access(op)) {
      touches.push_back({op, iteration_, {}});
      for (const ir::Op* subscript : subscripts_of(op)) touches.back().element.push_back(values_[subscript->id]);
    } else if (op->has(ir::kLanewise)) {
      std::vector<ir::Constant> operands;
      for (const ir::Op* given : op->operands) operands.push_back({given->dtype(), values_[given->id]});
      value = ir::fold(op->kind, op->dtype(), operands).value_or(ir::Constant{}).bits;
    }
    switch (op->kind) {
      case Kind::Const: value = op->attrs.bits; return true;
      case Kind::Scalar: value = arguments_[op->attrs.param].bits; return true;
      case Kind::Size: value = arguments_[op->attrs.param].shape[op->attrs.axis]; return true;
      case Kind::Guard:
      case Kind::Check: return operand(op, 0) != 0;
      case Kind::Subscript:
        value = operand(op, 0) + (operand(op, 0) < 0 && op->flag(ir::kWraps) ? operand(op, 1) : 0);
        return value >= 0 && value < operand(op, 1);
      case Kind::If: return run(*op->regions[operand(op, 0) != 0 ? 0 : 1]);
      case Kind::For:
      case Kind::Each:
      case Kind::Tile: return loop(op);
      default: return true;
    }
  }

  bool loop(const ir::Op* op) {
    const bool tiled = op->is(ir::Kind::Tile);
    const int64_t stride = !tiled ? 1 : op->attrs.count > 0 ? op->attrs.count : tile_size_;
    for (int64_t i = 0; i < operand(op, 0); i += stride) {
      if (!run(op->body(), tiled ? std::vector{i, std::min(stride, operand(op, 0) - i)} : std::vector{i})) return false;
    }
    return true;
  }

  std::vector<ir::Argument> arguments_;
  int64_t tile_size_;
  std::vector<int64_t> values_;
  std::vector<int64_t> iteration_;
};

}  // namespace tilery::test
