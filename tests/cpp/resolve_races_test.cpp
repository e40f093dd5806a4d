#include <gmock/gmock.h>

#include "analysis/conflicts.h"
#include "helpers.h"
#include "trace.h"

namespace tilery::test {
namespace {

using ir::Kind;
using ir::Mode;
using testing::AllOf;
using testing::HasSubstr;

constexpr std::string_view kKey = "%key = load %keys %i : i64\n%at = cast %key : index\n";
constexpr std::string_view kShift = "%j = add %i %k : index\n%x = load %a %j : f32 @1\nstore %a %x %i @0";

// A loop with index %i over %a, after a variable %total.
ir::Function loop(std::string_view mode, std::string_view body, Call call = {}) {
  return kernel(fmt::format("%total = var : buffer f32 [text=\"total\"]\nfor %n [mode={} text=\"i\"] {{\n(%i)\n{}\n}}\n"
                            "%sum = load %total : f32\nresult %sum",
                            mode, body),
                call);
}

ir::Function resolved(const ir::Function& function) { return apply(transform::resolve_races, function); }
Mode outcome(const ir::Function& function) { return all(resolved(function), Kind::For)[0]->attrs.mode; }

std::string race(const ir::Function& function) {
  return refusal([&] { resolved(function); });
}

bool has_atomic_update(const ir::Function& function) {
  return any_op(resolved(function).body(),
                [](const ir::Op* op) { return op->is(Kind::Update) && op->flag(ir::kAtomic); });
}

TEST(ResolveRaces, ShowsBothAccessesAndTwoIterations) {
  EXPECT_THAT(race(loop("grid", kShift, {.k = 3})),
              AllOf(HasSubstr("(i=3) and (i=0)"), HasSubstr("element [3] of `a`"), HasSubstr("line 10\n    first"),
                    HasSubstr("line 11\n    second")));
}

TEST(ResolveRaces, GuardsTheCallsThatDoNotCollide) {
  for (const std::string_view mode : {"grid", "independent"}) {
    const ir::Function function = resolved(loop(mode, kShift, {.k = 8}));
    const auto serves = [&](Call call) { return Trace(function, kernel("", call).context->arguments).served; };
    EXPECT_TRUE(serves({.k = 0}) && serves({.n = 100, .k = -100}));
    EXPECT_FALSE(serves({.k = 7}) || serves({.k = -1}));
  }
}

TEST(ResolveRaces, DecidesOnARunTimeStride) {
  constexpr std::string_view kStrided = "%j = mul %i %k : index\nstore %a %one %j";
  EXPECT_EQ(outcome(loop("grid", kStrided, {.k = 3})), Mode::Parallel);
  EXPECT_THAT(race(loop("grid", kStrided, {.k = 0})), HasSubstr("(i=0) and (i=1)"));
}

TEST(ResolveRaces, KnowsThatRowsOfAFlatMatrixAreApart) {
  const auto rows = [](char width) {
    return loop("grid",
                fmt::format("%row = mul %i %{} : index\nfor %m {{\n(%j)\n%at = add %row %j : index\n"
                            "store %a %one %at\n}}",
                            width),
                {.k = 7});
  };
  EXPECT_EQ(count(resolved(rows('m')), Kind::Guard), 0);
  EXPECT_THAT(race(rows('k')), HasSubstr("element [7]"));
}

TEST(ResolveRaces, RefusesWhatIsNotRuledOutUnlessPromised) {
  const std::string scatter = std::string(kKey) + "store %b %one %at";
  EXPECT_THAT(race(loop("grid", scatter)), HasSubstr("independent=True"));
  EXPECT_EQ(outcome(loop("independent", scatter)), Mode::Parallel);
  EXPECT_THAT(race(loop("independent", kShift, {.k = 1})), HasSubstr("(i=1) and (i=0)"));
  EXPECT_EQ(outcome(loop("serial", scatter)), Mode::Serial);
}

TEST(ResolveRaces, AnUnknownFromOutsideIsTheSameInEveryIteration) {
  EXPECT_EQ(outcome(kernel(R"(
    %key = load %keys %0 : i64
    %offset = cast %key : index
    for %n [mode=grid] {
    (%i)
      %twice = mul %i %2 : index
      %even = add %twice %offset : index
      %odd = add %even %1 : index
      %x = load %a %odd : f32
      store %a %x %even
    })")),
            Mode::Parallel);
}

TEST(ResolveRaces, MakesOnlyConflictingUpdatesAtomic) {
  const std::string histogram = std::string(kKey) + "update %b %one %at [combiner=add]\n";
  EXPECT_TRUE(has_atomic_update(loop("grid", histogram)));
  EXPECT_FALSE(has_atomic_update(loop("grid", "update %a %one %i [combiner=add]")));
  EXPECT_FALSE(has_atomic_update(loop("grid", "update %total %one [combiner=add]")));
  EXPECT_NE(race(loop("grid", histogram + "update %b %one %at [combiner=max]")), "");
  EXPECT_NE(race(loop("grid", histogram + "%x = load %b %0 : f32\nstore %a %x %i")), "");
}

TEST(ResolveRaces, AVariableIsOnlyReducedInto) {
  constexpr std::string_view kSum = "update %total %one [combiner=add]\n";
  const std::string running = std::string(kSum) + "%x = load %total : f32\nstore %a %x %i";
  EXPECT_EQ(outcome(loop("serial", kSum)), Mode::Parallel);
  EXPECT_EQ(outcome(loop("serial", running)), Mode::Serial);
  EXPECT_THAT(race(loop("grid", running)), HasSubstr("share `total`"));
  EXPECT_THAT(race(loop("independent", "store %total %one")), HasSubstr("share `total`"));
}

TEST(ResolveRaces, KeepsTheOrderOfFloatsWhenAsked) {
  for (const std::string_view body : {"update %total %one [combiner=add]", "update %b %one %0 [combiner=add]",
                                      "%old = atomic %b %one %0 : f32 [combiner=add]"}) {
    EXPECT_EQ(outcome(loop("grid", body)), Mode::Parallel);
    EXPECT_EQ(outcome(loop("grid", body, {.reorder = false})), Mode::Serial);
    EXPECT_EQ(outcome(loop("serial", body, {.reorder = false})), Mode::Serial);
  }
}

TEST(ResolveRaces, BlamesOverlappingArguments) {
  const ir::Function function = loop("grid", "%x = load %b %i : f32\nstore %a %x %i");
  EXPECT_EQ(race(function), "");
  for (ir::Op* param : all(function, Kind::Param)) param->attrs.group = 1;
  EXPECT_THAT(race(function), HasSubstr("`a` and `b` overlap"));
}

TEST(ResolveRaces, TilesAreDisjointIntervals) {
  const auto tiled = [](std::string_view mode, std::string_view shift) {
    return kernel(fmt::format(R"(tile %n [mode={} text="t"] {{
      (%begin %size)
        each %size [mode=array] {{
        (%j)
          %at = add %begin %j : index
          %from = add %at {} : index
          %x = load %a %from : f32
          store %a %x %at
        }}
      }})",
                              mode, shift));
  };
  EXPECT_EQ(all(resolved(tiled("grid", "%0")), Kind::Tile)[0]->attrs.mode, Mode::Parallel);
  EXPECT_EQ(all(resolved(tiled("serial", "%0")), Kind::Tile)[0]->attrs.mode, Mode::Serial);
  EXPECT_THAT(race(tiled("grid", "%1")), HasSubstr("(t=1:2) and (t=0:1)"));
}

TEST(Conflicts, AnswersForOneExecutionOfTheScope) {
  const ir::Function function = kernel(R"(
    for %n {
    (%i)
      %next = add %i %1 : index
      each %m [mode=array] {
      (%j)
        %at = add %next %j : index
        %pivot = load %a %i : f32
        store %a %pivot %at
      }
    })");
  const ir::Op* load = all(function, Kind::Load)[0];
  const ir::Op* store = all(function, Kind::Store)[0];
  analysis::Conflicts conflicts(function);
  EXPECT_FALSE(conflicts.may_meet(load, store, all(function, Kind::For)[0]->body()));
  EXPECT_TRUE(conflicts.may_meet(load, store, function.body()));
}

TEST(Conflicts, IsCautiousPastTheBudget) {
  const ir::Function function = kernel("%x = load %a %0 : f32\nstore %a %x %1");
  analysis::Conflicts conflicts(function);
  const auto ask = [&] {
    return conflicts.may_meet(all(function, Kind::Load)[0], all(function, Kind::Store)[0], function.body());
  };
  EXPECT_FALSE(ask());
  for (int question = 0; question < 5000; ++question) ask();
  EXPECT_TRUE(ask());
}

}  // namespace
}  // namespace tilery::test
