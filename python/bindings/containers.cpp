#include "containers.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory>

#include "numpy_arrays.h"

namespace tilery::python {
namespace {

// What has been worked out about the last few objects, which it keeps alive so that their addresses stay theirs.
template <class Facts>
class Recent {
 public:
  Facts get(nb::handle key, Facts (*work_out)(nb::handle)) {
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.first.is(key); });
    if (found != entries_.end()) return found->second;
    Entry entry{nb::borrow(key), work_out(key)};
    Facts facts = entry.second;
    std::swap(entries_[next_++ % entries_.size()], entry);
    return facts;
  }

 private:
  using Entry = std::pair<nb::object, Facts>;
  std::array<Entry, 32> entries_;
  size_t next_ = 0;
};

nb::object field_names(nb::handle type) {
  const nb::module_ dataclasses = nb::module_::import_("dataclasses");
  if (!dataclasses.attr("is_dataclass")(type).is(Py_True)) return {};
  nb::list names;
  for (const nb::handle field : dataclasses.attr("fields")(type)) names.append(field.attr("name"));
  return nb::tuple(names);
}

struct Block {
  nb::object dtype;
  int64_t offset;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

using Blocks = std::shared_ptr<const std::vector<Block>>;

Blocks blocks_in(nb::handle dtype) {
  std::vector<Block> blocks;
  for (const nb::handle block : nb::module_::import_("tilery._records").attr("blocks_in")(dtype)) {
    blocks.push_back({block.attr("dtype"), nb::cast<int64_t>(block.attr("offset")),
                      nb::cast<std::vector<int64_t>>(block.attr("shape")),
                      nb::cast<std::vector<int64_t>>(block.attr("strides"))});
  }
  return std::make_shared<const std::vector<Block>>(std::move(blocks));
}

}  // namespace

nb::object dataclass_fields(nb::handle value) {
  if ((PyType_GetFlags(Py_TYPE(value.ptr())) & Py_TPFLAGS_HEAPTYPE) == 0) return {};
  static auto& recent = *new Recent<nb::object>;
  return recent.get(value.type(), field_names);
}

nb::object other_attributes(nb::handle value, nb::handle fields) {
  static PyObject* const name = PyUnicode_InternFromString("__dict__");
  const nb::object own = nb::getattr(value, name, nb::none());
  if (!PyDict_Check(own.ptr()) || nb::len(own) <= nb::len(fields)) return {};
  nb::dict others;
  for (const auto [key, item] : nb::borrow<nb::dict>(own)) {
    if (PySequence_Contains(fields.ptr(), key.ptr()) == 0) others[key] = item;
  }
  return others;
}

std::vector<nb::object> blocks_of(nb::handle records) {
  static auto& recent = *new Recent<Blocks>;
  const Blocks blocks = recent.get(numpy::dtype_of_array(records), blocks_in);
  std::vector<nb::object> views;
  for (const Block& block : *blocks)
    views.push_back(numpy::view_within(records, block.dtype, block.offset, block.shape, block.strides));
  return views;
}

}  // namespace tilery::python
