#include <gmock/gmock.h>

#include <random>

#include "helpers.h"

namespace tilery::test {
namespace {

using testing::HasSubstr;

constexpr std::string_view kSample = R"(function "größe \x22q\x22" tensor reorder
argument "x" f32 swapped shape=[8 3] strides=[-12 4] address=64
argument "k" index weak bits=-3
source 0 "demo.py" 3 4 12 "    x[i] *= 2\x09# \x5c"
prologue {
  %0 = size : index
  %1 = const : index [bits=1]
  %2 = const : f32 [real=-inf]
  %3 = const : f64x4 [real=0.1]
  %4 = add %1 %1 : index
  %5 = assume %0 : index [range=[2 64 2]]
  %6 = lt %1 %5 : bool
  guard %6
}
body {
  %7 = param %0 %1 : buffer f32 [group=1 flags=8 text="x"]
  %8 = shuffle %3 : f64x2 [lanes=[3 0]]
  %9 = tensor %0 : tensor f32 {
  (%10)
    %11 = load %7 %10 : f32
    yield %11
  }
  tile %0 [count=4 mode=grid] {
  (%12 %13)
    if %6 {
      update %7 %2 %12 [combiner=mul] @0
    } {
      check %6 %13 [error=IndexError text="{} {{"]
    }
  }
}
)";

std::string parse_error(std::string_view text) {
  return refusal([&] { ir::parse(text); });
}

std::string body_error(std::string_view body) {
  return refusal([&] { kernel(body); });
}

TEST(Text, PrintsWhatItParsedWithoutFolding) { EXPECT_EQ(print(ir::parse(kSample)), kSample); }

TEST(Text, AcceptsWindowsLineEnds) {
  std::string text;
  for (const char c : kSample) text += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(print(ir::parse(text)), kSample);
}

TEST(Text, InfersRanges) {
  const ir::Function function = ir::parse(kSample);
  EXPECT_EQ(all(function, ir::Kind::Assume)[0]->range, (ir::Range{2, 64, 2}));
  EXPECT_EQ(all(function, ir::Kind::Tile)[0]->body().args[1]->range, (ir::Range{1, 4}));
}

TEST(Text, NamesTheLineOfAFault) {
  const auto with = [](std::string_view from, std::string_view to) {
    std::string text(kSample);
    return parse_error(text.replace(text.find(from), from.size(), to));
  };
  EXPECT_THAT(with("add %1", "plus %1"), HasSubstr("line 10 of the IR: unknown name 'plus'"));
  EXPECT_THAT(with("add %1", "add %99"), HasSubstr("line 10 of the IR: %99 is not defined"));
  EXPECT_THAT(with("add %1", "add %2"), HasSubstr("line 10 of the IR: mixes types"));
  EXPECT_THAT(with("bits=1]", "bits=99999999999999999999]"), HasSubstr("line 7"));
  EXPECT_THAT(with("size : index", "size : index [axis=2]"), HasSubstr("no such axis"));
  EXPECT_THAT(parse_error(""), HasSubstr("expected 'function'"));
}

TEST(Text, RefusesEndlessNesting) {
  std::string body;
  for (int depth = 0; depth < 100'000; ++depth) body += "for %n {\n";
  EXPECT_THAT(body_error(body), HasSubstr("nest more than"));
}

TEST(Text, DamagedTextIsRefusedOrValid) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text(kSample);
    text.replace(random() % text.size(), random() % 6, kSample.substr(random() % kSample.size(), random() % 6));
    if (!parse_error(text).empty()) continue;
    const std::string printed = print(ir::parse(text));
    EXPECT_EQ(print(ir::parse(printed)), printed);
  }
}

TEST(Verifier, RefusesWhatBreaksTheRules) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"for %n {\n(%i)\n}\nstore %a %one %i", "does not dominate"},
      {"%x = add %x %1 : index", "does not dominate"},
      {"%x = add %1 : index", "number of operands"},
      {"%x = const : index", "must be in the prologue"},
      {"%x = lt %one %1 : bool", "mixes types"},
      {"%x = exp %1 : index", "only on floats"},
      {"%h = cast %one : f16\n%x = add %h %h : f16", "16-bit"},
      {"store %a %1 %0", "wrong type"},
      {"store %a %one", "number of subscripts"},
      {"update %a %one %0", "combiner"},
      {"%t = tensor %n : tensor f32 {\n(%i)\nyield %one\n}\nstore %t %one %0", "immutable"},
      {"%t = tensor %n %m : tensor f32 {\n(%i)\nyield %one\n}", "wrong arguments"},
      {"if %1 {\n} {\n}", "needs a bool"},
      {"for %n", "number of regions"},
  };
  for (const auto& [body, reason] : cases) EXPECT_THAT(body_error(body), HasSubstr(std::string(reason))) << body;
}

TEST(Verifier, KnowsTheStages) {
  ir::Function function = kernel("tile %n {\n(%begin %size)\n}");
  function.stage = ir::Stage::Loop;
  EXPECT_THROW(verify(function), InternalError);
}

}  // namespace
}  // namespace tilery::test
