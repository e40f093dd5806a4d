#include "ir/verify.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilery::ir {
namespace {

constexpr Type kIndex = value_type(DType::Index);
constexpr Type kBool = value_type(DType::Bool);

bool is_value(const Op* op) { return op->type.form == Form::Value; }
bool is_array(const Op* op) { return op->type.form == Form::Tensor || op->type.form == Form::Buffer; }

bool all_indices(std::span<Op* const> ops) {
  return std::ranges::all_of(ops, [](const Op* op) { return op->type == kIndex; });
}

// The stage at which a kind of operation must be gone.
std::optional<Stage> end_of(Kind kind) {
  switch (kind) {
    case Kind::Tensor:
    case Kind::Reduce:
    case Kind::Each:
    case Kind::Tile: return Stage::Loop;
    case Kind::Contract:
    case Kind::Update:
    case Kind::Subscript:
    case Kind::FloorDiv:
    case Kind::Mod: return Stage::Lane;
    default: return std::nullopt;
  }
}

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), states_(function.op_count(), State::Unseen) {}

  void run() {
    open(function_.prologue());
    open(function_.body());
  }

 private:
  enum class State : uint8_t { Unseen, Visible, Hidden };

  void require(bool holds, const char* what) const {
    if (!holds) throw InvalidOp(op_, what);
  }

  bool known(const Op* op) const { return op && op->id >= 0 && op->id < function_.op_count(); }

  void define(const Op* op, const Block& block) {
    require(known(op) && states_[op->id] == State::Unseen, "is defined twice, or belongs to another function");
    require(op->parent == &block, "is not in the block that it calls its parent");
    states_[op->id] = State::Visible;
  }

  void use(const Ops& ops) const {
    for (const Op* op : ops) {
      require(known(op) && states_[op->id] == State::Visible, "uses a value that does not dominate it");
      require(op->type.form != Form::Void, "uses an operation that has no value");
    }
  }

  // Checks a block and leaves its values visible.
  void open(const Block& block) {
    for (const Op* arg : block.args) define(arg, block);
    for (const Op* op : block.ops) {
      op_ = op;
      use(op->operands);
      check_form(*op, block);
      for (const Block* region : op->regions) {
        require(region->owner == op && region->outer == &block && region->depth == block.depth + 1,
                "has a region that is linked elsewhere");
        open(*region);
        for (const Op* arg : region->args) states_[arg->id] = State::Hidden;
        for (const Op* inner : region->ops) states_[inner->id] = State::Hidden;
      }
      check_types(*op);
      define(op, block);
    }
    op_ = block.owner;
    use(block.yields);
  }

  void check_form(const Op& op, const Block& block) const {
    require(!op.is(Kind::None), "has no kind");
    const OpInfo& row = info(op.kind);
    require(row.operands == kAny || std::ssize(op.operands) == row.operands, "has the wrong number of operands");
    require(std::ssize(op.regions) == row.regions, "has the wrong number of regions");
    require(op.type.lanes >= 1, "has no lanes");
    const std::optional<Stage> end = end_of(op.kind);
    require(!end || function_.stage < *end, "does not belong to this stage");
    if (block.depth == 0) {
      require(op.has(kPure) || op.is(Kind::Guard) || op.is(Kind::Param), "cannot be in the prologue");
    } else {
      require(!op.is(Kind::Guard) && !op.is(Kind::Const), "must be in the prologue");
    }
    if (op.has(kPure)) require(is_value(&op) && std::ranges::all_of(op.operands, is_value), "works only on values");
    if (op.has(kDeclares)) require(is_array(&op), "must give an array");
    if (op.has(kReads | kWrites)) require(!op.operands.empty() && is_array(op.operands[0]), "needs an array");
    if (op.has(kWrites)) require(op.operands[0]->type.form == Form::Buffer, "writes an immutable tensor");
  }

  void check_types(const Op& op) const {
    if (op.has(kLanewise)) check_lanewise(op);
    if (op.has(kDeclares)) check_declaration(op);
    if (is_access(&op)) check_access(op);
    if (!op.regions.empty()) check_regions(op);
    const std::span<Op* const> operands = op.operands;
    switch (op.kind) {
      case Kind::Size:
      case Kind::Stride:
      case Kind::Address: return require(op.type == kIndex, "must give an index");
      case Kind::Assume:
        require(operands.size() == 1 || (operands.size() == 2 && operands[1]->type == kIndex), "may add one extent");
        [[fallthrough]];
      case Kind::WarpXor: return require(op.type == operands[0]->type, "must keep its operand's type");
      case Kind::Guard: return require(operands[0]->type == kBool, "needs a bool");
      case Kind::Free: return require(operands[0]->type.form == Form::Buffer, "needs a buffer");
      case Kind::Check:
        require(!operands.empty() && is_value(operands[0]) && operands[0]->dtype() == DType::Bool, "needs a bool");
        require(op.attrs.combiner == Kind::None || operands.size() == 3, "needs its combiner's operands");
        return check_details(operands.subspan(1));
      case Kind::Subscript:
        require(operands.size() >= 2 && op.type == operands[0]->type, "needs an index and an extent");
        return check_details(operands);
      case Kind::Result:
        require(!operands.empty(), "needs a number or an array");
        return require(all_indices(operands.subspan(1)), "needs indices for its layout");
      case Kind::Splat: return require(operands[0]->type == value_type(op.dtype()), "needs a scalar of its own dtype");
      case Kind::Shuffle: return check_shuffle(op);
      case Kind::Lane:
        return require(op.type == value_type(operands[0]->dtype()), "must give a scalar of its operand's dtype");
      case Kind::Any: return require(op.type == kBool && operands[0]->dtype() == DType::Bool, "works on bools");
      case Kind::Dot:
        return require(op.type == operands[0]->type && operands[1]->type.lanes == operands[2]->type.lanes &&
                           operands[1]->type.lanes * bytes_of(operands[1]->dtype()) == 4 * op.type.lanes,
                       "needs factors as wide as its sums");
      case Kind::LoadLanes: return check_lanes_access(op, op.type, 1);
      case Kind::StoreLanes:
        require(operands.size() >= 2, "needs a value");
        return check_lanes_access(op, operands[1]->type, 2);
      default: return;
    }
  }

  void check_details(std::span<Op* const> details) const {
    for (const Op* detail : details) require(is_value(detail) && detail->dtype() == DType::Index, "needs indices");
  }

  void check_lanewise(const Op& op) const {
    const Ops& operands = op.operands;
    for (const Op* operand : operands) {
      require(operand->type.lanes == op.type.lanes, "mixes numbers of lanes");
      if (op.has(kSameType)) require(operand->type == op.type, "mixes types");
    }
    const DType from = operands[0]->dtype();
    if (op.has(kSameType | kGivesBool)) require(!is_half(from), "computes on 16-bit floats");
    if (op.has(kCallsLibrary)) require(is_float(from), "works only on floats");
    if (op.has(kGivesBool)) require(op.dtype() == DType::Bool && from == operands.back()->dtype(), "mixes types");
    if (op.is(Kind::Select)) {
      require(from == DType::Bool && operands[1]->type == op.type && operands[2]->type == op.type, "mixes types");
    }
    if (op.is(Kind::Cast) && is_half(from)) require(op.dtype() == DType::F32, "must widen to float32");
    if (op.is(Kind::Bitcast)) require(bytes_of(from) == bytes_of(op.dtype()), "changes size");
  }

  void check_declaration(const Op& op) const {
    require(all_indices(op.operands), "needs indices for its layout");
    if (!op.is(Kind::Param) && !op.is(Kind::Alloc)) return;
    if (function_.stage < Stage::Flat) return require(op.operands.size() % 2 == 0, "needs a stride for each extent");
    require(op.operands.size() == (op.is(Kind::Alloc) ? 1 : 0), "is not flat");
  }

  void check_access(const Op& op) const {
    const Op* array = array_of(&op);
    require(array->has(kDeclares), "needs a declared array");
    const Type element = value_type(array->dtype(), array->type.lanes);
    if (op.has(kWrites)) {
      require(op.operands.size() >= 2, "needs a value");
      const Type stored = stored_value(&op)->type;
      const Type widened = value_type(compute_type(element.dtype), element.lanes);
      const bool combines = op.attrs.combiner != Kind::None;
      require(op.is(Kind::Store) ? stored == element : stored == widened || (!combines && stored == element),
              "writes a value of the wrong type");
      if (op.is(Kind::Update)) require(combines, "needs a combiner");
    } else {
      require(op.type == element, "must give its array's element type");
    }
    const size_t rank = array->is(Kind::Var) ? 0 : function_.stage >= Stage::Flat ? 1 : shape_of(array).size();
    require(subscripts_of(&op).size() == rank, "has the wrong number of subscripts");
    require(all_indices(subscripts_of(&op)), "needs indices for subscripts");
  }

  void check_lanes_access(const Op& op, Type value, size_t offset_at) const {
    require(op.operands.size() == offset_at + 1 || op.operands.size() == offset_at + 2, "needs an offset");
    require(value == value_type(op.operands[0]->dtype(), value.lanes), "must move its array's dtype");
    const Type offset = op.operands[offset_at]->type;
    require(offset.form == Form::Value && is_integer(offset.dtype), "needs an integer offset");
    require(offset.lanes == 1 || offset.lanes == value.lanes, "needs one offset, or one for each lane");
    if (op.operands.size() == offset_at + 2) {
      require(op.operands.back()->type == value_type(DType::Bool, value.lanes), "needs a mask with a bool per lane");
    }
  }

  void check_shuffle(const Op& op) const {
    require(!op.operands.empty() && std::ssize(op.attrs.lanes) == op.type.lanes, "must name each of its lanes");
    const Type type = op.operands[0]->type;
    for (const Op* operand : op.operands) require(operand->type == type && type.dtype == op.dtype(), "mixes types");
    for (const int lane : op.attrs.lanes) {
      require(lane >= 0 && lane < type.lanes * std::ssize(op.operands), "names a lane that does not exist");
    }
  }

  void check_region(const Block& region, size_t args, size_t yields) const {
    require(region.args.size() == args && all_indices(region.args), "has a region with the wrong arguments");
    require(region.yields.size() == yields && std::ranges::all_of(region.yields, is_value),
            "has a region that yields the wrong values");
  }

  void check_regions(const Op& op) const {
    const Block& body = op.body();
    if (!op.is(Kind::If)) require(all_indices(op.operands), "needs indices for extents");
    switch (op.kind) {
      case Kind::Tensor:
      case Kind::Reduce:
        check_region(body, op.operands.size(), 1);
        require(body.yields[0]->dtype() == op.dtype(), "must give the dtype that it yields");
        return require(op.is(Kind::Tensor) || op.attrs.combiner != Kind::None, "needs a combiner");
      case Kind::Contract:
        check_region(body, 1, 2);
        for (const Op* factor : body.yields) {
          require(compute_type(factor->dtype()) == op.dtype(), "must give the dtype that it multiplies in");
        }
        return;
      case Kind::Each: return check_region(body, op.operands.size(), 0);
      case Kind::For:
        require(op.operands.size() == 1 || (op.operands.size() == 2 && function_.stage < Stage::Flat),
                "has the wrong number of operands");
        require(function_.stage < Stage::Lane || !is_parallel(op.attrs.mode), "must be serial at the lane stage");
        require(op.attrs.mode != Mode::Unrolled || op.operands[0]->is(Kind::Const), "needs a constant extent");
        return check_region(body, 1, 0);
      case Kind::Tile:
      case Kind::Tasks:
      case Kind::Launch: return check_region(body, 2, 0);
      case Kind::If:
        require(op.operands[0]->type == kBool, "needs a bool");
        check_region(body, 0, 0);
        return check_region(*op.regions[1], 0, 0);
      case Kind::While:
        check_region(body, 0, 1);
        require(body.yields[0]->type == kBool, "needs a bool");
        return check_region(*op.regions[1], 0, 0);
      case Kind::Attempt: require(op.type == kBool, "must give a bool"); return check_region(body, 0, 0);
      default: return;
    }
  }

  const Function& function_;
  std::vector<State> states_;
  const Op* op_ = nullptr;  // The one being checked.
};

}  // namespace

InvalidOp::InvalidOp(const Op* op, const char* reason)
    : InternalError(op ? fmt::format("invalid IR: {} (id {}) {}", info(op->kind).spelling, op->id, reason)
                       : fmt::format("invalid IR: the function {}", reason)),
      op(op),
      reason(reason) {}

void verify(const Function& function) { Verifier(function).run(); }

}  // namespace tilery::ir
