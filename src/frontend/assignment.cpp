#include "frontend/assignment.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/arrays.h"
#include "frontend/dtypes.h"
#include "frontend/python_numbers.h"
#include "frontend/scatter.h"
#include "frontend/ufuncs.h"
#include "frontend/views.h"

namespace tilery::frontend {
namespace {

struct Combiner {
  std::string_view function;
  Kind on_floats, on_integers, on_bools;
};

constexpr Combiner kCombiners[] = {
    {"add", Kind::Add, Kind::Add, Kind::Or},
    {"subtract", Kind::Add, Kind::Add, Kind::None},
    {"multiply", Kind::Mul, Kind::Mul, Kind::And},
    {"minimum", Kind::Min, Kind::Min, Kind::And},
    {"maximum", Kind::Max, Kind::Max, Kind::Or},
    {"python_min", Kind::Lesser, Kind::Min, Kind::And},
    {"python_max", Kind::Greater, Kind::Max, Kind::Or},
    {"bitwise_and", Kind::None, Kind::And, Kind::And},
    {"bitwise_or", Kind::None, Kind::Or, Kind::Or},
    {"bitwise_xor", Kind::None, Kind::Xor, Kind::Xor},
};

Selection select_for_writing(Emitter& e, const Value& array, const Items& items) {
  if (!array.is_array())
    e.refuse("a number does not support item assignment; rebind its name instead", ErrorKind::TypeError);
  Selection selection = select(e, array, items);
  for (Selection::Picker& picker : selection.pickers) picker.indices = snapshot(e, picker.indices, array);
  return selection;
}

using Write = std::function<void(const Ops& index, Op* element)>;

// Calls `write` with each selected element's index and its part of `value`, as that stood beforehand.
void scatter(Emitter& e, const Selection& selection, const Value& value, const Write& write, bool copies = false) {
  const Value source = broadcast_to(e, snapshot(e, value, selection.view), selection.shape);
  const auto one = [&](const Ops& index) { write(selection.locate(e, index), e.load(source, index)); };
  if (copies && !selection.is_distinct) {
    store_in_order(e, selection, one);
  } else {
    e.each(selection.shape, selection.is_distinct ? ir::Mode::Array : ir::Mode::Serial, one);
  }
  e.will_write(selection.view, copies && selection.pickers.empty() ? &value : nullptr);
}

// NumPy stores a wider scalar into a signed element by way of a Python int, which must fit.
bool is_stored_by_python(const Selection& selection, DType scalar) {
  const DType element = selection.view.dtype;
  return selection.is_element && is_signed(element) && promote(scalar, element) != element;
}

void assign(Emitter& e, const Selection& selection, const Value& value) {
  const Value& view = selection.view;
  const bool by_python = !value.is_array() && is_stored_by_python(selection, value.dtype);
  check_fits(e, by_python && !value.weak ? python_item(e, value) : value, view.dtype);
  scatter(e, selection, value, [&](const Ops& index, Op* element) { e.store(view, index, element); }, true);
}

void require_same_kind(const Emitter& e, DType from, DType to) {
  if (casts_within_kind(from, to)) return;
  e.refuse(fmt::format("cannot cast the result from {} to {} with casting rule 'same_kind'; convert with astype",
                       info(from).name, info(to).name),
           ErrorKind::TypeError);
}

// An Update works on memory as it is, so the memory must hold the view's own type.
std::optional<Accumulation> accumulation_in_memory(const Emitter& e, std::string_view function, const Value& view,
                                                   const Value& value) {
  if (view.storage->byte_swapped || view.storage->array->dtype() != view.dtype) return std::nullopt;
  return accumulation(e, function, view, value);
}

void accumulate(Emitter& e, const Selection& selection, const Accumulation& how, const Value& value) {
  const Value& view = selection.view;
  check_fits(e, value, view.dtype);
  e.will_read(view);
  scatter(e, selection, value, [&](const Ops& index, Op* element) {
    e.b.update(how.combiner, view.storage->array, how.operand(e.b, element), e.subscripts(view, index));
  });
}

Value apply_atomic(Emitter& e, const Value& array, const Items& items, std::string_view function, const Value& value,
                   const std::optional<Value>& expected) {
  const Selection selection = select_for_writing(e, array, items);
  const Value& view = selection.view;
  const auto how =
      accumulation_in_memory(e, function.empty() ? "add" : function, view, numpy_scalar(nullptr, view.dtype));
  if (!how)
    e.refuse(fmt::format("this atomic is not defined on {}; use a native-endian array of a type that has it",
                         type_name(array)),
             ErrorKind::TypeError);
  Values sources = expected ? Values{value, *expected} : Values{value};
  for (Value& source : sources) {
    require_same_kind(e, result_type({view, source}), view.dtype);
    check_fits(e, source, view.dtype);
    source = broadcast_to(e, snapshot(e, source, view), selection.shape);
  }
  const Kind combiner = expected ? Kind::Eq : function.empty() ? Kind::None : how->combiner;
  const auto exchange = [&](const Ops& index) {
    Ops operands{view.storage->array};
    for (const Value& source : sources) operands.push_back(how->operand(e.b, e.load(source, index)));
    std::ranges::copy(e.subscripts(view, selection.locate(e, index)), std::back_inserter(operands));
    return e.b.make(Kind::Atomic, ir::value_type(compute_type(view.dtype)), std::move(operands),
                    {.combiner = combiner});
  };
  e.will_read(view);
  e.will_write(view);
  if (selection.shape.empty()) return numpy_scalar(exchange({}), view.dtype);
  const Value old = empty(e, selection.shape, view.dtype);
  e.b.loops(selection.shape, ir::Mode::Serial, [&](const Ops& index) { e.store(old, index, exchange(index)); });
  return old;
}

}  // namespace

Op* Accumulation::operand(ir::Builder& b, Op* element) const {
  element = widen(b, element, dtype);
  return negated ? b.apply(Kind::Neg, {element}) : element;
}

std::optional<Accumulation> accumulation(const Emitter& e, std::string_view function, const Value& target,
                                         const Value& value) {
  const Combiner* found = std::ranges::find(kCombiners, function, &Combiner::function);
  if (found == std::end(kCombiners)) return std::nullopt;
  const DType dtype = target.dtype;
  const Kind kind = is_float(dtype) ? found->on_floats : is_integer(dtype) ? found->on_integers : found->on_bools;
  const DType common = result_type({target, value});
  // Wider arithmetic gives the same low bits, and the same extreme of floats. Sums of floats round differently, which
  // is allowed where they are reordered anyway.
  const bool is_extreme = found->on_integers == Kind::Min || found->on_integers == Kind::Max;
  const bool narrows = is_float(dtype) ? is_extreme || e.parallel_loop() != nullptr
                                       : is_integer(dtype) && is_integer(common) && !is_extreme;
  if (kind == Kind::None || (compute_type(common) != compute_type(result_type({target})) && !narrows))
    return std::nullopt;
  return Accumulation{kind, function == "subtract", dtype};
}

void set_item(Emitter& e, const Value& array, const Items& items, const Value& value) {
  assign(e, select_for_writing(e, array, items), value);
}

void update_item(Emitter& e, const Value& array, const Items& items, std::string_view function, const Value& value,
                 bool in_place) {
  const Selection selection = select_for_writing(e, array, items);
  const Value& view = selection.view;
  in_place = in_place && !selection.is_element;
  require_number_for_builtin(e, function, view);
  if (!selection.is_distinct && e.in_tile_loop()) {
    e.refuse(
        "with an index array this adds once per tile to a repeated index, so the result would depend on the tile "
        "size; use np.add.at(a, indices, values)");
  }
  if (in_place && value.rank() > static_cast<int>(selection.shape.size())) {
    e.refuse("the right side of an in-place operator has more axes than the left; index or reduce it",
             ErrorKind::ValueError);
  }
  // Through a mask, only a parallel loop needs an Update; a plain store fuses better.
  const bool updates = selection.pickers.empty() || (selection.is_distinct && e.parallel_loop());
  const auto how = updates ? accumulation_in_memory(e, function, view, value) : std::nullopt;
  // An Update wraps where storing the wider sum would raise; a parallel loop cannot do without it.
  const bool may_raise = is_stored_by_python(selection, result_type({view, value})) && !e.parallel_loop();
  if (how && !may_raise) {
    if (in_place) require_same_kind(e, result_type({view, value}), view.dtype);
    accumulate(e, selection, *how, value);
    return;
  }
  const Value result = ufunc(e, function, {read(e, selection), value});
  if (in_place) require_same_kind(e, result.dtype, view.dtype);
  assign(e, selection, result);
}

void write_out(Emitter& e, const Value& out, const Value& result) {
  require_same_kind(e, result.dtype, out.dtype);
  set_item(e, out, {Ellipsis{}}, result);
}

void update_at(Emitter& e, const Value& array, const Items& items, std::string_view function,
               const std::optional<Value>& given) {
  const Value value = given.value_or(python_number(e.b.index(0)));
  const Selection selection = select_for_writing(e, array, items);
  const Value& view = selection.view;
  if (const auto how = accumulation_in_memory(e, function, view, value)) return accumulate(e, selection, *how, value);
  scatter(e, selection, value, [&](const Ops& index, Op* element) {
    Values operands = {numpy_scalar(e.load(view, index), view.dtype)};
    if (given) operands.push_back({.dtype = value.dtype, .weak = value.weak, .scalar = element});
    e.store(view, index, ufunc(e, function, operands).scalar);
  });
}

Value atomic(Emitter& e, const Value& array, const Items& items, std::string_view function, const Value& value) {
  return apply_atomic(e, array, items, function, value, std::nullopt);
}

Value compare_and_swap(Emitter& e, const Value& array, const Items& items, const Value& expected, const Value& value) {
  return apply_atomic(e, array, items, "", value, expected);
}

}  // namespace tilery::frontend
