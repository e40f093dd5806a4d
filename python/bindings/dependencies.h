// The globals, cells and attributes that a kernel read while it was traced.
#pragma once

#include <vector>

#include "bindings.h"

namespace tilery::python {

class Dependencies {
 public:
  // From Traced.dependencies. Everything that is referred to is appended to `owner`, which must outlive this.
  Dependencies(nb::handle traced, nb::list& owner);

  // Whether each still has the value that was seen.
  bool hold() const;

 private:
  struct Entry {
    PyObject* holder;
    PyObject* name;
    PyObject* value;  // Null if there was none.
    bool operator==(const Entry&) const = default;
  };

  std::vector<Entry> items_;
  std::vector<Entry> attributes_;
};

}  // namespace tilery::python
