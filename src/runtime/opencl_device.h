// The OpenCL library and the one device that this process uses.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <mutex>

#include "runtime/library.h"
#include "runtime/opencl.h"

namespace tilery::runtime::opencl {

struct Api {
  void* library;
#define TILERY_IMPORT(name) decltype(&cl##name) name = Symbol(library, "cl" #name)
  TILERY_IMPORT(GetPlatformIDs);
  TILERY_IMPORT(GetDeviceIDs);
  TILERY_IMPORT(GetDeviceInfo);
  TILERY_IMPORT(CreateContext);
  TILERY_IMPORT(CreateCommandQueue);
  TILERY_IMPORT(CreateProgramWithSource);
  TILERY_IMPORT(BuildProgram);
  TILERY_IMPORT(GetProgramBuildInfo);
  TILERY_IMPORT(ReleaseProgram);
  TILERY_IMPORT(CreateKernel);
  TILERY_IMPORT(SetKernelArg);
  TILERY_IMPORT(ReleaseKernel);
  TILERY_IMPORT(CreateBuffer);
  TILERY_IMPORT(ReleaseMemObject);
  TILERY_IMPORT(EnqueueWriteBuffer);
  TILERY_IMPORT(EnqueueReadBuffer);
  TILERY_IMPORT(EnqueueNDRangeKernel);
  TILERY_IMPORT(Finish);
#undef TILERY_IMPORT
};

struct Release {
  void operator()(cl_mem buffer) const;
  void operator()(cl_kernel kernel) const;
  void operator()(cl_program program) const;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

void check(cl_int status, const char* action);

class Device {
 public:
  // A UserError if there is none, or if the process has forked since it was opened.
  static Device& get();

  Owned<cl_program> build(const std::string& source) const;
  Owned<cl_mem> allocate(int64_t bytes) const;
  // Both wait for what was queued before, and for the copy.
  void write(cl_mem buffer, int64_t offset, const void* from, int64_t bytes) const;
  void read(void* to, cl_mem buffer, int64_t offset, int64_t bytes) const;

  const Api api;
  Properties properties;
  cl_command_queue queue = nullptr;
  std::mutex launching;  // A kernel object holds its arguments until it is queued.

 private:
  Device();

  cl_device_id id_ = nullptr;
  cl_context context_ = nullptr;
  std::string build_options_ = "-cl-std=CL1.2 -w";
};

}  // namespace tilery::runtime::opencl
