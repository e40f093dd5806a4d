// The front end's functions, as methods of _core.Emitter.
#include <nanobind/stl/pair.h>

#include <utility>

#include "frontend/arguments.h"
#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/control.h"
#include "frontend/dtypes.h"
#include "frontend/linalg.h"
#include "frontend/python_numbers.h"
#include "frontend/ufuncs.h"
#include "frontend/variables.h"
#include "frontend/views.h"
#include "frontend_convert.h"
#include "ir/text.h"

namespace tilery::python {

using namespace frontend;

namespace {

template <class T>
T convert(Emitter& e, nb::handle object) {
  if constexpr (std::is_same_v<T, Value>) {
    return to_value(e, object);
  } else if constexpr (std::is_same_v<T, Values>) {
    return to_values(e, object);
  } else if constexpr (std::is_same_v<T, Ops>) {
    return as_shape(e, to_values(e, object));
  } else if constexpr (std::is_same_v<T, Items>) {
    return to_items(e, object);
  } else if constexpr (std::is_same_v<T, DType>) {
    return to_dtype(e, object);
  } else if constexpr (std::is_same_v<T, ErrorKind>) {
    return to_error_kind(object);
  } else if constexpr (std::is_same_v<T, Over>) {
    return {nb::cast<std::optional<std::vector<int>>>(object[0]), nb::cast<bool>(object[1])};
  } else if constexpr (std::is_same_v<T, std::optional<Value>> || std::is_same_v<T, std::optional<DType>>) {
    return object.is_none() ? T() : T(convert<typename T::value_type>(e, object));
  } else if constexpr (std::is_same_v<T, nb::handle>) {
    return object;
  } else {
    return nb::cast<T>(object);
  }
}

template <class Result, class... Parameters, size_t... k>
nb::object call(Result (*function)(Emitter&, Parameters...), Emitter& e, const nb::args& args,
                std::index_sequence<k...>) {
  expect(args.size() == sizeof...(k), "wrong number of arguments for the front end");
  const auto result = [&] { return function(e, convert<std::decay_t<Parameters>>(e, args[k])...); };
  if constexpr (std::is_void_v<Result>) {
    result();
    return nb::none();
  } else if constexpr (std::is_same_v<Result, Value>) {
    return from_value(result());
  } else {
    return nb::cast(result());
  }
}

class Methods {
 public:
  explicit Methods(nb::class_<Emitter> emitter) : emitter_(std::move(emitter)) {}

  template <class Result, class... Parameters>
  Methods& operator()(const char* name, Result (*function)(Emitter&, Parameters...)) {
    return add(name, [function](Emitter& e, const nb::args& args) {
      return call(function, e, args, std::index_sequence_for<Parameters...>{});
    });
  }

 private:
  // One type of callable, since each costs nanobind much code.
  Methods& add(const char* name, std::function<nb::object(Emitter&, const nb::args&)> method) {
    emitter_.def(name, [method = std::move(method)](Emitter& e, const nb::args& args) { return method(e, args); });
    return *this;
  }

  nb::class_<Emitter> emitter_;
};

nb::object shape_of(const Value& value) {
  nb::list extents;
  for (Op* extent : value.shape()) extents.append(from_value(python_number(extent)));
  return nb::tuple(extents);
}

// `parts` are strings and integers.
void raise_unless(Emitter& e, const Value& condition, ErrorKind kind, nb::handle parts) {
  Message message;
  for (const nb::handle part : parts) {
    if (nb::isinstance<nb::str>(part)) {
      message << nb::cast<std::string_view>(part);
    } else {
      message << as_index(e, to_value(e, part), "a number in a message");
    }
  }
  e.check(python_bool(e, condition).scalar, kind, message);
}

Value make_array(Emitter& e, nb::handle object, std::optional<DType> dtype) {
  Value value = to_value(e, object, dtype);
  if (value.is_array() && !nb::isinstance<Value>(object)) return value;
  return as_array(e, astype(e, value, dtype.value_or(result_type({value}))));
}

void bind_types(nb::module_& module) {
  nb::class_<ir::Function>(module, "Program").def("__str__", [](const ir::Function& function) {
    return ir::print(function);
  });
  nb::class_<Value>(module, "Value")
      .def_prop_ro("dtype", [](const Value& value) { return info(value.dtype).name; })
      .def_ro("weak", &Value::weak)
      .def_prop_ro("is_array", &Value::is_array)
      .def_prop_ro("rank", &Value::rank)
      .def_prop_ro("shape", shape_of)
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
  def("enter", +[](Emitter& e, int region) { e.b.enter(region); });
  def("end", end_region);
  def("common_type", common_type)("select_number", select_number)("declare", declare);
  def("same_type", +[](Emitter&, const Value& first, const Value& second) { return same_type(first, second); });
  def("read_variable", read_variable)("write_variables", write_variables)("accumulate_into", accumulate_into);
}

void bind_numpy(Methods& def) {
  def("value", +[](Emitter&, const Value& value) { return value; })("array", make_array);
  def("result_type", +[](Emitter&, const Values& values) { return info(result_type(values)).name; });
  def(
      "empty", +[](Emitter& e, const Ops& shape, DType dtype, const std::optional<Value>& like) {
        return empty(e, shape, dtype, like ? spacing_of({*like}) : std::vector<int64_t>{});
      });
  def("broadcast_to", broadcast_view);
  def("full", full)("arange", arange)("linspace", linspace)("eye", eye)("stack", stack)("reshape", reshape)("astype",
                                                                                                            astype);
  def("transpose", transpose)("swap_axes", swap_axes)("expand_dims", expand_dims)("flip", flip);
  def("get_item", get_item)("set_item", set_item)("update_item", update_item)("write_out", write_out);
  def("update_at", update_at)("atomic", atomic);
  def("ufunc", ufunc)("operator", apply_operator)("where", where)("clip", clip)("round_to", round_to);
  def("math_function", math_function)("python_bool", python_bool)("python_int", python_int);
  def("python_float", python_float)("python_item", python_item);
  def("reduce", frontend::reduce)("mean", mean)("variance", variance)("find_extreme", find_extreme)("norm", norm);
  def("matmul", matmul)("dot", dot)("det", det)("inv", inv)("solve", solve)("cross", cross)("outer", outer);
  def("diagonal", diagonal)("diag", diag);
}

}  // namespace

void bind_frontend(nb::module_& module) {
  bind_types(module);
  Methods methods(
      nb::class_<Emitter>(module, "Emitter").def(nb::init<std::string, bool>()).def_rw("pinned", &Emitter::pinned));
  bind_state(methods);
  bind_schedule(methods);
  bind_control(methods);
  bind_numpy(methods);
}

}  // namespace tilery::python
