// Lane-stage IR through expand_math and LLVM, on every instruction set that this machine runs.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "codegen/codegen.h"
#include "ir/builder.h"
#include "ir/verify.h"
#include "transform/passes.h"

namespace tilery {
namespace {

using namespace ir;

class HostCode : public testing::TestWithParam<std::tuple<const char*, int>> {
 protected:
  void SetUp() override {
    if (!host_can_run(target)) GTEST_SKIP() << "this processor lacks the instructions";
  }

  Op* param(int number, DType dtype) { return b.make(Kind::Param, buffer_type(dtype), {}, {.param = number}); }
  Op* load(Op* array, Op* offset) {
    return b.make(Kind::LoadLanes, value_type(array->dtype(), lanes), {array, offset});
  }
  void store(Op* array, Op* value, Op* offset) { b.make(Kind::StoreLanes, {}, {array, value, offset}); }

  void run(std::initializer_list<void*> arrays) {
    const Function lowered = transform::expand_math(function, target);
    verify(lowered);
    std::vector<TyArgument> arguments;
    for (void* data : arrays) arguments.push_back({.data = data});
    const int stop = 0;
    TyCall call{.arguments = arguments.data(), .stop = &stop};
    const codegen::LoadedCode code(codegen::host_code(lowered, target, codegen::HostOutput::Object));
    ASSERT_EQ(code.entry()(&call), TY_OK);
  }

  template <class Out, class In>
  std::vector<Out> map(std::vector<In>& x, DType from, DType to, const std::function<Op*(Op*)>& compute) {
    x.resize((x.size() + lanes - 1) / lanes * lanes);
    std::vector<Out> y(x.size());
    Op* in = param(0, from);
    Op* out = param(1, to);
    b.loop(b.index(std::ssize(x) / lanes), Mode::Serial,
           [&](Op* i) { store(out, compute(load(in, b.mul(i, lanes))), b.mul(i, lanes)); });
    run({x.data(), y.data()});
    return y;
  }

  template <class Real>
  void expect_accurate(Kind kind, long double (*exact)(long double)) {
    using Limits = std::numeric_limits<Real>;
    using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
    std::vector<Real> x{0,
                        -Real{0},
                        1,
                        -1,
                        Limits::infinity(),
                        -Limits::infinity(),
                        Limits::quiet_NaN(),
                        Limits::max(),
                        Limits::min(),
                        Limits::denorm_min()};
    std::mt19937_64 random(1);
    std::uniform_real_distribution<Real> unit(-1, 1);
    for (int i = 0; i < 10000; ++i) {
      x.insert(x.end(), {std::bit_cast<Real>(static_cast<Bits>(random())), 2 * unit(random),
                         Real{0.85} * static_cast<Real>(Limits::max_exponent) * unit(random)});
    }
    const DType dtype = sizeof(Real) == 4 ? DType::F32 : DType::F64;
    const auto y = map<Real>(x, dtype, dtype, [&](Op* value) { return b.apply(kind, {value}); });
    for (size_t i = 0; i < x.size(); ++i) {
      const long double wanted = exact(x[i]);
      const auto rounded = static_cast<Real>(wanted);
      if (std::isnan(wanted)) {
        ASSERT_TRUE(std::isnan(y[i])) << x[i];
      } else if (y[i] != rounded) {
        const Real ulp = std::abs(rounded) - std::nextafter(std::abs(rounded), Real{-1});
        ASSERT_LE(std::abs(y[i] - wanted) / ulp, 4) << x[i];
      } else {
        ASSERT_EQ(std::signbit(y[i]), std::signbit(rounded)) << x[i];
      }
    }
  }

  Target target = target_named(std::get<0>(GetParam()));
  int lanes = std::get<1>(GetParam());
  Function function{std::make_shared<Context>(), Stage::Flat};
  Builder b{function};
};

TEST_P(HostCode, Exp32) { expect_accurate<float>(Kind::Exp, expl); }
TEST_P(HostCode, Exp64) { expect_accurate<double>(Kind::Exp, expl); }
TEST_P(HostCode, Log32) { expect_accurate<float>(Kind::Log, logl); }
TEST_P(HostCode, Log64) { expect_accurate<double>(Kind::Log, logl); }
TEST_P(HostCode, Tanh32) { expect_accurate<float>(Kind::Tanh, tanhl); }
TEST_P(HostCode, Tanh64) { expect_accurate<double>(Kind::Tanh, tanhl); }
TEST_P(HostCode, LibraryFunction) { expect_accurate<float>(Kind::Sin, sinl); }
TEST_P(HostCode, LibraryFunctionOfLargeArguments) { expect_accurate<float>(Kind::Asinh, asinhl); }

// Each number halfway between two 16-bit floats, and its neighbours, which would round to it in float32.
TEST_P(HostCode, Float64RoundsOnceTo16Bits) {
  std::vector<double> x;
  std::vector<uint16_t> wanted;
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double halfway = std::ldexp((bits & 0x3FF) + (exponent > 0 ? 1024.5 : 0.5), std::max(exponent, 1) - 25);
    x.insert(x.end(), {std::nextafter(halfway, 0), halfway, -std::nextafter(halfway, 1e9)});
    for (const int rounded : {int{bits}, (bits + 1) & ~1, (bits + 1) | 0x8000}) wanted.push_back(rounded);
  }
  const auto y = map<uint16_t>(x, DType::F64, DType::F16, [&](Op* value) { return b.cast(value, DType::F16); });
  wanted.resize(y.size());
  EXPECT_EQ(y, wanted);
}

TEST_P(HostCode, ShufflesManyVectors) {
  std::vector<int32_t> x(5 * static_cast<size_t>(lanes));
  std::iota(x.begin(), x.end(), 0);
  std::vector<int> order = x;
  std::ranges::shuffle(order, std::mt19937(1));
  Op* array = param(0, DType::I32);
  Ops vectors;
  for (int64_t i = 0; i < 5; ++i) vectors.push_back(load(array, b.index(i * lanes)));
  store(array, b.shuffle(vectors, {order.begin(), order.begin() + lanes}), b.index(0));
  store(array, b.shuffle(vectors, {order.begin() + lanes, order.end()}), b.index(lanes));
  run({x.data()});
  EXPECT_EQ(x, order);
}

TEST_P(HostCode, MaskedLanesAreZeroOrUntouched) {
  std::vector<int16_t> x(lanes, 7);
  std::vector<int16_t> loaded(lanes, 1);
  std::vector<int16_t> stored(lanes, 1);
  Op* is_odd = b.cast(b.mod(b.make(Kind::Iota, value_type(DType::Index, lanes), {}), 2), DType::Bool);
  Op* value = b.make(Kind::LoadLanes, value_type(DType::I16, lanes), {param(0, DType::I16), b.index(0), is_odd});
  store(param(1, DType::I16), value, b.index(0));
  b.make(Kind::StoreLanes, {}, {param(2, DType::I16), value, b.index(0), is_odd});
  run({x.data(), loaded.data(), stored.data()});
  for (int lane = 0; lane < lanes; ++lane) {
    EXPECT_EQ(loaded[lane], lane % 2 == 1 ? 7 : 0);
    EXPECT_EQ(stored[lane], lane % 2 == 1 ? 7 : 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Lanes, HostCode,
                         testing::Combine(testing::Values("cpu:x86-64", "cpu:x86-64-v3", "cpu:x86-64-v4"),
                                          testing::Values(1, 3, 32)));

}  // namespace
}  // namespace tilery
