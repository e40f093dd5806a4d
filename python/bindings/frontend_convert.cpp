#include "frontend_convert.h"

#include <algorithm>

#include "frontend/arrays.h"
#include "ir/complex.h"

namespace tilery::python {

using namespace frontend;

namespace {

Value python_integer(Emitter& e, nb::handle object) {
  if (int64_t number = 0; nb::try_cast(object, number)) return python_number(e.b.index(number));
  if (uint64_t number = 0; nb::try_cast(object, number)) {
    return python_number(e.b.constant({DType::U64, static_cast<int64_t>(number)}));
  }
  e.refuse("a Python int in a kernel has 64 bits, and this one does not fit; write it as a float",
           ErrorKind::OverflowError);
}

std::optional<Value> slice_part(Emitter& e, nb::handle slice, const char* name) {
  const nb::object part = slice.attr(name);
  return part.is_none() ? std::nullopt : std::optional(to_value(e, part));
}

}  // namespace

Value to_value(Emitter& e, nb::handle object, std::optional<DType> dtype) {
  if (nb::isinstance<Value>(object)) return nb::cast<const Value&>(object);
  if (nb::isinstance<nb::bool_>(object)) return python_number(e.b.boolean(nb::cast<bool>(object)));
  if (nb::isinstance<nb::int_>(object)) return python_integer(e, object);
  if (nb::isinstance<nb::float_>(object))
    return python_number(e.b.real(ir::value_type(DType::F64), nb::cast<double>(object)));
  if (PyComplex_Check(object.ptr())) {
    const auto part = [&](double value) { return e.b.real(ir::value_type(DType::F64), value); };
    return python_number(
        make_complex(e.b, part(PyComplex_RealAsDouble(object.ptr())), part(PyComplex_ImagAsDouble(object.ptr()))));
  }
  if (nb::isinstance<nb::tuple>(object) || nb::isinstance<nb::list>(object)) {
    Values parts;
    for (const nb::handle part : object) parts.push_back(to_value(e, part, dtype));
    return stack(e, parts, 0, dtype);
  }
  if (nb::isinstance<Tile>(object)) e.refuse("a tile is not a number; use its .index, .begin, .end or .size");
  const nb::object described = nb::module_::import_("tilery._trace.values").attr("describe_type")(object);
  e.refuse("expected a number or an array here, not " + nb::cast<std::string>(described));
}

Values to_values(Emitter& e, nb::handle objects) {
  Values values;
  for (const nb::handle object : objects) values.push_back(to_value(e, object));
  return values;
}

Items to_items(Emitter& e, nb::handle items) {
  Items result;
  for (const nb::handle item : items) {
    if (item.is_none()) {
      result.emplace_back(NewAxis{});
    } else if (item.is(Py_Ellipsis)) {
      result.emplace_back(Ellipsis{});
    } else if (nb::isinstance<nb::slice>(item)) {
      result.emplace_back(
          Slice{slice_part(e, item, "start"), slice_part(e, item, "stop"), slice_part(e, item, "step")});
    } else if (nb::isinstance<Tile>(item)) {
      result.emplace_back(nb::cast<Tile>(item));
    } else {
      result.emplace_back(to_value(e, item));
    }
  }
  return result;
}

DType to_dtype(const Emitter& e, nb::handle name) {
  const auto text = nb::cast<std::string>(name);
  const DTypeInfo* found = std::ranges::find(kDTypes, text, &DTypeInfo::name);
  if (found == std::end(kDTypes))
    e.refuse("dtype " + text +
             " is not supported; use bool, an integer, a float of up to 64 bits, complex64 or complex128");
  return static_cast<DType>(found - kDTypes);
}

ErrorKind to_error_kind(nb::handle name) {
  const std::string_view* found = std::ranges::find(kErrorNames, nb::cast<std::string_view>(name));
  expect(found != std::end(kErrorNames), "unknown kind of error");
  return static_cast<ErrorKind>(found - kErrorNames);
}

nb::object from_value(const Value& value) {
  if (!value.weak || !value.scalar || !value.scalar->is(Kind::Const)) return nb::cast(value, nb::rv_policy::copy);
  const ir::Constant constant{value.dtype, value.scalar->attrs.bits};
  if (value.dtype == DType::Bool) return nb::bool_(constant.bits != 0);
  if (value.dtype == DType::U64) return nb::int_(static_cast<uint64_t>(constant.bits));
  return is_float(value.dtype) ? nb::object(nb::float_(constant.real())) : nb::object(nb::int_(constant.bits));
}

}  // namespace tilery::python
