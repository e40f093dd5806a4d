#include "frontend/variables.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/dtypes.h"
#include "frontend/growing.h"
#include "frontend/python_numbers.h"
#include "frontend/reshaping.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

// Fewer than 2^31 steps of this size cannot take a Python int from anywhere in ±2^62 out of 64 bits.
constexpr int64_t kLargestUncheckedStep = int64_t{1} << 31;
constexpr int64_t kLargestUncheckedStart = int64_t{1} << 62;

bool same_kind(const Value& first, const Value& second) {
  return first.dtype == second.dtype && first.weak == second.weak && first.is_array() == second.is_array();
}

bool within(const ir::Range& range, int64_t size) { return -size <= range.low && range.high <= size; }

// Whether a loop around an earlier operation, within a Var's life, is still being built.
bool may_run_again(const Op* op, const Op* var) {
  for (const ir::Block* block = op->parent; block != var->parent; block = block->outer) {
    if (!block->owner->is(Kind::If) && std::ranges::any_of(block->owner->regions, &ir::Block::open)) return true;
  }
  return false;
}

void note_unbounded(Emitter& e, Op* var) {
  e.unbounded.push_back(var);
  std::erase_if(e.spare_checks,
                [&](const auto& spare) { return spare.second == var && may_run_again(spare.first, var); });
}

// A parallel loop's steps are checked together, before it.
void add_spare_check(Emitter& e, Op* var, Op* step) {
  ir::Builder& b = e.b;
  const Op* loop = e.parallel_loop(var->parent->depth);
  const ir::Builder::Outside outside(b, loop ? loop->parent->depth : b.depth());
  const int64_t reach = kLargestUncheckedStart / 2;
  Op* check = check_room(e, b.load(var), loop ? b.index(step->range.low < 0 ? -reach : 0) : step,
                         loop ? b.index(step->range.high > 0 ? reach : 0) : step);
  if (check) e.spare_checks.emplace_back(check, var);
}

Op* rough_twin(Emitter& e, Op* var, const Op& loop) {
  if (const auto tally = std::ranges::find(e.tallies, var, &Tally::exact); tally != e.tallies.end())
    return tally->rough;
  const ir::Builder::Outside outside(e.b, loop.parent->depth);
  note_unbounded(e, var);
  return e.tallies.emplace_back(Tally{var, e.b.var_holding(e.b.cast(e.b.load(var), DType::F64))}).rough;
}

[[noreturn]] void refuse_shape(const Emitter& e, const std::string& name) {
  e.refuse(
      fmt::format("the shape of {} changes in this loop or branch, which it cannot within ty.grid or ty.tile, nor "
                  "where it is a number on some path; allocate the array beforehand and assign to slices of it",
                  name));
}

void copy_into(Emitter& e, const Value& buffer, const Value& value) {
  Op* array = buffer.storage->array;
  buffer.storage->filled_again = true;
  // Not Emitter::store, since rebinding a name does not round a 16-bit float.
  e.each(buffer.shape(), ir::Mode::Array,
         [&](const Ops& index) { e.b.store(array, e.b.cast(e.load(value, index), array->dtype()), index); });
}

Value buffer_of(Emitter& e, const Variable& variable) { return e.whole(variable.held.storage, variable.held.dtype); }

Variable declare_changing(Emitter& e, const Value& like, const std::string& name) {
  const Ops shape = like.shape();
  const auto fixed = std::ranges::find_if(shape.rbegin(), shape.rend(), is_endless).base();
  Variable variable{.held = growing_array(e, {fixed, shape.end()}, like.dtype), .start = e.b.var_holding(e.b.index(0))};
  set_name(variable.held, name);
  for (auto extent = shape.begin(); extent != fixed; ++extent)
    variable.extents.push_back(is_endless(*extent) ? e.b.var_holding(e.b.index(0)) : nullptr);
  variable.held.axes = like.axes;
  return variable;
}

Value read_changing(Emitter& e, const Variable& variable) {
  Ops shape = variable.held.shape();
  const size_t merged = variable.extents.size();
  for (size_t k = 0; k < merged; ++k) {
    if (variable.extents[k]) shape[k] = load_count(e, variable.extents[k]);
  }
  const Value rows =
      rows_of(e, buffer_of(e, variable), load_count(e, variable.start), e.b.product(std::span(shape).first(merged)));
  return merged == 1 ? rows : reshape_to(e, rows, shape);
}

// Whether a value is some rows of a variable's own buffer, as `x[1:]` is, so that nothing needs to move.
bool is_in_place(Emitter& e, const Variable& variable, const Value& value) {
  return variable.extents.size() == 1 && value.storage == variable.held.storage &&
         value == rows_of(e, buffer_of(e, variable), value.origin[0], value.axes[0].extent);
}

void write_changing(Emitter& e, const Variable& variable, const Value& value) {
  ir::Builder& b = e.b;
  const Ops shape = value.shape();
  const auto merged = std::ssize(variable.extents);
  const bool in_place = is_in_place(e, variable, value);
  b.store(variable.start, in_place ? value.origin[0] : b.index(0));
  for (int k = 0; k < merged; ++k) {
    if (variable.extents[k]) b.store(variable.extents[k], shape[k]);
  }
  if (in_place) return;
  const Value buffer = buffer_of(e, variable);
  const Ops leading(shape.begin(), shape.begin() + merged);
  reserve_rows(e, buffer, b.product(leading));
  e.each(shape, ir::Mode::Array, [&](const Ops& index) {
    Ops at(index.begin() + merged - 1, index.end());
    at[0] = flat_position(b, index, leading);
    e.store(buffer, at, e.load(value, index));
  });
}

bool accumulate_into_buffer(Emitter& e, const Value& buffer, std::string_view function, const Value& value) {
  const auto how = accumulation(e, function, buffer, value);
  if (!how || result_type({buffer, value}) != buffer.dtype || value.rank() > buffer.rank()) return false;
  require_number_for_builtin(e, function, buffer);
  check_fits(e, value, buffer.dtype);
  buffer.storage->accumulating = true;
  const Value source = broadcast_to(e, value, buffer.shape());
  e.each(buffer.shape(), ir::Mode::Array, [&](const Ops& index) {
    e.b.update(how->combiner, buffer.storage->array, how->operand(e.b, e.load(source, index)), index);
  });
  return true;
}

}  // namespace

bool same_type(const Value& first, const Value& second) {
  return same_kind(first, second) && std::ranges::equal(first.shape(), second.shape(), {}, is_endless, is_endless);
}

Value common_type(Emitter& e, const Value& first, const Value& second, int depth, const std::string& name) {
  if (!first.weak && !second.weak && (!same_kind(first, second) || first.rank() != second.rank())) {
    e.refuse(
        fmt::format("{} is {} on one path and {} on another, but must have one type where control flow merges; "
                    "convert one of them",
                    name, type_name(first), type_name(second)));
  }
  Value common = first.weak ? second : first;
  common.scalar = nullptr;
  if (!same_kind(first, second)) {
    common.dtype = result_type({first, second});
    if (common.weak && common.dtype == DType::I64) common.dtype = DType::Index;
  }
  for (int k = 0; k < common.rank(); ++k) {
    Op*& extent = common.axes[k].extent;
    Op* other = second.is_array() ? second.axes[k].extent : extent;
    const bool is_fixed = !is_endless(extent) && std::max(extent->parent->depth, other->parent->depth) <= depth &&
                          e.known(e.b.eq(extent, other));
    if (is_fixed) continue;
    if (first.weak || second.weak || e.parallel_loop()) refuse_shape(e, name);
    extent = e.b.index(kEndless);
  }
  return common;
}

Value select_number(Emitter& e, const Value& condition, const Value& first, const Value& second, const Value& like) {
  Value chosen = like;
  const auto converted = [&](const Value& value) {
    check_fits(e, value, like.dtype);
    return widen(e.b, value.scalar, like.dtype);
  };
  chosen.scalar = e.b.select(truth(e.b, condition.scalar), converted(first), converted(second));
  return chosen;
}

Variable declare(Emitter& e, const Value& like, int depth, const std::string& name) {
  const ir::Builder::Outside outside(e.b, depth);
  const ir::Type type = ir::value_type(compute_type(like.dtype));
  if (!like.is_array()) return {{.dtype = like.dtype, .weak = like.weak}, e.b.var(type, name)};
  if (std::ranges::any_of(like.shape(), is_endless)) return declare_changing(e, like, name);
  const Value buffer = e.generate(like.dtype, like.shape(), [&](const Ops&) { return e.b.integer(type, 0); });
  buffer.storage->spacing = spacing_of({like});
  set_name(buffer, name);
  return {buffer};
}

Value read_variable(Emitter& e, const Variable& variable) {
  if (variable.start) return read_changing(e, variable);
  Value value = variable.held;
  if (variable.var) value.scalar = e.b.load(variable.var);
  return value;
}

void write_variables(Emitter& e, const std::vector<Variable>& variables, const Values& values,
                     std::optional<int> loop_began) {
  std::vector<Copies::Transfer> transfers;
  Values sources = values;
  for (size_t k = 0; k < values.size(); ++k) {
    const Value& value = values[k];
    check_fits(e, value, variables[k].held.dtype);
    if (!value.is_array()) continue;
    if (loop_began && value == variables[k].held) value.storage->accumulating = false;
    e.will_read(value);
    transfers.push_back({variables[k].held.storage, value});
    const bool overwritten =
        std::ranges::any_of(variables, [&](const Variable& other) { return other.held.storage == value.storage; });
    if (value != variables[k].held && !is_in_place(e, variables[k], value) &&
        (overwritten || !value.storage->array->is(Kind::Tensor)))
      sources[k] = snapshot(e, value, value);
  }
  for (size_t k = 0; k < values.size(); ++k) {
    const Value& held = variables[k].held;
    if (variables[k].start) {
      write_changing(e, variables[k], sources[k]);
    } else if (Op* var = variables[k].var) {
      Op* number = e.b.cast(sources[k].scalar, var->dtype());
      if (held.dtype == DType::Index && !within(number->range, kLargestUncheckedStart)) note_unbounded(e, var);
      e.b.store(var, number);
    } else if (sources[k] != held) {
      copy_into(e, held, sources[k]);
    }
  }
  if (loop_began) {
    e.copies.close_loop(e, transfers, *loop_began);
  } else {
    e.copies.record(transfers);
  }
}

bool accumulate_into(Emitter& e, const Variable& variable, std::string_view function, const Value& value) {
  const Value& held = variable.held;
  if (!variable.var) return accumulate_into_buffer(e, held, function, value);
  const bool by_operator = function != "minimum" && function != "maximum";
  if (value.is_array() || (held.weak && !(value.weak && by_operator))) return false;
  if (result_type({held, value}) != result_type({held})) return false;
  const auto how = accumulation(e, function, held, value);
  if (!how) return false;
  // Python's bools add and multiply as ints.
  const bool is_arithmetic = function == "add" || function == "subtract" || function == "multiply";
  if (held.weak && held.dtype == DType::Bool && is_arithmetic) return false;
  if (held.dtype == DType::Index && is_arithmetic) {
    const ir::Range range = e.b.cast(value.scalar, DType::Index)->range;
    const bool is_small = function != "multiply" && within(range, kLargestUncheckedStep) &&
                          std::ranges::find(e.unbounded, variable.var) == e.unbounded.end();
    if (is_small) {
      add_spare_check(e, variable.var, how->operand(e.b, value.scalar));
    } else {
      // One after another, each step is checked instead.
      const Op* loop = e.parallel_loop(variable.var->parent->depth);
      if (!loop) return false;
      const Accumulation roughly{how->combiner, how->negated, DType::F64};
      e.b.update(how->combiner, rough_twin(e, variable.var, *loop), roughly.operand(e.b, value.scalar));
    }
  }
  check_fits(e, value, held.dtype);
  e.b.update(how->combiner, variable.var, how->operand(e.b, value.scalar));
  return true;
}

}  // namespace tilery::frontend
