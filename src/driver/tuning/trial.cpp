#include "driver/tuning/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "driver/tuning/search.h"
#include "target/target.h"

namespace tilery::driver {
namespace {

using ir::Kind;
using ir::Op;

constexpr double kSampleSeconds = 1e-3;
// A briefer call is run once before it is timed, since the caches and threads are as another program left them.
constexpr double kWarmedSeconds = 5e-3;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

int64_t address_of(const void* memory) { return reinterpret_cast<int64_t>(memory); }

void* host_memory(int64_t bytes) {
  void* memory = runtime::allocate_host(bytes);
  if (!memory) throw runtime::out_of_memory(bytes, "the CPU");
  return memory;
}

}  // namespace

Trial::Trial(const ir::Function& traced, const Machine& machine, const runtime::Caller& caller)
    : context_(*traced.context),
      gpu_(machine.target.backend == Backend::Cuda ? machine.device : -1),
      tolerance_(tolerance_for(traced)),
      argument_storage_(caller.arguments, caller.arguments + caller.operands.size()),
      is_read_(caller.operands.size()) {
  survey(traced);
  arguments = argument_storage_.data();
  operands = caller.operands;
  results = result_storage_.data();
  stream = caller.stream;
  fence_ = allocate(1);
  copy_arguments(caller);
}

void Trial::survey(const ir::Function& traced) {
  walk(traced.body(), [&](const Op* op) {
    if (op->has(ir::kReads) && ir::array_of(op)->is(Kind::Param)) is_read_[ir::array_of(op)->attrs.param] = true;
    if (op->is(Kind::Alloc) && op->attrs.space == ir::Space::Output) output_types_[op->attrs.slot] = op->dtype();
    if (!op->is(Kind::Result)) return;
    result_storage_.resize(std::max<size_t>(result_storage_.size(), op->attrs.slot + 1));
    if (op->operands[0]->type.form == ir::Form::Value) number_types_[op->attrs.slot] = op->operands[0]->dtype();
  });
}

void Trial::copy_arguments(const runtime::Caller& caller) {
  std::vector<std::pair<Footprint, int>> arrays;
  for (int param = 0; param < std::ssize(operands); ++param) {
    const Footprint bytes = footprint(caller.layout(param));
    if (bytes.begin < bytes.end) arrays.emplace_back(bytes, param);
  }
  std::ranges::sort(arrays, {}, [](const auto& array) { return array.first.begin; });
  for (const auto& [bytes, param] : arrays) {
    if (copies_.empty() || copies_.back().original.end <= bytes.begin) copies_.push_back({bytes});
    copies_.back().original.end = std::max(copies_.back().original.end, bytes.end);
    copies_.back().params.push_back(param);
  }
  std::erase_if(copies_, [&](const Copy& copy) {
    return std::ranges::none_of(copy.params, [&](int param) { return operands[param].written; });
  });
  for (Copy& copy : copies_) {
    copy.block = allocate(copy.original.end - copy.original.begin + kPageBytes);
    copy.offset = (copy.original.begin - address_of(copy.block.data)) & (kPageBytes - 1);
    for (const int param : copy.params) {
      void*& data = argument_storage_[param].data;
      data = copy.block.data + copy.offset + (address_of(data) - copy.original.begin);
      feeds_itself_ |= is_read_[param];
    }
  }
}

Trial::Block Trial::allocate(int64_t bytes) const {
  Block block{bytes};
  if (gpu_ < 0) {
    block.host.reset(host_memory(bytes));
    block.data = static_cast<char*>(block.host.get());
  } else {
    if (bytes < 0) throw runtime::out_of_memory(bytes, "the GPU");
    block.device = std::make_unique<runtime::cuda::Memory>(gpu_, bytes, stream);
    block.data = block.device->data();
  }
  return block;
}

// What a kernel leaves unwritten must not look like a difference.
void* Trial::allocate_output(int64_t output, int64_t bytes) {
  const Block& block = outputs_[output] = allocate(bytes);
  if (clears_outputs_) block.device ? block.device->clear(bytes) : static_cast<void>(std::memset(block.data, 0, bytes));
  return block.data;
}

Trial::HostMemory Trial::download(const Block& block, int64_t offset, int64_t bytes) {
  HostMemory memory(host_memory(bytes));
  if (block.device) {
    block.device->read(memory.get(), offset, bytes);
  } else {
    std::memcpy(memory.get(), block.data + offset, bytes);
  }
  return memory;
}

void Trial::wait() const {
  if (fence_.device) fence_.device->read(nullptr, 0, 0);
}

void Trial::restore() const {
  for (const auto& [original, params, block, offset] : copies_) {
    const auto* from = reinterpret_cast<const void*>(original.begin);  // NOLINT(performance-no-int-to-ptr)
    if (block.device) {
      block.device->copy(offset, from, original.end - original.begin);
    } else {
      std::memcpy(block.data + offset, from, original.end - original.begin);
    }
  }
}

void Trial::run(const Executable& program) {
  outputs_.clear();
  expect(program.run(*this), "a kernel's guards refuse the copy of the call that it was compiled for");
}

// A kernel that feeds on its own output would drift into other work: subnormals, a sorted array, an index out of range.
double Trial::timed(const Executable& program, int64_t calls) {
  clears_outputs_ = false;
  const int64_t together = feeds_itself_ ? 1 : calls;
  const double began = now();
  double seconds = 0;
  int64_t done = 0;
  for (; done < calls && (done == 0 || now() - began < 4 * kSampleSeconds); done += together) {
    if (feeds_itself_) restore();
    wait();
    const double start = now();
    for (int64_t call = 0; call < together; ++call) run(program);
    wait();
    seconds += now() - start;
  }
  return std::max(seconds / static_cast<double>(done), 1e-9);
}

Trial::Snapshot Trial::snapshot(const Executable& program) {
  restore();
  std::ranges::fill(result_storage_, TyResult{});
  clears_outputs_ = true;
  run(program);
  Snapshot taken{.results = result_storage_};
  for (const Copy& copy : copies_) {
    taken.copies.push_back(download(copy.block, copy.offset, copy.original.end - copy.original.begin));
  }
  for (const auto& [slot, block] : outputs_) taken.outputs[slot] = {download(block, 0, block.bytes), block.bytes};
  return taken;
}

std::vector<std::string> Trial::differences(const Snapshot& found) const {
  std::vector<std::string> names;
  const auto same_run = [&](const void* expected, const void* other, int64_t bytes, DType dtype) {
    const int64_t stride = bytes_of(dtype);
    const int64_t count = bytes / stride;
    return agrees({address_of(expected), stride, {&count, 1}, {&stride, 1}}, address_of(other) - address_of(expected),
                  dtype, false, tolerance_);
  };
  for (size_t i = 0; i < copies_.size(); ++i) {
    const int64_t expected = address_of(expected_.copies[i].get());
    for (const int param : copies_[i].params) {
      const ir::Argument& argument = context_.arguments[param];
      Layout array = layout(param);
      array.address += expected - address_of(copies_[i].block.data + copies_[i].offset);
      if (operands[param].written && !agrees(array, address_of(found.copies[i].get()) - expected, argument.dtype,
                                             argument.byte_swapped, tolerance_)) {
        names.push_back(fmt::format("argument '{}'", argument.name));
      }
    }
  }
  for (const auto& [slot, expected] : expected_.outputs) {
    const auto other = found.outputs.find(slot);
    const auto dtype = output_types_.find(slot);
    if (other == found.outputs.end() || other->second.second != expected.second ||
        !same_run(expected.first.get(), other->second.first.get(), expected.second,
                  dtype == output_types_.end() ? DType::U8 : dtype->second)) {
      names.push_back(fmt::format("returned array {}", slot));
    }
  }
  for (int64_t slot = 0; slot < std::ssize(found.results); ++slot) {
    const TyResult& expected = expected_.results[slot];
    const TyResult& other = found.results[slot];
    const auto number = number_types_.find(slot);
    if (number == number_types_.end() ? std::memcmp(&expected, &other, sizeof other) != 0
                                      : !same_run(&expected, &other, bytes_of(number->second), number->second)) {
      names.push_back(fmt::format("result {}", slot));
    }
  }
  return names;
}

// Where the order of atomics shows, the untuned program differs from itself, and no candidate is to blame.
void Trial::check(const Executable& program) {
  std::vector<std::string> names = differences(snapshot(program));
  const auto is_unchecked = [&](const std::string& name) { return unchecked_.contains(name); };
  if (std::ranges::all_of(names, is_unchecked)) return;
  for (const std::string& name : differences(snapshot(*first_))) unchecked_.insert(name);
  std::erase_if(names, is_unchecked);
  if (!names.empty()) throw Rejected(names[0] + " differs from the untuned kernel's");
}

Timer Trial::admit(std::shared_ptr<const Executable> program) {
  if (first_) {
    check(*program);
  } else {
    expected_ = snapshot(*program);
    first_ = program;
  }
  return [this, program = std::move(program), last = 0.0]() mutable {
    if (last < kWarmedSeconds) {
      const double single = timed(*program, 1);
      if (last == 0 && single >= kWarmedSeconds) return last = single;
      if (last == 0) last = single;
    }
    return last = timed(*program, std::max<int64_t>(1, std::llround(kSampleSeconds / last)));
  };
}

}  // namespace tilery::driver
