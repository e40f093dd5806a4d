#include "variant.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "array/evaluation.h"
#include "interrupts.h"
#include "torch_tensors.h"
#include "transform/pipeline.h"
#include "tuning.h"

namespace tilery::python {
namespace {

const ir::Function& program_of(nb::handle traced) { return nb::cast<const ir::Function&>(traced.attr("program")); }

void* stream_for(Placement placement, std::span<const Leaf> leaves) {
  if (placement.library != Library::Torch) return nullptr;
  void* stream = torch::current_stream(placement.device);
  if (stream && std::ranges::any_of(leaves, [](const Leaf& leaf) { return leaf.type.library == Library::Tilery; })) {
    throw UserError(ErrorKind::ValueError,
                    "an array from ty.to_device belongs to CUDA's default stream, and torch's current stream is "
                    "another. Convert the array with torch.from_dlpack.");
  }
  return stream;
}

}  // namespace

void* Frame::allocate_output(int64_t output, int64_t bytes) {
  if (!released_ || !outputs_.comes_from_torch(bytes)) return outputs_.allocate(output, bytes);
  retake_gil();
  void* memory = outputs_.allocate(output, bytes);
  release_gil();
  return memory;
}

void Frame::report(std::span<const int64_t> words) {
  const bool was_released = released_ != nullptr;
  retake_gil();
  reporter_(nb::bytes(reinterpret_cast<const char*>(words.data()), words.size_bytes()));
  if (was_released) release_gil();
}

void Frame::release_gil() {
  if (!released_) released_ = PyEval_SaveThread();
}

void Frame::retake_gil() {
  if (released_) parking_at_exit([this] { PyEval_RestoreThread(std::exchange(released_, nullptr)); });
}

void Frame::clear() {
  rest.reset();
  values.release();
  uploads_.clear();
  outputs_.clear();
}

Variant::Variant(nb::handle traced, Arguments& values, const Options& options)
    : key_(values.key()),
      dependencies_(nb::getattr(traced, "dependencies"), references_),
      result_(nb::getattr(traced, "result")),
      reporter_(nb::getattr(traced, "reporter")),
      defers_checks_(options.defers_checks),
      brevity_(program_of(traced)) {
  references_.append(traced.attr("result"));
  references_.append(reporter_);
  for (PyObject* constant : key_.constants) references_.append(nb::handle(constant));
  for (const nb::handle array : traced.attr("captured")) {
    references_.append(array);
    captured_.push_back(array.ptr());
  }

  const ir::Function& function = program_of(traced);
  expect(values.append(captured_) && values.leaves().size() == function.context->arguments.size(),
         "the tracer and the dispatcher see different arguments");
  const ir::Context& context = *function.context;
  placement_ =
      at_definition(context, [&] { return place(values.leaves(), captured_.size(), options.target, context); });
  read_operands(values.leaves(), function);
  if (is_gpu(placement_.device)) share_package_folders();
  machine_ = at_definition(
      context, [&] { return driver::machine_named(target_for(placement_, options.target), placement_.device); });
  selection_ = options.tunings->select(occasion_of(function, machine_.target, key_));
  driver::prefer(function, selection_.preferences);
  const ir::Function lane_stage = transform::lower(function, machine_.target);
  executable_ = at_definition(context, [&] { return std::make_unique<driver::Executable>(lane_stage, machine_); });
}

void Variant::read_operands(std::span<const Leaf> leaves, const ir::Function& function) {
  operands_ = driver::prototype_of(function).operands;
  for (size_t i = 0; i < leaves.size(); ++i) {
    const LeafType type = leaves[i].type;
    types_.push_back(type);
    if (!operands_[i].written) continue;
    written_.push_back(i);
    const std::string& name = function.context->arguments[i].name;
    if (!leaves[i].writable) {
      throw UserError(ErrorKind::ValueError,
                      fmt::format("assignment destination is read-only: the kernel writes '{}'. Pass a copy.", name),
                      driver::writers_of(function)[i]->source);
    }
    if (type.device != placement_.device) {
      throw UserError(ErrorKind::ValueError,
                      fmt::format("the kernel runs on {} and writes '{}', which is on the CPU. Move it to that device.",
                                  device_name(placement_.device), name),
                      driver::writers_of(function)[i]->source);
    }
  }
}

// A read-only array is refused only by a variant compiled for this call, since guards may decide what is written.
bool Variant::accepts(Arguments& values) const {
  if (!values.append(captured_)) return false;
  const std::span<const Leaf> leaves = values.leaves();
  for (size_t i = leaves.size() - captured_.size(); i < leaves.size(); ++i) {
    if (leaves[i].type != types_[i]) return false;
  }
  return std::ranges::all_of(written_, [&](size_t i) { return leaves[i].writable; });
}

void Variant::prepare(Frame& frame) const {
  const std::span<Leaf> leaves = frame.values.leaves();
  for (const size_t i : written_) {
    if (types_[i].library == Library::Tilery) array::before_writing(as_device_array(leaves[i].object)->buffer);
  }
  if (is_gpu(placement_.device)) {
    frame.stream = stream_for(placement_, leaves);
    for (Leaf& leaf : leaves.last(captured_.size())) {
      if (leaf.type.is_array && leaf.type.device == kCpu) {
        frame.uploads_.push_back(upload(leaf, placement_.device, frame.stream));
      }
    }
  }
  if (frame.argument_storage_.size() < leaves.size()) frame.argument_storage_.resize(leaves.size());
  if (frame.result_storage_.size() < result_.result_count()) frame.result_storage_.resize(result_.result_count());
  std::ranges::transform(leaves, frame.argument_storage_.begin(), [](const Leaf& leaf) {
    return TyArgument{leaf.data, leaf.shape.data(), leaf.strides.data(), leaf.scalar};
  });
  frame.arguments = frame.argument_storage_.data();
  frame.results = frame.result_storage_.data();
  frame.operands = operands_;
  frame.reporter_ = reporter_;
  frame.defers_checks = defers_checks_;
  frame.stop = nullptr;
  frame.outputs_.start(result_, placement_);
}

void Variant::mark_written(std::span<const Leaf> leaves) const {
  for (const size_t i : written_) {
    if (types_[i].library == Library::Torch) torch::mark_written(leaves[i].object);
  }
}

nb::object Variant::run(Frame& frame) const {
  if (!accepts(frame.values)) return {};
  prepare(frame);
  if (!selection_.serves(frame.arguments)) return {};
  if (!brevity_.holds_for(frame)) {
    if (!is_gpu(placement_.device)) frame.stop = watch_for_interrupts();
    frame.release_gil();
  }
  bool served = false;
  try {
    served = executable_->run(frame);
  } catch (const std::exception&) {
    frame.retake_gil();
    mark_written(frame.values.leaves());
    if (frame.stop && *frame.stop != 0 && PyErr_CheckSignals() != 0) throw nb::python_error();
    throw;
  }
  frame.retake_gil();
  if (!served) return {};
  mark_written(frame.values.leaves());
  return frame.outputs_.build(frame.result_storage_, frame.values.leaves());
}

std::pair<driver::Config, driver::Tuned> Variant::tune(nb::handle traced, Frame& frame, driver::Tunings& tunings,
                                                       driver::TuneOptions options) const {
  const ir::Function& function = program_of(traced);
  prepare(frame);
  options.earlier = selection_.preferences;
  options.report = [&, report = options.report](const driver::Progress& progress) {
    frame.retake_gil();
    const bool goes_on = report(progress);
    frame.release_gil();
    return goes_on;
  };
  driver::Tuned tuned;
  frame.release_gil();
  try {
    tuned = driver::tune(function, machine_, frame, options);
  } catch (const std::exception&) {
    frame.retake_gil();
    throw;
  }
  frame.retake_gil();
  return {tunings.remember(occasion_of(function, machine_.target, key_), tuned.search.best), std::move(tuned)};
}

}  // namespace tilery::python
