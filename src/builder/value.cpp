#include <fmt/core.h>

#include "builder/recording.h"
#include "frontend/arrays.h"
#include "frontend/assignment.h"
#include "frontend/control.h"
#include "frontend/dtypes.h"
#include "frontend/python_numbers.h"
#include "frontend/views.h"
#include "tilery/functions.h"

namespace ty {

namespace frontend = tilery::frontend;
using detail::Located;
using detail::Recording;
using frontend::python_number;
using tilery::ir::Mode;

namespace {

Recording& r() { return Recording::current(); }

frontend::Items items_of(const Subscript& subscript) {
  const auto part = [](const std::optional<Value>& value) { return value ? std::optional(r()[*value]) : std::nullopt; };
  frontend::Items items;
  for (const Subscript::Item& item : subscript.items) {
    if (const auto* value = std::get_if<Value>(&item)) items.emplace_back(r()[*value]);
    if (const auto* tile = std::get_if<Tile>(&item)) items.emplace_back(r()[*tile]);
    if (const auto* slice = std::get_if<Slice>(&item))
      items.emplace_back(frontend::Slice{part(slice->start), part(slice->stop), part(slice->step)});
    if (std::holds_alternative<NewAxis>(item)) items.emplace_back(frontend::NewAxis{});
    if (std::holds_alternative<Ellipsis>(item)) items.emplace_back(frontend::Ellipsis{});
  }
  return items;
}

const frontend::Value& array_of(const Value& value) {
  if (!r()[value].is_array()) r().e.refuse("a number cannot be indexed or changed; keep it in a ty::Variable");
  return r()[value];
}

void update(const Value& array, std::string_view function, const Value& value) {
  frontend::update_item(r().e, array_of(array), {frontend::Ellipsis{}}, function, r()[value], true);
}

const frontend::Variable& variable_of(uint64_t id) { return std::get<frontend::Variable>(r().entry(id)); }

frontend::Steps steps_to(const Value& stop) { return frontend::make_steps(r().e, r()[0], r()[stop], r()[1]); }

void loop(const frontend::Steps& steps, Mode mode, const Body& body) {
  r().within([&] { body(r().wrap(frontend::begin_for(r().e, steps, mode, ""))); });
  frontend::end_region(r().e);
}

void tile_loop(const frontend::Steps& steps, int64_t size, Mode mode, const std::function<void(const Tile&)>& body) {
  if (size < 0) r().e.refuse("a tile's size must be positive", tilery::ErrorKind::ValueError);
  r().within([&] { body(r().wrap(frontend::begin_tile(r().e, steps, size, mode, ""))); });
  frontend::end_region(r().e);
}

Mode tile_mode() { return r().e.parallel_loop() ? Mode::Serial : Mode::Grid; }

}  // namespace

Value::Value(bool number) : id_(r().add(python_number(r().e.b.boolean(number)))) {}
Value::Value(int64_t number) : id_(r().add(python_number(r().e.b.index(number)))) {}
Value::Value(double number)
    : id_(r().add(python_number(r().e.b.real(tilery::ir::value_type(tilery::DType::F64), number)))) {}

int Value::rank() const { return r()[*this].rank(); }

Value Value::shape(int axis) const {
  return r().wrap(python_number(r()[*this].axes[frontend::normalise_axis(r().e, axis, rank())].extent));
}

Place Value::operator[](const Subscript& subscript) const { return {*this, subscript}; }

void Value::operator+=(const Value& other) const { update(*this, "add", other); }
void Value::operator-=(const Value& other) const { update(*this, "subtract", other); }
void Value::operator*=(const Value& other) const { update(*this, "multiply", other); }
void Value::operator/=(const Value& other) const { update(*this, "divide", other); }

void Value::require(DType dtype, int rank, bool is_array) const {
  const frontend::Value& value = r()[*this];
  const tilery::DType wanted = detail::native(dtype);
  if (frontend::result_type({value}) == wanted && value.rank() == rank && value.is_array() == is_array) return;
  r().e.refuse(fmt::format("expected {} {}, not {}; convert it with ty::astype, or change the declaration",
                           is_array ? fmt::format("a Tensor of rank {} and type", rank) : "a Scalar of type",
                           info(wanted).name, frontend::type_name(value)),
               tilery::ErrorKind::TypeError);
}

Value Tile::begin() const { return r().wrap(python_number(r()[*this].begin)); }
Value Tile::size() const { return r().wrap(python_number(r()[*this].size)); }
Value Tile::end() const { return begin() + size(); }
Value Tile::index() const { return r().wrap(frontend::arange(r().e, r()[begin()], r()[end()], r()[1], {})); }
Tile Tile::operator+(const Value& distance) const {
  return r().wrap(frontend::shift_tile(r().e, r()[*this], r()[distance]));
}

Place::operator Value() && {
  const Located here(subscript_.line);
  return r().wrap(frontend::get_item(r().e, array_of(array_), items_of(subscript_)));
}

void Place::operator=(const Value& value) && {  // NOLINT(misc-unconventional-assign-operator)
  const Located here(subscript_.line);
  frontend::set_item(r().e, array_of(array_), items_of(subscript_), r()[value]);
}

void Place::update(std::string_view function, const Value& value) const {
  const Located here(subscript_.line);
  frontend::update_item(r().e, array_of(array_), items_of(subscript_), function, r()[value], true);
}

Variable::Variable(const Value& first) : id_(r().add(frontend::declare(r().e, r()[first], r().e.b.depth(), ""))) {
  *this = first;
}

Variable::operator Value() const { return r().wrap(frontend::read_variable(r().e, variable_of(id_))); }

Variable& Variable::operator=(const Value& value) {
  const frontend::Value& held = variable_of(id_).held;
  if (r()[value].is_array()) r().e.refuse("a ty::Variable holds a number; write to an array in place instead");
  if (frontend::result_type({held, r()[value]}) != frontend::result_type({held})) {
    r().e.refuse(fmt::format("a ty::Variable that began as {} cannot hold {}; convert one of them with ty::astype",
                             frontend::type_name(held), frontend::type_name(r()[value])),
                 tilery::ErrorKind::TypeError);
  }
  frontend::write_variables(r().e, {variable_of(id_)}, {r()[value]}, {});
  return *this;
}

void Variable::update(std::string_view function, const Value& value) {
  if (!frontend::accumulate_into(r().e, variable_of(id_), function, r()[value]))
    *this = ufunc(function, {*this, value});
}

void range(const Value& start, const Value& stop, const Value& step, const Body& body, Line line) {
  const Located here(line);
  loop(frontend::make_steps(r().e, r()[start], r()[stop], r()[step]), Mode::Serial, body);
}

void grid(const Value& extent, const Body& body, Line line) {
  const Located here(line);
  loop(steps_to(extent), Mode::Grid, body);
}

void tile(const Value& extent, const std::function<void(const Tile&)>& body, int64_t size, Line line) {
  const Located here(line);
  tile_loop(steps_to(extent), size, tile_mode(), body);
}

void tile(const Value& rows, const Value& columns, const std::function<void(const Tile&, const Tile&)>& body,
          Line line) {
  const Located here(line);
  const Mode mode = tile_mode();
  const frontend::Steps across = steps_to(columns);
  tile_loop(steps_to(rows), 0, mode,
            [&](const Tile& i) { tile_loop(across, 0, mode, [&](const Tile& j) { body(i, j); }); });
}

void when(const Value& condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  frontend::begin_if(r().e, r()[condition]);
  r().within(then);
  r().e.b.enter(1);
  if (otherwise) r().within(otherwise);
  frontend::end_region(r().e);
}

void repeat_while(const std::function<Value()>& condition, const std::function<void()>& body) {
  frontend::begin_while(r().e);
  r().within([&] { frontend::continue_while(r().e, r()[condition()]); });
  r().within(body);
  frontend::end_region(r().e);
}

void check(const Value& condition, std::string_view message, Line line) {
  const Located here(line);
  r().e.check(frontend::python_bool(r().e, r()[condition]).scalar, tilery::ErrorKind::AssertionError,
              frontend::Message(message));
}

}  // namespace ty
