// What device source shares between launches, and what it refuses.
#include <gmock/gmock.h>

#include "codegen/codegen.h"
#include "ir/builder.h"

namespace tilery {
namespace {

using namespace ir;
using testing::HasSubstr;
using testing::ThrowsMessage;

class DeviceSource : public testing::Test {
 protected:
  void launch(const std::function<void(Op* thread)>& body) {
    body(b.begin(Kind::Launch, {}, {b.index(2)}, {.count = 32})->body().args[1]);
    b.end();
  }

  void fill(int param, DType dtype) {
    Op* array = b.make(Kind::Param, buffer_type(dtype), {}, {.param = param});
    launch([&](Op* thread) { b.store(array, b.cast(thread, dtype), {thread}); });
  }

  Op* shared_bytes(int64_t count) { return b.alloc(DType::U8, {b.index(count)}, {.space = Space::Shared}); }
  std::vector<DeviceKernel> kernels() const { return codegen::interface_of(function, target).kernels; }

  Target target = target_named("cuda:sm_80");
  Function function{std::make_shared<Context>(), Stage::Lane};
  Builder b{function};
};

TEST_F(DeviceSource, EqualLaunchesShareAKernel) {
  fill(0, DType::F32);
  fill(1, DType::I32);
  fill(2, DType::F32);
  EXPECT_NE(kernels()[0].symbol, kernels()[1].symbol);
  EXPECT_EQ(kernels()[0].symbol, kernels()[2].symbol);
}

TEST_F(DeviceSource, SharedMemoryIsReusedOnlyAfterABarrier) {
  for (const bool waits : {true, false}) {
    launch([&](Op* thread) {
      Op* first = shared_bytes(65536);
      b.store(first, b.cast(thread, DType::U8), {thread});
      if (waits) b.make(Kind::Barrier, {}, {});
      b.make(Kind::Free, {}, {first});
      shared_bytes(1024);
    });
  }
  EXPECT_EQ(kernels()[0].dynamic_shared_bytes, 65536);
  EXPECT_EQ(kernels()[1].dynamic_shared_bytes, 65536 + 1024);
}

TEST_F(DeviceSource, RefusesTooMuchSharedMemory) {
  launch([&](Op*) { shared_bytes(target.shared_bytes + 1); });
  EXPECT_THAT([&] { codegen::device_source(function, target); }, ThrowsMessage<UserError>(HasSubstr("shared memory")));
}

TEST_F(DeviceSource, NeedsFloat64OnlyWhereItIsUsed) {
  target = target_named("opencl");
  target.has_float64 = false;
  fill(0, DType::F32);
  EXPECT_THAT(codegen::device_source(function, target), testing::Not(HasSubstr("double")));
  fill(1, DType::F64);
  EXPECT_THAT([&] { codegen::device_source(function, target); }, ThrowsMessage<UserError>(HasSubstr("no float64")));
}

}  // namespace
}  // namespace tilery
