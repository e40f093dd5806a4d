// OpenCL 1.2 has buffers and no addresses. Host code is given the arrays' own host addresses, so that its guards on
// alignment and overlap hold as they are, and each address is mapped to a buffer and an offset when it is used.
#include "runtime/opencl.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/call.h"
#include "runtime/memory_pool.h"
#include "runtime/opencl_device.h"

namespace tilery::runtime::opencl {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kFirstScratchAddress = int64_t{1} << 60;  // Above any of the host's.

// NOLINTNEXTLINE(performance-no-int-to-ptr)
char* pointer(int64_t address) { return reinterpret_cast<char*>(address); }

// Copies each element of `layout` from `distance` bytes beyond it.
void copy_elements(const Layout& layout, int64_t distance, int64_t address, size_t axis = 0) {
  if (axis == layout.shape.size()) {
    std::memcpy(pointer(address), pointer(address + distance), layout.item_bytes);
  } else if (axis + 1 == layout.shape.size() && layout.strides[axis] == layout.item_bytes) {
    std::memcpy(pointer(address), pointer(address + distance), layout.item_bytes * layout.shape[axis]);
  } else {
    for (int64_t i = 0; i < layout.shape[axis]; ++i) {
      copy_elements(layout, distance, address + i * layout.strides[axis], axis + 1);
    }
  }
}

bool has_gaps(const Layout& layout) {
  const Footprint bytes = footprint(layout);
  const int64_t filled =
      std::accumulate(layout.shape.begin(), layout.shape.end(), layout.item_bytes, std::multiplies());
  return filled != bytes.end - bytes.begin || overlaps_itself(layout);
}

class OpenClCall final : public Call {
 public:
  OpenClCall(Caller& caller, const Interface& interface, std::span<const Owned<cl_kernel>> kernels)
      : Call(caller, interface), kernels_(kernels) {}

 private:
  struct Region {
    int64_t end;
    int64_t origin;  // The address that the buffer's first byte stands for.
    Owned<cl_mem> buffer;
  };

  struct Place {
    cl_mem buffer = nullptr;
    cl_long offset = 0;
  };

  void add_region(Footprint bytes) {
    const int64_t origin = bytes.begin / kAlignment * kAlignment;
    regions_[bytes.begin] = {bytes.end, origin, device_.allocate(bytes.end - origin)};
  }

  // An empty array lies in no region, and is never accessed.
  Place locate(int64_t address) const {
    const auto after = regions_.upper_bound(address);
    if (after == regions_.begin()) return {};
    const Region& region = std::prev(after)->second;
    return address < region.end ? Place{region.buffer.get(), address - region.origin} : Place{};
  }

  // Not done until the guards have passed. Arguments whose footprints meet share a buffer.
  void upload_arguments() {
    if (std::exchange(uploaded_, true)) return;
    caller_.before_waiting();
    std::vector<Footprint> footprints;
    for (int64_t i = 0; i < std::ssize(caller_.operands); ++i) {
      if (const Footprint bytes = footprint(caller_.layout(i)); bytes.begin < bytes.end) footprints.push_back(bytes);
    }
    std::ranges::sort(footprints, {}, &Footprint::begin);
    for (auto next = footprints.begin(); next != footprints.end();) {
      Footprint bytes = *next++;
      for (; next != footprints.end() && next->begin < bytes.end; ++next) bytes.end = std::max(bytes.end, next->end);
      add_region(bytes);
      const Place place = locate(bytes.begin);
      device_.write(place.buffer, place.offset, pointer(bytes.begin), bytes.end - bytes.begin);
    }
  }

  void download(void* to, Footprint bytes) const {
    const Place place = locate(bytes.begin);
    device_.read(to, place.buffer, place.offset, bytes.end - bytes.begin);
  }

  // What lies between a view's elements may be another thread's, so it is left alone.
  void download_argument(const Layout& layout) const {
    const Footprint bytes = footprint(layout);
    if (!has_gaps(layout)) return download(pointer(bytes.begin), bytes);
    const std::unique_ptr<void, ReleaseHost> staging(allocate_host(bytes.end - bytes.begin));
    if (!staging) throw out_of_memory(bytes.end - bytes.begin, "the CPU");
    download(staging.get(), bytes);
    copy_elements(layout, reinterpret_cast<int64_t>(staging.get()) - bytes.begin, layout.address);
  }

  void throw_if_failed() {
    if (!failure_buffer_) return;
    TyFailure found{};
    device_.read(&found, failure_buffer_.get(), 0, sizeof found);
    if (found.check == 0) return;
    download_written();
    throw error_of(found, interface_);
  }

  void download_written() const {
    for (int64_t i = 0; i < std::ssize(caller_.operands); ++i) {
      if (caller_.operands[i].written) download_argument(caller_.layout(i));
    }
  }

  void* allocate(int64_t bytes) override {
    if (bytes < 0 || bytes >= kFirstScratchAddress) throw out_of_memory(bytes, "the OpenCL device");
    const int64_t address = next_scratch_;
    add_region({address, address + bytes});
    next_scratch_ += (bytes / kAlignment + 1) * kAlignment;
    return pointer(address);
  }

  // OpenCL keeps a buffer until the kernels that use it have run.
  void release(void* memory) override { regions_.erase(reinterpret_cast<int64_t>(memory)); }

  void* allocate_output(int64_t output, int64_t bytes) override {
    void* memory = caller_.allocate_output(output, bytes);
    const auto address = reinterpret_cast<int64_t>(memory);
    if (bytes > 0) add_region(outputs_.emplace_back(Footprint{address, address + bytes}));
    return memory;
  }

  void launch(int64_t kernel, int64_t groups, const int64_t* parameters) override {
    upload_arguments();
    const DeviceKernel& description = interface_.kernels[kernel];
    if (description.can_fail && !failure_buffer_) {
      const TyFailure none{};
      failure_buffer_ = device_.allocate(sizeof none);
      device_.write(failure_buffer_.get(), 0, &none, sizeof none);
    }

    const std::scoped_lock lock(device_.launching);
    cl_uint count = 0;
    const auto pass = [&](const auto& value) {
      check(device_.api.SetKernelArg(kernels_[kernel].get(), count++, 8, static_cast<const void*>(&value)),
            "pass a kernel its arguments");
    };
    const auto pass_address = [&](Place place) { pass(place.buffer), pass(place.offset); };
    for (const DeviceKernel::Parameter kind : description.parameters) {
      const int64_t value = *parameters++;
      kind == DeviceKernel::Parameter::Address ? pass_address(locate(value)) : pass(value);
    }
    if (description.can_fail) pass_address({failure_buffer_.get(), 0});
    const size_t local = description.threads;
    const size_t global = local * groups;
    check(device_.api.EnqueueNDRangeKernel(device_.queue, kernels_[kernel].get(), 1, nullptr, &global, &local, 0,
                                           nullptr, nullptr),
          "launch a kernel");
  }

  void read(void* to, const void* from, int64_t bytes) override {
    upload_arguments();
    throw_if_failed();
    download(to, {reinterpret_cast<int64_t>(from), reinterpret_cast<int64_t>(from) + bytes});
  }

  void finish() override {
    if (!uploaded_) return;
    check(device_.api.Finish(device_.queue), "run a kernel");
    throw_if_failed();
    download_written();
    for (const Footprint& output : outputs_) download(pointer(output.begin), output);
  }

  Device& device_ = Device::get();
  std::span<const Owned<cl_kernel>> kernels_;
  std::map<int64_t, Region> regions_;  // By first address.
  std::vector<Footprint> outputs_;
  Owned<cl_mem> failure_buffer_;
  int64_t next_scratch_ = kFirstScratchAddress;
  bool uploaded_ = false;
};

class OpenClProgram final : public Program {
 public:
  OpenClProgram(TyEntry entry, Interface interface, const std::string& source)
      : entry_(entry), interface_(std::move(interface)) {
    if (interface_.kernels.empty()) return;
    const Device& device = Device::get();
    const Owned<cl_program> program = device.build(source);  // Its kernels keep it alive.
    for (const DeviceKernel& kernel : interface_.kernels) {
      cl_int status = CL_SUCCESS;
      kernels_.emplace_back(device.api.CreateKernel(program.get(), kernel.symbol.c_str(), &status));
      check(status, "find a kernel");
    }
  }

  bool run(Caller& caller) const override { return OpenClCall(caller, interface_, kernels_).run(entry_); }

 private:
  TyEntry entry_;
  Interface interface_;
  std::vector<Owned<cl_kernel>> kernels_;
};

}  // namespace

std::unique_ptr<Program> load(TyEntry entry, Interface interface, const std::string& source) {
  return std::make_unique<OpenClProgram>(entry, std::move(interface), source);
}

}  // namespace tilery::runtime::opencl
