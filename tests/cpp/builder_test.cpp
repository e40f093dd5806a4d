// The C++ front end, through its public headers.
#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "support/dlpack_types.h"
#include "tilery/tilery.h"

namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Numbers = ty::Tensor<const double, 1>;
using Written = ty::Tensor<double, 1>;

template <class Call>
void expect_error(const Call& call, const char* words) {
  EXPECT_THAT(call, ThrowsMessage<ty::Error>(HasSubstr(words)));
}

TEST(Builder, ViewsAndSeveralResults) {
  const ty::Kernel kernel([](const Numbers& x, const ty::Scalar<double>& by) {
    return std::tuple<Written, Numbers, ty::Scalar<int64_t>, ty::Scalar<double>>{
        cumsum(x * by), ty::Value(x[ty::Slice{1}]), x.shape(0), sum(x)};
  });
  const double numbers[] = {1, 2, 3, 4, 5, 6};
  const auto [running, rest, length, total] = kernel({numbers + 5, {3}, {-2}}, 0.5);
  EXPECT_EQ(running(2), 6);
  EXPECT_EQ(rest.data(), numbers + 3);
  EXPECT_EQ(rest.stride(0), -2);
  EXPECT_EQ(length, 3);
  EXPECT_EQ(total, 12);
}

TEST(Builder, VariablesCrossLoopsAndBranches) {
  const ty::Kernel collatz([](const ty::Tensor<int32_t, 1>& steps) {
    ty::grid(steps.shape(0), [&](const ty::Value& i) {
      ty::Variable n(i + 1);
      ty::Variable count(0);
      ty::repeat_while([&] { return n != 1; },
                       [&] {
                         ty::when(n % 2 == 0, [&] { n = floor_divide(n, 2); }, [&] { n = 3 * n + 1; });
                         count += 1;
                       });
      steps[i] = count;
    });
  });
  std::vector<int32_t> steps(30);
  collatz({steps.data(), {30}});
  EXPECT_EQ(steps[0], 0);
  EXPECT_EQ(steps[26], 111);
}

TEST(Builder, ChecksAndRacesNameTheirLine) {
  double numbers[] = {1, 2, 3};
  const ty::Kernel pick(
      [](const Numbers& x, const ty::Scalar<int32_t>& at) -> ty::Scalar<double> { return ty::Value(x[at]); });
  EXPECT_EQ(pick({numbers, {3}}, -1), 3);
  expect_error([&] { pick({numbers, {3}}, 3); }, "builder_test.cpp\", line");
  const ty::Kernel shift(
      [](const Written& x) { ty::grid(x.shape(0) - 1, [&](const ty::Value& i) { x[i + 1] = x[i]; }); });
  expect_error([&] { shift({numbers, {3}}); }, "iteration");
  const ty::Kernel last([](const Numbers& x) -> ty::Scalar<double> {
    ty::Variable seen(0.0);
    ty::grid(x.shape(0), [&](const ty::Value& i) { seen = x[i]; });
    return ty::Value(seen);
  });
  expect_error([&] { last({numbers, {3}}); }, "iteration");
}

TEST(Builder, MistakesAreRefused) {
  const double numbers[] = {1, 2, 3};
  const ty::View<const double, 1> x(numbers, {3});
  expect_error([&] { ty::Kernel([](const Numbers& y) { y[0] = 1; })(x); }, "read-only");
  expect_error([&] { ty::Kernel([](const Numbers& y) -> ty::Tensor<float, 1> { return y + 1; })(x); }, "float32");
  expect_error([&] { ty::Kernel([](const Numbers& y) { ty::ufunc("nothing", {y}); })(x); }, "no function");
  expect_error([] { ty::Value(1); }, "only within");
  const auto leaking = [](const Numbers& y) {
    std::optional<ty::Value> kept;
    ty::range(3, [&](const ty::Value& i) { kept.emplace(y[i]); });
    exp(kept.value());
  };
  expect_error([&] { ty::Kernel{leaking}(x); }, "outside the loop");
}

TEST(Builder, ThreadsShareAKernel) {
  const ty::Kernel total([](const Numbers& x) -> ty::Scalar<double> { return sum(x); });
  const std::vector<double> ones(4000, 1);
  std::vector<double> found(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int k = 0; k < 8; ++k) threads.emplace_back([&, k] { found[k] = total({ones.data(), {100 * k}, {k % 3}}); });
  }
  EXPECT_EQ(std::accumulate(found.begin(), found.end(), 0.0), 2800);
}

// With the members of dlpack.h's DLManagedTensorVersioned.
struct Managed {
  struct {
    uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(Managed*);
  uint64_t flags;
  struct {
    void* data;
    struct {
      int32_t device_type, device_id;
    } device;
    int32_t ndim;
    tilery::dlpack::DataType dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
  } dl_tensor;
};

TEST(Builder, AResultOutlivesItsViewThroughDlpack) {
  const double numbers[] = {1, 2, 3};
  auto* managed = ty::Kernel([](const Numbers& x) -> Written { return -x; })({numbers, {3}}).to_dlpack<Managed>();
  EXPECT_EQ((ty::View<double, 1>::from_dlpack(managed->dl_tensor)(2)), -3);
  expect_error([&] { ty::View<float, 1>::from_dlpack(managed->dl_tensor); }, "another rank or element type");
  managed->deleter(managed);
}

}  // namespace
