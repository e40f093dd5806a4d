// A kernel's parameters, and what the dispatcher reads from the arguments of one call.
#pragma once

#include <vector>

#include "leaf.h"

namespace tilery::python {

using Objects = std::span<PyObject* const>;

// Binds arguments as Python does.
class Parameters {
 public:
  // An inspect.Signature without **kwargs. It must outlive this.
  explicit Parameters(nb::handle signature);

  // One value for each parameter. `storage` and `rest` hold them, if they are not `arguments` as they stand.
  Objects bind(Objects arguments, PyObject* keywords, std::vector<PyObject*>& storage, nb::object& rest) const {
    if (!keywords && arguments.size() == all_.size() && positional_ == all_.size()) return arguments;
    bind_in_full(arguments, keywords, storage, rest);
    return storage;
  }

 private:
  struct Parameter {
    nb::object name;
    nb::handle default_value;
    bool takes_keyword;
  };

  void bind_in_full(Objects arguments, PyObject* keywords, std::vector<PyObject*>& bound, nb::object& rest) const;
  bool try_bind(Objects arguments, PyObject* keywords, std::vector<PyObject*>& bound, nb::object& rest) const;

  nb::handle signature_;
  std::vector<Parameter> all_;
  size_t positional_ = 0;
  bool has_rest_ = false;  // *args, which follows the positional parameters.
};

// All that a variant is specialised on before its guards: types, containers' structure and compile-time values.
struct Key {
  std::vector<uint64_t> words;
  std::vector<PyObject*> constants;

  bool operator==(const Key& other) const;
};

class Arguments {
 public:
  Arguments() = default;
  explicit Arguments(const nb::tuple& bound);

  void read(Objects bound);

  const Key& key() const { return key_; }
  std::span<Leaf> leaves() { return {leaves_.data(), count_}; }
  // Replaces whatever follows the call's own leaves. False if one of them is no longer a run-time value.
  bool append(Objects captured);
  void release() { held_.clear(); }

 private:
  void add(PyObject* value, int depth);
  bool add_leaf(PyObject* value);
  bool add_complex(PyObject* value);
  bool add_container(PyObject* value, int depth);
  void add_fields(PyObject* records);
  void open(nb::handle container, Py_ssize_t size, int depth);
  PyObject* hold(nb::object value);

  Key key_;
  std::vector<Leaf> leaves_;      // Only grows, since it is reused from call to call.
  std::vector<nb::object> held_;  // What another thread could take out of its container while the kernel runs.
  size_t own_count_ = 0;
  size_t count_ = 0;
};

// Whether a kernel compiled for one compile-time value serves the other.
bool same_constant(nb::handle first, nb::handle second);

// Whether a compile-time value is an array that DLPack may share.
inline bool is_foreign_array(nb::handle value) { return nb::hasattr(value.type(), "__dlpack__"); }

// Throws if a compile-time argument could change unnoticed, or is an array of a kind that kernels do not take.
void check_constant(nb::handle value);

}  // namespace tilery::python
