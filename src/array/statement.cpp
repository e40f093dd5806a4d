#include "array/statement.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "array/evaluation.h"
#include "frontend/dtypes.h"

namespace tilery::array {
namespace {

struct Shape {
  Extents extents;
  int rank = 0;

  std::span<const int64_t> span() const { return {extents.data(), static_cast<size_t>(rank)}; }
};

Shape common_shape(std::span<const Operand> operands) {
  Shape shape;
  for (const Operand& operand : operands) shape.rank = std::max(shape.rank, operand.array.rank);
  std::fill_n(shape.extents.begin(), shape.rank, 1);
  for (const Operand& operand : operands) {
    for (int axis = 0; axis < operand.array.rank; ++axis) {
      const int64_t own = operand.array.shape[axis];
      int64_t& extent = shape.extents[shape.rank - operand.array.rank + axis];
      if (own == 1 || own == extent || std::exchange(extent, own) == 1) continue;
      std::string message = "operands could not be broadcast together with shapes";
      for (const Operand& each : operands) message += " " + shape_text(each.array.extents());
      throw UserError(ErrorKind::ValueError, message);
    }
  }
  return shape;
}

int common_device(std::span<const Operand> operands, std::optional<int> device = {}) {
  for (const Operand& operand : operands) {
    if (operand.is_number() || operand.array.device() == device) continue;
    if (device) {
      throw UserError(ErrorKind::ValueError,
                      fmt::format("one array is on {} and another on {}. Move them to one device with to_device.",
                                  device_name(*device), device_name(operand.array.device())));
    }
    device = operand.array.device();
  }
  if (!device) throw UserError(ErrorKind::TypeError, "at least one operand must be an array. Make one with asarray.");
  return *device;
}

// Broadcasts an array to the shape, and drops that shape's unit axes.
void place(const Array& array, std::span<const int64_t> shape, Array& placed) {
  placed.buffer = array.buffer;
  placed.dtype = array.dtype;
  placed.offset = array.offset;
  placed.rank = 0;
  for (int axis = 0, own = array.rank - static_cast<int>(shape.size()); axis < std::ssize(shape); ++axis, ++own) {
    if (shape[axis] == 1) continue;
    placed.shape[placed.rank] = shape[axis];
    placed.strides[placed.rank++] = own < 0 || array.shape[own] == 1 ? 0 : array.strides[own];
  }
}

void start(Statement& statement, Operation operation, std::span<const Operand> operands,
           std::span<const int64_t> shape) {
  statement.operation = operation;
  for (const Operand& operand : operands) {
    Operand& own = statement.all_operands[statement.count++];
    own.number = operand.number;
    if (operand.is_number()) continue;
    place(operand.array, shape, own.array);
    if (own.array.buffer->pending && !axes_within(own.array)) evaluate(own.array.buffer);
  }
}

// Orders a new array's axes in memory as its operands' are, and else as in C.
void follow_layouts(Array& result, std::span<const Operand> operands) {
  const auto spacing = [&](const Array& array, int axis) {
    const int own = axis - (result.rank - array.rank);
    return own < 0 || array.shape[own] == 1 ? 0 : std::abs(array.strides[own]);
  };
  const auto is_outside = [&](int axis, int other) {
    std::optional<bool> verdict;
    for (const Operand& operand : operands) {
      const int64_t own = spacing(operand.array, axis);
      const int64_t others = spacing(operand.array, other);
      if (own != 0 && others != 0) verdict = verdict.value_or(true) && own > others;
    }
    return verdict;
  };
  const Order order = outermost_first(result.rank, is_outside);
  int64_t stride = bytes_of(result.dtype);
  for (int n = result.rank - 1; n >= 0; --n) {
    result.strides[order[n]] = stride;
    stride *= std::max<int64_t>(result.shape[order[n]], 1);
  }
}

// `shape` is the space's, and the result has extent 1 along its `reduced` axes.
Array define(Operation operation, std::span<Operand> operands, std::span<const int64_t> shape, uint32_t reduced,
             int device) {
  settle_numbers(operation, operands);
  const Typing typing = typing_of(operation, operands);
  Shape kept{.rank = static_cast<int>(shape.size())};
  check_rank(kept.rank);
  for (int axis = 0; axis < kept.rank; ++axis) kept.extents[axis] = (reduced >> axis & 1) != 0 ? 1 : shape[axis];
  Array result = dense(typing.dtype, kept.span());
  if (result.rank > 1) follow_layouts(result, operands);
  if (result.size() == 0) return uninitialised(typing.dtype, kept.span(), device);

  std::unique_ptr<Statement> statement(new Statement);  // NOLINT(*-make-unique): that would zero its arrays.
  start(*statement, operation, operands, shape);
  place(result, shape, statement->result);
  for (int axis = 0, own = 0; axis < kept.rank; ++axis) {
    if (shape[axis] != 1) statement->reduced |= (reduced >> axis & 1) << own++;
  }
  bool waits = statement->result.size() >= fewest_fused;
  for (const Operand& operand : operands) waits |= !operand.is_number() && operand.array.buffer->pending;
  for (const Operand& operand : operands) waits &= operand.is_number() || !operand.array.buffer->is_shared();
  waits &= !typing.may_fail && statement->result.size() > 0;
  result.buffer = std::make_shared<Buffer>(device);
  result.buffer->pending = std::move(statement);
  waits ? postpone(result.buffer) : evaluate_new(result.buffer);
  return result;
}

// Where a result's terms lie in short runs far apart, memory is read in order by first reducing only the outer axes,
// which are returned. Zero if that does not pay.
uint32_t outer_axes(const Array& array, uint32_t axes) {
  constexpr int64_t kShortRun = 512;
  constexpr int64_t kFewestRuns = 8;
  constexpr int64_t kTwoVectors = 32;
  const auto spacing = [&](int axis) { return std::abs(array.strides[axis]); };
  std::vector<int> order(array.rank);
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int axis) { return array.shape[axis] == 1 || spacing(axis) == 0; });
  std::ranges::sort(order, {}, spacing);
  // The run ends at a kept axis, or at a gap if it is too short to fill vectors.
  int64_t run = 1;
  auto next = order.begin();
  for (; next != order.end() && (axes >> *next & 1) != 0; ++next) {
    if (run > 1 && run < kTwoVectors && spacing(*next) != run * spacing(order[0])) break;
    run *= array.shape[*next];
  }
  uint32_t outer = 0;
  int64_t runs = 1;
  for (; next != order.end(); ++next) {
    outer |= axes & 1U << *next;
    runs *= (axes >> *next & 1) != 0 ? array.shape[*next] : 1;
  }
  return run > 1 && run < kShortRun && runs >= kFewestRuns ? outer : 0;
}

// Reduces the operand along some of the axes, if the whole is then quicker.
void reduce_in_part(Operation operation, std::span<Operand> operands, uint32_t axes) {
  Array& array = operands[0].array;
  if (!takes_own_results(operation.code) || array.size() < std::max<int64_t>(fewest_fused, 1) || is_half(array.dtype))
    return;
  // What a broadcast repeats is reduced once.
  Array whole = array;
  uint32_t moving = axes;
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.strides[axis] != 0 && array.shape[axis] > 1) continue;
    array.shape[axis] = 1;
    moving &= ~(1U << axis);
  }
  const uint32_t first = array.size() < whole.size() ? moving : outer_axes(array, axes);
  if (first != 0) {
    array = define(operation, operands, array.extents(), first, array.device());
    evaluate_new(array.buffer);
  }
  for (int axis = 0; axis < array.rank; ++axis) whole.shape[axis] = (first >> axis & 1) != 0 ? 1 : whole.shape[axis];
  array = broadcast(array, whole.extents());
}

}  // namespace

std::optional<std::array<int, TY_MAX_RANK>> axes_within(const Array& operand) {
  const Statement& source = *operand.buffer->pending;
  if (operand.offset != 0 || operand.dtype != source.result.dtype) return std::nullopt;
  std::array<int, TY_MAX_RANK> axes{};
  auto unmatched = operand.rank - std::ranges::count(operand.steps(), 0);
  for (int axis = 0; axis < source.rank(); ++axis) {
    axes[axis] = -1;
    if (source.reduces(axis)) continue;
    axes[axis] =
        static_cast<int>(std::ranges::find(operand.steps(), source.result.strides[axis]) - operand.steps().begin());
    if (axes[axis] == operand.rank || operand.shape[axes[axis]] != source.result.shape[axis]) return std::nullopt;
    --unmatched;
  }
  return unmatched == 0 ? std::optional(axes) : std::nullopt;
}

Array apply(Operation operation, std::span<Operand> operands) {
  return define(operation, operands, common_shape(operands).span(), 0, common_device(operands));
}

Array filled(const Number& number, DType dtype, std::span<const int64_t> shape, int device) {
  static const int astype = code_of("astype");
  Operand operand{.number = number};
  return define({astype, dtype}, {&operand, 1}, shape, 0, device);
}

Array reduce(Operation operation, std::span<Operand> operands, uint32_t axes, bool keepdims) {
  const Array& array = operands[0].array;
  for (int axis = 0; axis < array.rank; ++axis) {
    if ((axes >> axis & 1) == 0 || array.shape[axis] > 0 || !needs_elements(operation.code)) continue;
    throw UserError(ErrorKind::ValueError, fmt::format("an array of shape {} has no extreme along an empty axis",
                                                       shape_text(array.extents())));
  }
  reduce_in_part(operation, operands, axes);
  Array result = define(operation, operands, array.extents(), axes, array.device());
  if (keepdims) return result;
  result.rank = 0;
  for (int axis = 0; axis < array.rank; ++axis) {
    if ((axes >> axis & 1) != 0) continue;
    result.shape[result.rank] = result.shape[axis];
    result.strides[result.rank++] = result.strides[axis];
  }
  return result;
}

Array concatenate(std::span<const Array> parts, int axis) {
  static const int astype = code_of("astype");
  Array joined = parts[0];
  for (const Array& part : parts.subspan(1)) {
    const int64_t before = std::exchange(joined.shape[axis], part.rank == joined.rank ? part.shape[axis] : 0);
    if (!std::ranges::equal(joined.extents(), part.extents())) {
      throw UserError(ErrorKind::ValueError,
                      fmt::format("shapes {} and {} may differ only along axis {}", shape_text(parts[0].extents()),
                                  shape_text(part.extents()), axis));
    }
    joined.shape[axis] += before;
    joined.dtype = frontend::promote(joined.dtype, part.dtype);
  }
  joined = uninitialised(joined.dtype, joined.extents(), joined.device());
  Array place = joined;
  for (const Array& part : parts) {
    Operand operand{part};
    place.shape[axis] = part.shape[axis];
    assign(place, {astype, joined.dtype}, {&operand, 1});
    place.offset += part.shape[axis] * place.strides[axis];
  }
  return joined;
}

void assign(const Array& target, Operation operation, std::span<Operand> operands) {
  if (!target.writable) throw UserError(ErrorKind::ValueError, "assignment destination is read-only. Write to a copy.");
  common_device(operands, target.device());
  settle_numbers(operation, operands);
  if (const DType dtype = typing_of(operation, operands).dtype; !frontend::casts_within_kind(dtype, target.dtype)) {
    throw UserError(ErrorKind::TypeError, fmt::format("a result of {} cannot be stored in place in an array of {}. "
                                                      "Write x = x + y, or convert it with astype.",
                                                      info(dtype).name, info(target.dtype).name));
  }
  for (Operand& operand : operands) {
    Array& array = operand.array;
    while (operation.dtype && array.rank > target.rank && array.shape[0] == 1) {
      std::shift_left(array.shape.begin(), array.shape.begin() + array.rank, 1);
      std::shift_left(array.strides.begin(), array.strides.begin() + array.rank--, 1);
    }
    if (!operand.is_number()) array = broadcast(array, target.extents());
  }
  if (target.size() == 0) return;
  before_writing(target.buffer);
  Statement statement;
  start(statement, operation, operands, target.extents());
  place(target, target.extents(), statement.result);
  run_assignment(statement);
}

}  // namespace tilery::array
