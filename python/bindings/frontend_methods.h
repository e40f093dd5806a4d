// Binds functions of the front end as methods of _core.Emitter, converting their arguments by type.
#pragma once

#include <nanobind/stl/pair.h>

#include <utility>

#include "frontend/arrays.h"
#include "frontend/reductions.h"
#include "frontend_convert.h"

namespace tilery::python {

using namespace frontend;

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

void bind_lists(nb::module_& module, Methods& def);
void bind_numpy(Methods& def);
void bind_shapes(Methods& def);
void bind_complex(Methods& def);
void bind_linalg(Methods& def);
void bind_reductions(Methods& def);
void bind_order(Methods& def);

}  // namespace tilery::python
