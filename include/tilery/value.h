// What a kernel's function computes with. It runs once for each compilation, and records what it does to these.
#pragma once

#include <functional>
#include <optional>
#include <source_location>
#include <variant>
#include <vector>

#include "tilery/view.h"

namespace ty {

using Line = std::source_location;
class Place;
struct Subscript;

namespace detail {
struct Recording;
}

// A number or an array, typed by NumPy's rules. C++ numbers take the type of what they meet, as Python's do. It cannot
// be rebound, since a loop's body runs only once: use a Variable, or write to an array.
class TILERY_API Value {
 public:
  Value(bool number);
  Value(int64_t number);
  Value(double number);
  template <std::integral T>
  Value(T number) : Value(static_cast<int64_t>(number)) {}
  Value(const Value&) = default;
  Value& operator=(const Value&) = delete;
  ~Value() = default;

  int rank() const;
  Value shape(int axis) const;
  Place operator[](const Subscript& subscript) const;

  // Arrays are updated in place.
  void operator+=(const Value& other) const;
  void operator-=(const Value& other) const;
  void operator*=(const Value& other) const;
  void operator/=(const Value& other) const;

 protected:
  void require(DType dtype, int rank, bool is_array) const;

 private:
  friend struct detail::Recording;
  explicit Value(std::in_place_t /*tag*/, uint64_t id) : id_(id) {}

  uint64_t id_;
};

// A kernel's parameters and results have these two types. Converting a Value checks it.
template <class T, int Rank>
class Tensor : public Value {
 public:
  Tensor(const Value& value) : Value(value) { require(dtype_of<T>(), Rank, true); }
};

template <class T>
class Scalar : public Value {
 public:
  Scalar(const Value& value) : Value(value) { require(dtype_of<T>(), 0, false); }
};

// One iteration of ty::tile. It indexes like a slice.
class TILERY_API Tile {
 public:
  Value begin() const;
  Value end() const;
  Value size() const;
  Value index() const;
  Tile operator+(const Value& distance) const;

 private:
  friend struct detail::Recording;
  explicit Tile(uint64_t id) : id_(id) {}

  uint64_t id_;
};

struct Slice {
  std::optional<Value> start{}, stop{}, step{};
};
struct NewAxis {};
struct Ellipsis {};

// One item, or several in braces: x[i], x[{i, Slice{1, -1}}].
struct Subscript {
  using Item = std::variant<Value, Tile, Slice, NewAxis, Ellipsis>;

  Subscript(std::initializer_list<Item> all, Line at = Line::current()) : items(all), line(at) {}
  template <class T>
    requires std::is_constructible_v<Item, T>
  Subscript(T&& item, Line at = Line::current()) : items{Item(std::forward<T>(item))}, line(at) {}

  std::vector<Item> items;
  Line line;
};

// Subscripted elements, to be read or written at once. Keep what is read in a Value, not with `auto`.
class TILERY_API Place {
 public:
  Place(const Place&) = delete;
  ~Place() = default;

  operator Value() &&;
  // NOLINTBEGIN(misc-unconventional-assign-operator): it stores, and has nothing to give back.
  void operator=(const Value& value) &&;
  void operator=(Place&& other) && noexcept(false) { std::move(*this) = Value(std::move(other)); }  // NOLINT
  // NOLINTEND(misc-unconventional-assign-operator)
  void operator+=(const Value& value) && { update("add", value); }
  void operator-=(const Value& value) && { update("subtract", value); }
  void operator*=(const Value& value) && { update("multiply", value); }
  void operator/=(const Value& value) && { update("divide", value); }
  // `function` names a ufunc of two operands.
  void update(std::string_view function, const Value& value) const;

 private:
  friend class Value;
  Place(const Value& array, Subscript subscript) : array_(array), subscript_(std::move(subscript)) {}

  Value array_;
  Subscript subscript_;
};

// A number that changes in loops and branches, and keeps its first value's type. In a parallel loop it may only be
// accumulated into.
class TILERY_API Variable {
 public:
  explicit Variable(const Value& first);
  Variable(const Variable&) = delete;
  ~Variable() = default;

  operator Value() const;
  Variable& operator=(const Value& value);
  Variable& operator=(const Variable& other) { return *this = Value(other); }  // NOLINT(*-self-assignment)
  void operator+=(const Value& value) { update("add", value); }
  void operator-=(const Value& value) { update("subtract", value); }
  void operator*=(const Value& value) { update("multiply", value); }
  void update(std::string_view function, const Value& value);

 private:
  uint64_t id_;
};

using Body = std::function<void(const Value&)>;

// In order.
TILERY_API void range(const Value& start, const Value& stop, const Value& step, const Body& body,
                      Line line = Line::current());
inline void range(const Value& stop, const Body& body, Line line = Line::current()) { range(0, stop, 1, body, line); }
// In parallel. Nest them for several axes.
TILERY_API void grid(const Value& extent, const Body& body, Line line = Line::current());
// In parallel, unless it is within another parallel loop. A `size` of zero leaves that to the compiler.
TILERY_API void tile(const Value& extent, const std::function<void(const Tile&)>& body, int64_t size = 0,
                     Line line = Line::current());
TILERY_API void tile(const Value& rows, const Value& columns, const std::function<void(const Tile&, const Tile&)>& body,
                     Line line = Line::current());
TILERY_API void when(const Value& condition, const std::function<void()>& then,
                     const std::function<void()>& otherwise = {});
TILERY_API void repeat_while(const std::function<Value()>& condition, const std::function<void()>& body);
// An AssertionError unless the condition holds.
TILERY_API void check(const Value& condition, std::string_view message, Line line = Line::current());

}  // namespace ty
