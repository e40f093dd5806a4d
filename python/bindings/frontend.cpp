// The front end's functions, as methods of _core.Emitter.
#include <nanobind/stl/pair.h>

#include <utility>

#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/control.h"
#include "frontend/dtypes.h"
#include "frontend/printing.h"
#include "frontend/python_numbers.h"
#include "frontend/ufuncs.h"
#include "frontend/variables.h"
#include "frontend_methods.h"
#include "ir/text.h"

namespace tilery::python {

using namespace frontend;

namespace {

nb::object shape_of(const Value& value) {
  nb::list extents;
  for (Op* extent : value.shape()) extents.append(from_value(python_number(extent)));
  return nb::tuple(extents);
}

// `parts` are strings, integers, and pairs of a number and its format.
void raise_unless(Emitter& e, const Value& condition, ErrorKind kind, nb::handle parts) {
  Message message;
  for (const nb::handle part : parts) {
    if (nb::isinstance<nb::str>(part)) {
      message << nb::cast<std::string_view>(part);
    } else if (nb::isinstance<nb::tuple>(part)) {
      show(e, message, to_value(e, part[0]), nb::cast<std::string>(part[1]));
    } else {
      message << as_index(e, to_value(e, part), "a number in a message");
    }
  }
  e.check(python_bool(e, condition).scalar, kind, message);
}

// Nested tuples of a spelling and its operands. None for what does not follow from sizes and integers alone.
nb::object formula_of(const Op* op, std::unordered_map<const Op*, nb::object>& known) {
  if (!op->invariant() || is_float(op->dtype()) || op->is(Kind::Stride) || op->is(Kind::Address) ||
      op->is(Kind::Overlap))
    return nb::none();
  if (op->is(Kind::Assume)) return formula_of(op->operands[0], known);
  if (const auto found = known.find(op); found != known.end()) return found->second;
  nb::list parts;
  parts.append(info(op->kind).spelling);
  if (op->is(Kind::Const))
    parts.append(op->dtype() == DType::Bool ? nb::cast(op->attrs.bits != 0) : nb::cast(op->attrs.bits));
  if (op->is(Kind::Scalar) || op->is(Kind::Size)) parts.append(op->attrs.param);
  if (op->is(Kind::Size)) parts.append(op->attrs.axis);
  for (const Op* operand : op->operands) {
    const nb::object part = formula_of(operand, known);
    if (part.is_none()) return known[op] = part;
    parts.append(part);
  }
  return known[op] = nb::tuple(parts);
}

// The guards, and for each result its extents, or its value if it is a number.
nb::tuple shape_formulas(const ir::Function& function) {
  std::unordered_map<const Op*, nb::object> known;
  nb::list guards;
  nb::dict results;
  for (const Op* op : function.prologue().ops) {
    if (op->is(Kind::Guard)) guards.append(formula_of(op->operands[0], known));
  }
  for (const Op* op : function.body().ops) {
    if (!op->is(Kind::Result)) continue;
    const std::span<Op* const> all = op->operands;
    nb::list formulas;
    for (const Op* part : all.size() == 1 ? all : all.subspan(2, all.size() / 2 - 1))
      formulas.append(formula_of(part, known));
    results[nb::int_(op->attrs.slot)] = formulas;
  }
  return nb::make_tuple(guards, results);
}

void bind_types(nb::module_& module) {
  nb::class_<ir::Function>(module, "Program")
      .def("__str__", [](const ir::Function& function) { return ir::print(function); })
      .def_prop_ro("arguments", [](const ir::Function& function) { return function.context->arguments; })
      .def("shape_formulas", shape_formulas);
  nb::class_<Value>(module, "Value")
      .def_prop_ro("dtype", [](const Value& value) { return info(value.dtype).name; })
      .def_ro("weak", &Value::weak)
      .def_prop_ro("is_array", &Value::is_array)
      .def_prop_ro("rank", &Value::rank)
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("last_read", [](const Value& value) { return value.storage ? value.storage->last_read : 0; })
      .def_prop_ro("last_write", [](const Value& value) { return value.storage ? value.storage->last_write : 0; })
      .def("set_name", set_name);
  nb::class_<Tile>(module, "Tile")
      .def_prop_ro("begin", [](const Tile& tile) { return from_value(python_number(tile.begin)); })
      .def_prop_ro("size", [](const Tile& tile) { return from_value(python_number(tile.size)); });
  nb::class_<Steps>(module, "Steps").def_prop_ro("count", [](const Steps& steps) {
    return from_value(python_number(steps.count));
  });
  nb::class_<Variable>(module, "Variable")
      .def_ro("held", &Variable::held)
      .def_prop_ro("changes_shape", [](const Variable& variable) { return variable.start != nullptr; })
      .def_prop_ro("depth", [](const Variable& variable) {
        return (variable.var ? variable.var : variable.held.storage->array)->parent->depth;
      });
  nb::class_<Returned>(module, "Returned")
      .def_prop_ro("form", [](const Returned& returned) { return static_cast<int>(returned.form); })
      .def_ro("slot", &Returned::slot)
      .def_ro("in_output", &Returned::in_output)
      .def_ro("base", &Returned::base);
  nb::enum_<ir::Mode>(module, "Mode")
      .value("SERIAL", ir::Mode::Serial)
      .value("GRID", ir::Mode::Grid)
      .value("INDEPENDENT", ir::Mode::Independent);
  nb::enum_<ir::Reach>(module, "Reach")
      .value("EXAMPLE", ir::Reach::Example)
      .value("ANY_SIZE", ir::Reach::AnySize)
      .value("ANY_STRIDES", ir::Reach::AnyStrides);
  module.attr("UFUNCS") = ufunc_names();
}

void bind_state(Methods& def) {
  def(
      "add_source", +[](Emitter& e, std::string file, int line, int column, int end_column, std::string text) {
        auto& sources = e.b.function().context->sources;
        sources.push_back({std::move(file), line, column, end_column, std::move(text)});
        return sources.size() - 1;
      });
  def("locate", +[](Emitter& e, size_t source) { e.b.source = &e.b.context().sources.at(source); });
  def("refuse", +[](Emitter& e, const std::string& message, ErrorKind kind) { e.refuse(message, kind); });
  def("set_reach", +[](Emitter& e, ir::Reach reach) { e.b.function().context->reach = reach; });
  def("now", +[](Emitter& e) { return e.now(); });
  def("depth", +[](Emitter& e) { return e.b.depth(); });
  def("op_count", +[](Emitter& e) { return e.b.function().op_count(); });
  def("in_parallel_loop", +[](Emitter& e) { return e.parallel_loop() != nullptr; });
  def("is_decidable", +[](Emitter& e, const Value& value) { return !value.is_array() && e.decidable(value.scalar); });
  def(
      "add_argument", +[](Emitter& e, ir::Argument argument, std::string name) {
        argument.name = std::move(name);
        return add_argument(e, argument);
      });
  def("finish", +[](Emitter& e) { return e.finish(); });
  def("raise_unless", raise_unless)("add_results", add_results);
  def("written_arguments", written_arguments)("specialise", specialise);
}

void bind_schedule(Methods& def) {
  using Names = std::vector<std::string>;
  def(
      "add_schedule_step",
      +[](Emitter& e, std::string verb, Names names, std::vector<int64_t> numbers, std::string text) {
        e.b.function().context->schedule.push_back(
            {std::move(verb), std::move(names), std::move(numbers), std::move(text)});
      });
  def(
      "set_source_names", +[](Emitter& e, Names loops, Names values) {
        e.b.function().context->loop_names = std::move(loops);
        e.b.function().context->value_names = std::move(values);
      });
  def(
      "label", +[](Emitter& e, Value number, std::string name) {
        number.scalar = e.b.make(Kind::Assume, number.scalar->type, {number.scalar}, {.text = std::move(name)});
        return number;
      });
  def("assume", assume);
}

void bind_control(Methods& def) {
  def("make_steps", make_steps)("begin_for", begin_for)("begin_tile", begin_tile)("shift_tile", shift_tile);
  def("begin_while", begin_while)("continue_while", continue_while);
  def("begin_stoppable", begin_stoppable)("continue_stoppable", continue_stoppable);
  def("begin_if", begin_if)("is_idle_branch", is_idle_branch)("abandon", abandon);
  def("seal", +[](Emitter& e, const Value& copy, bool sealed) { e.copies.seal(copy.storage, sealed); });
  def("enter", +[](Emitter& e, int region) { e.b.enter(region); });
  def("end", end_region);
  def("common_type", common_type)("select_number", select_number)("declare", declare);
  def("same_type", +[](Emitter&, const Value& first, const Value& second) { return same_type(first, second); });
  def("read_variable", read_variable)("write_variables", write_variables)("accumulate_into", accumulate_into);
}

}  // namespace

void bind_frontend(nb::module_& module) {
  bind_types(module);
  Methods methods(
      nb::class_<Emitter>(module, "Emitter").def(nb::init<std::string, bool>()).def_rw("pinned", &Emitter::pinned));
  bind_state(methods);
  bind_schedule(methods);
  bind_control(methods);
  bind_lists(module, methods);
  bind_numpy(methods);
  bind_complex(methods);
  bind_linalg(methods);
  bind_reductions(methods);
  bind_order(methods);
}

}  // namespace tilery::python
