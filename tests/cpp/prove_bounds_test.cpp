#include <gtest/gtest.h>

#include "helpers.h"
#include "trace.h"

namespace tilery::test {
namespace {

using ir::Kind;

// A loop over %a whose `body` computes %at, which then subscripts `array`.
ir::Function proven(std::string_view body, char array, Call call = {}, std::string_view prologue = "") {
  const std::string text = fmt::format(
      "for %n {{\n(%i)\n{}\n%j = subscript %at %{} : index [flags=2]\n"
      "store %{} %one %j\n}}",
      body, array == 'a' ? 'n' : 'm', array);
  return apply(transform::prove_bounds, kernel(text, call, prologue));
}

bool serves(const ir::Function& function, Call call) {
  return Trace(function, kernel("", call).context->arguments).served;
}

TEST(ProveBounds, NeedsNoGuardWhereNoCallFails) {
  const ir::Function reversed = proven("%x = sub %n %i : index\n%at = sub %x %1 : index", 'a');
  EXPECT_EQ(count(reversed, Kind::Subscript) + count(reversed, Kind::Guard) + count(reversed, Kind::Select), 0);
}

TEST(ProveBounds, TestsOncePerLaunch) {
  const ir::Function function = proven("%at = mul %i %2 : index", 'b', {.n = 4, .m = 7});
  EXPECT_EQ(count(function, Kind::Subscript), 0);
  EXPECT_TRUE(serves(function, {.n = 500, .m = 999}));
  EXPECT_FALSE(serves(function, {.n = 500, .m = 998}));
}

TEST(ProveBounds, KeepsTheCheckForCallsThatFail) {
  const ir::Function function = proven("%at = add %i %0 : index", 'b', {.n = 9, .m = 8});
  EXPECT_EQ(count(function, Kind::Subscript), 1);
  EXPECT_FALSE(serves(function, {.n = 8, .m = 8}));
}

TEST(ProveBounds, GuardsCannotBeFooledByOverflow) {
  const ir::Function function = proven("%at = add %i %k : index", 'b', {.n = 4, .m = 8, .k = 2});
  EXPECT_EQ(count(function, Kind::Subscript) + count(function, Kind::Select), 0);
  EXPECT_TRUE(serves(function, {.n = 4, .m = 8, .k = 4}));
  for (const int64_t k : {int64_t{5}, int64_t{-1}, INT64_MAX, INT64_MAX - 2, INT64_MIN}) {
    EXPECT_FALSE(serves(function, {.n = 4, .m = 8, .k = k})) << k;
  }
}

TEST(ProveBounds, KeepsAWrapThatHappens) {
  const ir::Function function = proven("%at = sub %i %1 : index", 'a');
  EXPECT_EQ(count(function, Kind::Subscript) + count(function, Kind::Guard), 0);
  EXPECT_EQ(Trace(function, function.context->arguments).touches[0].element[0], 7);
}

TEST(ProveBounds, KnowsARemainder) {
  const ir::Function function = proven("%x = sub %i %1 : index\n%at = mod %x %n : index", 'a');
  EXPECT_EQ(count(function, Kind::Subscript) + count(function, Kind::Guard) + count(function, Kind::Select), 0);
}

TEST(ProveBounds, BoundsAProductOfVariables) {
  const ir::Function function = proven("%at = mul %i %k : index", 'b', {.n = 4, .m = 10, .k = 3});
  EXPECT_EQ(count(function, Kind::Subscript) + count(function, Kind::Select), 0);
  EXPECT_TRUE(serves(function, {.n = 2, .m = 10, .k = 9}));
  for (const int64_t k : {int64_t{4}, int64_t{-1}, INT64_MAX / 3 + 1}) {
    EXPECT_FALSE(serves(function, {.n = 4, .m = 10, .k = k})) << k;
  }
}

TEST(ProveBounds, LeavesAGatherChecked) {
  const ir::Function function = proven("%key = load %keys %i : i64\n%at = cast %key : index", 'b');
  EXPECT_EQ(count(function, Kind::Subscript), 1);
  EXPECT_EQ(count(function, Kind::Guard), 0);
}

TEST(ProveBounds, ProvesAGatherOfBytes) {
  constexpr std::string_view kBody = "%key = load %keys %i : i64\n%byte = cast %key : u8\n%at = cast %byte : index";
  const ir::Function function = proven(kBody, 'b', {.m = 256});
  EXPECT_EQ(count(function, Kind::Subscript), 0);
  EXPECT_FALSE(serves(function, {.m = 255}));
}

TEST(ProveBounds, UsesAnEarlierCheckButNotTheCheckItself) {
  const ir::Function function = proven(R"(
    %key = load %keys %i : i64
    %at = cast %key : index
    %low = le %0 %at : bool
    %high = lt %at %m : bool
    %both = and %low %high : bool
    check %both)",
                                       'b');
  EXPECT_EQ(count(function, Kind::Check), 1);
  EXPECT_EQ(count(function, Kind::Subscript) + count(function, Kind::Select), 0);
}

TEST(ProveBounds, IgnoresACheckThatMayNotHaveRun) {
  const ir::Function function = proven(R"(
    %key = load %keys %i : i64
    %at = cast %key : index
    %first = eq %i %0 : bool
    if %first {
      %early = subscript %at %m : index
    } {
    })",
                                       'b');
  EXPECT_EQ(count(function, Kind::Subscript), 2);
}

TEST(ProveBounds, SeesThroughAnAffineTensor) {
  const ir::Function function = apply(transform::prove_bounds, kernel(R"(
    %arange = tensor %n : tensor i64 {
    (%t)
      %number = cast %t : i64
      yield %number
    }
    each %n [mode=array] {
    (%i)
      %key = load %arange %i : i64
      %at = cast %key : index
      %j = subscript %at %n : index [flags=2]
      store %a %one %j
    })"));
  EXPECT_EQ(count(function, Kind::Subscript) + count(function, Kind::Guard) + count(function, Kind::Select), 0);
}

TEST(ProveBounds, DoesNotSeeThroughACastThatWraps) {
  EXPECT_EQ(count(proven("%byte = cast %i : i8\n%at = cast %byte : index", 'a'), Kind::Subscript), 1);
}

TEST(ProveBounds, SettlesTheClippingOfSlices) {
  const ir::Function function =
      apply(transform::prove_bounds, kernel(R"(
    for %inner {
    (%i)
      %end = add %i %2 : index
      %stop = min %end %n : index
      each %stop [mode=array] {
      (%j)
        store %a %one %j
      }
    })",
                                            {}, "%less = sub %n %1 : index\n%inner = max %less %0 : index"));
  EXPECT_EQ(count(function, Kind::Min), 0);
}

}  // namespace
}  // namespace tilery::test
