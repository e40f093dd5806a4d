#include "array/kernels.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "driver/compile.h"
#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/views.h"
#include "transform/pipeline.h"

namespace tilery::array {

using namespace frontend;
using From = Frame::Input::From;

namespace {

constexpr size_t kMostKeys = 2048;    // Past this, the half that was used longest ago goes.
constexpr size_t kMostVariants = 64;  // Of one key.
constexpr int64_t kBriefWork = 1 << 15;

// The extents, then the accesses, then the numbers.
class Call final : public runtime::Caller {
 public:
  explicit Call(const Frame& frame) : layouts_(2 * frame.accesses.size() * frame.rank) {
    const size_t most = frame.rank + frame.accesses.size() + 2 * kMostOperands;
    given_.reserve(most);
    kinds_.reserve(most);
    const auto add = [&](int64_t scalar) {
      given_.push_back({.scalar = scalar});
      kinds_.emplace_back();
    };
    for (int axis = 0; axis < frame.rank; ++axis) add(frame.shape[axis]);
    int64_t* shape = layouts_.data();
    for (const Frame::Access& access : frame.accesses) {
      int64_t* strides = shape + frame.rank;
      int rank = 0;
      for (int axis = 0; axis < frame.rank; ++axis) {
        if ((access.axes >> axis & 1) == 0) continue;
        shape[rank] = frame.shape[axis];
        strides[rank++] = access.strides[axis];
      }
      given_.push_back({access.buffer->data + access.offset, shape, strides});
      kinds_.push_back({rank, bytes_of(access.dtype), access.is_written});
      shape = strides + frame.rank;
    }
    for (const Frame::Step& step : frame.steps) {
      for (const Operand& operand : step.statement->operands()) {
        const Number& number = operand.number;
        if (!operand.is_number() || number.is_literal) continue;
        add(number.real.stored());
        if (number.imaginary) add(ir::Constant::of_real(number.real.dtype, *number.imaginary).stored());
      }
    }
    arguments = given_.data();
    operands = kinds_;
  }

  void* allocate_output(int64_t /*output*/, int64_t /*bytes*/) override {
    throw InternalError("a frame's kernel allocates a result");
  }

 private:
  std::vector<int64_t> layouts_;
  std::vector<TyArgument> given_;
  std::vector<runtime::Operand> kinds_;
};

class Tracer {
 public:
  Tracer(const Frame& frame, const Call& call) : frame_(frame), e("array_operations", true) {
    ir::Context& context = *e.b.function().context;
    context.rounds_each_operation = true;
    if (frame.is_generic) context.preferences = {{"sort_axes_at_launch", 0}};
    extents_ = add_extents(e, {frame.shape.data(), static_cast<size_t>(frame.rank)}, !frame.is_generic);
    for (const Frame::Access& access : frame.accesses) {
      const Layout layout = call.layout(std::ssize(context.arguments));
      Ops shape;
      for (const int axis : listed(access.axes)) shape.push_back(extents_[axis]);
      const ir::Argument argument{.name = "array",
                                  .is_array = true,
                                  .dtype = access.dtype,
                                  .address = layout.address,
                                  .shape = {layout.shape.begin(), layout.shape.end()},
                                  .strides = {layout.strides.begin(), layout.strides.end()}};
      Value array = add_array(e, argument, shape, frame.is_generic ? Strides::Any : Strides::Short);
      for (const int axis : listed(~access.axes)) array = expand_dims(e, array, axis);
      arrays_.push_back(array);
    }
  }

  ir::Function trace() {
    for (const Frame::Step& step : frame_.steps) add(step);
    return e.finish();
  }

 private:
  std::vector<int> listed(uint32_t axes) const {
    std::vector<int> list;
    for (int axis = 0; axis < frame_.rank; ++axis) {
      if ((axes >> axis & 1) != 0) list.push_back(axis);
    }
    return list;
  }

  void add(const Frame::Step& step) {
    Values operands;
    for (const Operand& operand : step.statement->operands()) {
      const Frame::Input input = step.inputs[operands.size()];
      operands.push_back(input.from == From::Number ? add_number(e, operand.number)
                                                    : (input.from == From::Step ? results_ : arrays_)[input.index]);
    }
    if (step.reduced != 0) {
      Ops space(frame_.rank, e.b.index(1));
      for (const int axis : listed(step.space)) space[axis] = extents_[axis];
      operands[0] = broadcast_to(e, as_array(e, operands[0]), space);
    }
    const Value result = emit(e, step.statement->operation, operands, listed(step.reduced));
    if (step.output >= 0) set_item(e, arrays_[step.output], {Ellipsis{}}, result);
    results_.push_back(step.output >= 0 ? arrays_[step.output] : result);
  }

  const Frame& frame_;
  Emitter e;
  Ops extents_;
  Values arrays_;
  Values results_;
};

void describe(const Frame& frame, int device, std::string& key) {
  const auto add = [&](auto... values) {
    const std::array words{static_cast<int32_t>(values)...};
    key.append(reinterpret_cast<const char*>(words.data()), sizeof words);
  };
  key.clear();
  add(device, frame.rank, frame.is_generic, frame.accesses.size());
  for (const Frame::Access& access : frame.accesses) add(access.dtype, access.axes);
  for (const Frame::Step& step : frame.steps) {
    const Statement& statement = *step.statement;
    add(statement.operation.code, statement.operation.dtype.value_or(DType::Index), step.space, step.reduced,
        step.output, statement.count);
    for (size_t k = 0; k < statement.count; ++k) {
      const Number& number = statement.all_operands[k].number;
      add(step.inputs[k].from, step.inputs[k].index, number.type_code(),
          number.is_literal ? 2 * number.real.real() : 0);
    }
  }
}

struct Kernels {
  // Replaced, never changed, since a thread that has let go of the lock may be walking it.
  using Variants = std::vector<std::shared_ptr<const driver::Executable>>;
  std::shared_ptr<const Variants> variants = std::make_shared<const Variants>();
  int64_t last_used = 0;
};

auto& cache = *new std::unordered_map<std::string, Kernels>;  // Drivers may be gone before static objects are.
int64_t clock = 0;
int64_t compilations = 0;

Kernels& kernels_for(const Frame& frame, int device) {
  static std::string key;
  describe(frame, device, key);
  if (cache.size() > kMostKeys) {
    std::vector<int64_t> times;
    for (const auto& [each, kernels] : cache) times.push_back(kernels.last_used);
    std::ranges::sort(times);
    std::erase_if(cache, [&](const auto& entry) { return entry.second.last_used < times[kMostKeys / 2]; });
  }
  Kernels& kernels = cache[key];
  kernels.last_used = ++clock;
  return kernels;
}

}  // namespace

void run(const Frame& frame, int device) {
  Call call(frame);
  double work = 1;
  for (int axis = 0; axis < frame.rank; ++axis) work *= static_cast<double>(frame.shape[axis]);
  const auto serves = [&](const std::shared_ptr<const driver::Executable>& executable) {
    if (work < kBriefWork && device == kCpu) return executable->run(call);
    bool served = false;
    without_lock([&] { served = executable->run(call); });
    return served;
  };
  const std::shared_ptr<const Kernels::Variants> known = kernels_for(frame, device).variants;
  if (std::ranges::any_of(*known, serves)) return;

  const driver::Machine machine = driver::machine_named(backend_of(device), std::max(device, 0));
  const ir::Function lowered = transform::lower(Tracer(frame, call).trace(), machine.target);
  Kernels::Variants variants{std::make_shared<const driver::Executable>(lowered, machine)};
  ++compilations;
  variants.insert(variants.end(), known->begin(),
                  known->begin() + std::min<ptrdiff_t>(std::ssize(*known), kMostVariants));
  kernels_for(frame, device).variants = std::make_shared<const Kernels::Variants>(variants);
  expect(serves(variants[0]), "a kernel's guards refuse the frame that it was compiled for");
}

int64_t compilation_count() { return compilations; }

}  // namespace tilery::array
