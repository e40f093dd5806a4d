// One run of a C++ kernel's function. The public types are numbers of its entries.
#pragma once

#include <variant>

#include "frontend/variables.h"
#include "tilery/value.h"

namespace ty::detail {

namespace frontend = tilery::frontend;

tilery::DType native(DType dtype);

struct Recording {
  using Entry = std::variant<frontend::Value, frontend::Tile, frontend::Variable>;

  // It is this thread's current one while it lives.
  Recording(bool reorder, Line definition);
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  static Recording& current();

  uint64_t add(Entry entry);
  const Entry& entry(uint64_t id) const;

  Value wrap(frontend::Value value) { return Value(std::in_place, add(std::move(value))); }
  Tile wrap(frontend::Tile tile) { return Tile(add(tile)); }
  const frontend::Value& operator[](const Value& value) const { return std::get<frontend::Value>(entry(value.id_)); }
  const frontend::Tile& operator[](const Tile& tile) const { return std::get<frontend::Tile>(entry(tile.id_)); }
  frontend::Values operator[](const std::vector<Value>& values) const;

  // Runs the body of a loop or branch, after which what it made is gone.
  void within(const std::function<void()>& body);

  frontend::Emitter e;

 private:
  std::deque<std::optional<Entry>> entries_;
  uint64_t first_id_;
  Recording* outer_;
};

// Makes a line the source of what is recorded while this lives.
class Located {
 public:
  explicit Located(Line line);
  ~Located() { builder_.source = before_; }
  Located(const Located&) = delete;
  Located& operator=(const Located&) = delete;

 private:
  tilery::ir::Builder& builder_;
  const tilery::Source* before_;
};

}  // namespace ty::detail
