#include "results.h"

#include <algorithm>
#include <bit>

#include "torch_tensors.h"

namespace tilery::python {
namespace {

// Smaller tensors on the CPU gain nothing from the pool.
constexpr int64_t kSmallestPooledTensor = 64 << 10;

nb::object python_number(DType dtype, std::span<const TyResult> results) {
  const int64_t bits = results[0].offset;
  if (is_complex(dtype))
    return checked(PyComplex_FromDoubles(std::bit_cast<double>(bits), std::bit_cast<double>(results[1].offset)));
  if (dtype == DType::Bool) return nb::bool_((bits & 0xff) != 0);
  return checked(is_float(dtype) ? PyFloat_FromDouble(std::bit_cast<double>(bits)) : PyLong_FromLongLong(bits));
}

nb::object view_of(Library library, nb::handle base, const View& view, bool may_copy) {
  if (library == Library::Torch) return torch::view_of(base, view, may_copy);
  return library == Library::NumPy ? numpy::view_of(base, view) : to_python(with_view(*as_device_array(base), view));
}

// Whether a view has every element of a block of memory once, with no stride negative.
bool fills(const View& view, int64_t bytes) {
  int64_t filled = bytes_of(view.dtype);
  for (const int64_t extent : view.shape) filled *= extent;
  return view.offset == 0 && filled == bytes && is_dense(view.layout());
}

}  // namespace

ResultTemplate::Node ResultTemplate::parse(nb::handle traced) {
  if (PyTuple_Check(traced.ptr())) {
    Node tuple{.kind = Kind::Tuple, .value = traced.type()};
    for (const nb::handle item : traced) tuple.items.push_back(parse(item));
    return tuple;
  }
  if (traced.type().is(nb::module_::import_("tilery._trace").attr("Assembled"))) {
    return {
        .kind = Kind::Call, .value = nb::getattr(traced, "function"), .items = {parse(nb::getattr(traced, "parts"))}};
  }
  if (!traced.type().is(nb::module_::import_("tilery._trace").attr("Slot"))) return {.value = traced};

  Node slot{.kind = static_cast<Kind>(nb::cast<int>(nb::int_(traced.attr("kind")))),
            .dtype = dtype_named(text_of(traced.attr("dtype"))),
            .result = nb::cast<int>(traced.attr("index")),
            .rank = nb::cast<size_t>(traced.attr("rank"))};
  check_rank(static_cast<int64_t>(slot.rank));
  result_count_ = std::max<size_t>(result_count_, slot.result + 1);
  if (slot.kind == Kind::Number && is_complex(slot.dtype))
    result_count_ = std::max<size_t>(result_count_, slot.result + 2);
  if (slot.kind == Kind::Number) return slot;
  slot.views_output = nb::cast<bool>(traced.attr("base").attr("is_output"));
  slot.base = nb::cast<int64_t>(traced.attr("base").attr("number"));
  if (slot.views_output) {
    guesses_.resize(std::max<size_t>(guesses_.size(), slot.base + 1));
    guesses_[slot.base].dtype = slot.dtype;
  }
  return slot;
}

bool Outputs::comes_from_torch(int64_t bytes) const {
  return placement_.library == Library::Torch && (placement_.device != kCpu || bytes < kSmallestPooledTensor);
}

void* Outputs::allocate(int64_t number, int64_t bytes) {
  if (bytes < 0) throw runtime::out_of_memory(bytes, device_name(placement_.device));
  Output& output = outputs_.emplace_back(Output{number, bytes});
  if (comes_from_torch(bytes)) {
    allocate_from_torch(output);
  } else if (placement_.library != Library::Tilery) {
    output.host.reset(runtime::allocate_host(bytes));
    if (!output.host) throw runtime::out_of_memory(bytes, "the CPU");
    output.data = output.host.get();
  } else {
    output.buffer = std::make_shared<array::Buffer>(placement_.device);
    output.buffer->allocate(bytes);
    output.data = output.buffer->data;
  }
  return output.data;
}

void Outputs::allocate_from_torch(Output& output) const {
  expect(output.number < std::ssize(template_->guesses_), "an output is not returned");
  const ResultTemplate::Guess& guess = template_->guesses_[output.number];
  const int64_t stride = bytes_of(guess.dtype);
  const int64_t count = (output.bytes + stride - 1) / stride;
  const nb::object recipe =
      guess.bytes == output.bytes ? guess.recipe : torch::recipe_for({guess.dtype, 0, {&count, 1}, {&stride, 1}});
  torch::Allocation made = torch::allocate(recipe, placement_.device);
  alignas(64) static char nothing;
  output.array = std::move(made.tensor);
  output.data = made.data ? made.data : &nothing;
}

nb::object Outputs::build(std::span<const TyResult> results, std::span<const Leaf> leaves) {
  results_ = results;
  leaves_ = leaves;
  return build(template_->root_);
}

nb::object Outputs::build(const Node& node) {
  if (node.kind == Kind::Constant) return nb::borrow(node.value);
  if (node.kind == Kind::Tuple) return build_tuple(node);
  if (node.kind == Kind::Call) return node.value(build(node.items[0]));
  if (node.kind == Kind::Argument) return nb::borrow(leaves_[node.base].object);
  const TyResult& result = results_[node.result];
  if (node.kind == Kind::Number) return python_number(node.dtype, results_.subspan(node.result));

  const View view{node.dtype, result.offset, {result.shape, node.rank}, {result.strides, node.rank}};
  if (!node.views_output) return view_of(leaves_[node.base].type.library, leaves_[node.base].object, view, false);
  const auto output = std::ranges::find(outputs_.rbegin(), outputs_.rend(), node.base, &Output::number);
  expect(output != outputs_.rend(), "a result's output was not allocated");
  if (node.kind == Kind::Scalar && placement_.library == Library::NumPy) {
    return numpy::scalar_at(static_cast<char*>(output->data) + view.offset, node.dtype);
  }
  return view_of_output(*output, view);
}

nb::object Outputs::build_tuple(const Node& node) {
  nb::object tuple = checked(PyTuple_New(std::ssize(node.items)));
  for (Py_ssize_t i = 0; i < std::ssize(node.items); ++i) {
    PyTuple_SetItem(tuple.ptr(), i, build(node.items[i]).release().ptr());
  }
  return node.value.is(tuple.type()) ? tuple : tuple.type().attr("__new__")(node.value, tuple);
}

nb::object Outputs::view_of_output(Output& output, const View& view) const {
  if (!output.claimed) {
    const DType dtype = template_->guesses_[output.number].dtype;
    if (view.dtype == dtype && fills(view, output.bytes)) {
      claim(output, view);
      return output.array;
    }
    const int64_t stride = bytes_of(dtype);
    const int64_t count = output.bytes / stride;
    claim(output, {dtype, 0, {&count, 1}, {&stride, 1}});
  }
  return view_of(placement_.library, output.array, view, true);
}

void Outputs::claim(Output& output, const View& view) const {
  output.claimed = true;
  if (placement_.library == Library::NumPy) {
    output.array = numpy::adopt(std::move(output.host), view);
  } else if (output.buffer) {
    output.array = to_python(with_view({.buffer = std::move(output.buffer)}, view));
  } else if (output.host) {
    output.array = torch::adopt(std::move(output.host), view);
  } else if (ResultTemplate::Guess& guess = template_->guesses_[output.number];
             torch::restride(output.array, view) || guess.bytes != output.bytes) {
    guess.recipe = torch::recipe_for(view);
    guess.bytes = output.bytes;
  }
}

}  // namespace tilery::python
