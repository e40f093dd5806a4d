// Random affine loop nests: what the analysis says of them, against brute force.
#include "analysis/access_maps.h"

#include <gtest/gtest.h>
#include <isl/ilp.h>
#include <isl/point.h>

#include <random>
#include <set>

#include "helpers.h"
#include "ir/builder.h"
#include "trace.h"

namespace tilery::test {
namespace {

using ir::Kind;
using ir::Op;
using Tuple = std::vector<int64_t>;

constexpr int kNests = 40;

std::vector<ir::Argument> arguments(int64_t rows, int64_t columns, int64_t n, int64_t k) {
  return {{.name = "a", .is_array = true, .shape = {rows, columns}, .strides = {4 * columns, 4}},
          {.name = "n", .dtype = DType::Index, .bits = n},
          {.name = "k", .dtype = DType::Index, .bits = k}};
}

// A loop around up to two more, with one store and one load of a matrix, perhaps under conditions.
class RandomNest {
 public:
  RandomNest(int seed, ir::Mode mode, int64_t side, bool affine = true)
      : function(std::make_shared<ir::Context>()), random_(seed), affine_(affine) {
    function.context->arguments = arguments(side, side, pick(2, 5), pick(-2, 3));
    const ir::Type index = ir::value_type(DType::Index);
    const ir::Ops shape = {b.make(Kind::Size, index, {}), b.make(Kind::Size, index, {}, {.axis = 1})};
    array = b.make(Kind::Param, ir::buffer_type(DType::F32), {shape[0], shape[1], shape[1], b.index(1)});
    n_ = b.make(Kind::Scalar, index, {}, {.param = 1});
    variables_ = {b.make(Kind::Scalar, index, {}, {.param = 2})};
    const bool tiled = pick(0, 3) == 0;
    loop = b.begin(tiled ? Kind::Tile : Kind::For, {}, {n_}, {.count = tiled ? pick(1, 3) : 0, .mode = mode});
    variables_.push_back(loop->body().args[0]);
    nest(pick(0, 2), tiled ? loop->body().args[1] : nullptr);
    b.end();
    verify(function);
  }

  ir::Function function;
  Op* array;
  Op* loop;

 private:
  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  Op* expression() {
    Op* sum = b.index(pick(-1, 2));
    for (Op* variable : variables_) sum = b.add(sum, b.mul(variable, std::array{0, 0, 0, 1, 1, 2, -1}[pick(0, 6)]));
    switch (pick(0, 9)) {
      case 3: return affine_ ? sum : b.add(b.mul(sum, variables_[0]), variables_.back());
      case 4: return affine_ ? sum : b.mul(sum, n_);
      case 5: return affine_ ? sum : b.mod(sum, variables_[0]);
      case 6: return affine_ ? sum : b.floor_div(sum, variables_[0]);
      case 0: return b.floor_div(sum, pick(2, 3));
      case 1: return b.mod(sum, pick(2, 3));
      case 2: return b.min(sum, n_);
      default: return sum;
    }
  }

  void access(bool writes) {
    b.when(pick(0, 2) == 0 ? b.apply(pick(0, 1) == 0 ? Kind::Ne : Kind::Lt, {expression(), n_}) : b.boolean(true), [&] {
      ir::Ops subscripts;
      for (Op* extent : shape_of(array)) {
        subscripts.push_back(b.make(Kind::Subscript, extent->type, {expression(), extent}, {.flags = ir::kWraps}));
      }
      if (writes) return b.store(array, b.real(ir::value_type(DType::F32), 1), subscripts);
      b.make(Kind::Result, {}, {b.load(array, subscripts)});
    });
  }

  void nest(int64_t depth, Op* extent) {
    if (depth == 0) return access(false), access(true);
    if (!extent) extent = pick(0, 1) == 0 ? n_ : b.add(variables_.back(), pick(0, 2));
    b.loop(extent, ir::Mode::Serial, [&](Op* index) {
      variables_.push_back(index);
      nest(depth - 1, nullptr);
    });
  }

  ir::Builder b{function};
  std::mt19937 random_;
  bool affine_;
  Op* n_;
  ir::Ops variables_;
};

// The points of a set in the call that the function was built for.
std::set<Tuple> points(const analysis::Set& set, const ir::Function& function) {
  isl_set* fixed = set.copy();
  int at = 0;
  for (const Op* atom : analysis::atoms_of(set)) {
    fixed = isl_set_fix_si(fixed, isl_dim_param, at++, static_cast<int>(hint(*function.context, atom)->bits));
  }
  const analysis::Set bounded(isl_set_project_out_all_params(fixed));
  std::set<Tuple> found;
  const auto add = [](isl_point* point, void* tuples) {
    const analysis::Set single(isl_set_from_point(point));
    Tuple tuple;
    for (int axis = 0; axis < isl_set_dim(single.get(), isl_dim_set); ++axis) {
      tuple.push_back(isl_val_get_num_si(analysis::Number(isl_set_dim_max_val(single.copy(), axis)).get()));
    }
    static_cast<std::set<Tuple>*>(tuples)->insert(tuple);
    return isl_stat_ok;
  };
  EXPECT_EQ(isl_set_foreach_point(bounded.get(), add, &found), isl_stat_ok);
  return found;
}

bool collides(const Trace& trace) {
  for (const Touch& write : trace.touches) {
    for (const Touch& other : trace.touches) {
      const bool same = write.element == other.element && write.iteration[0] != other.iteration[0];
      if (same && write.access->is(Kind::Store)) return true;
    }
  }
  return false;
}

std::vector<Tuple> elements(const Trace& trace) {
  std::vector<Tuple> touched;
  for (const Touch& touch : trace.touches) touched.push_back(touch.element);
  return touched;
}

template <class Visit>
void each_call(std::initializer_list<int64_t> sides, Visit visit) {
  for (const int64_t side : sides) {
    for (int64_t n = -1; n <= 5; ++n) {
      for (int64_t k = -3; k <= 3; ++k) visit(arguments(side, side + 1, n, k));
    }
  }
}

TEST(AccessMaps, RelationsAndRangesEqualEnumeration) {
  for (int seed = 0; seed < kNests; ++seed) {
    const RandomNest nest(seed, ir::Mode::Serial, 64);
    const Trace trace(nest.function, nest.function.context->arguments);
    ASSERT_FALSE(trace.failed);
    analysis::AccessMaps maps(nest.function);
    for (const Op* access : maps.accesses_of(nest.array)) {
      std::set<Tuple> pairs;
      std::set<Tuple> range;
      for (auto [op, pair, element] : trace.touches) {
        if (op != access) continue;
        pair.insert(pair.end(), element.begin(), element.end());
        pairs.insert(pair);
        range.insert(element);
      }
      const analysis::Use use = access->is(Kind::Load) ? analysis::Use::Read : analysis::Use::Write;
      EXPECT_EQ(points(analysis::Set(isl_map_wrap(maps.relation(access).copy())), nest.function), pairs) << seed;
      EXPECT_EQ(points(maps.range(nest.array, use), nest.function), range) << seed;
    }
  }
}

TEST(AccessMaps, ProvenBoundsChangeNoCall) {
  int without_checks = 0;
  for (int seed = 0; seed < kNests; ++seed) {
    const RandomNest nest(seed, ir::Mode::Serial, seed % 2 == 0 ? 40 : 6, /*affine=*/seed % 3 != 0);
    const ir::Function proven = apply(transform::prove_bounds, nest.function);
    ASSERT_TRUE(Trace(proven, proven.context->arguments).served);
    without_checks += count(proven, Kind::Subscript) == 0 ? 1 : 0;
    each_call({0, 3, 6, 12, 40}, [&](const std::vector<ir::Argument>& call) {
      const Trace after(proven, call);
      if (!after.served) return;
      const Trace before(nest.function, call);
      ASSERT_EQ(after.failed, before.failed) << seed;
      ASSERT_EQ(elements(after), elements(before)) << seed;
    });
  }
  EXPECT_GE(without_checks, kNests / 3);
}

TEST(AccessMaps, RaceVerdictsEqualEnumeration) {
  int accepted = 0;
  int needlessly_refused = 0;  // Past the budget, or colliding in every call that has the iterations to.
  for (int seed = 0; seed < kNests; ++seed) {
    const RandomNest nest(seed, seed % 2 == 0 ? ir::Mode::Grid : ir::Mode::Independent, 64);
    const ir::Function proven = apply(transform::prove_bounds, nest.function);
    std::optional<ir::Function> parallel;

    const std::string race = refusal([&] { parallel = apply(transform::resolve_races, proven); });
    const bool collided = collides(Trace(proven, proven.context->arguments));
    EXPECT_EQ(race.find("both use element") != std::string::npos, collided) << seed << race;
    needlessly_refused += !parallel && !collided ? 1 : 0;
    if (!parallel) continue;
    ++accepted;
    if (nest.loop->attrs.mode == ir::Mode::Independent) continue;
    each_call({20, 64},
              [&](const std::vector<ir::Argument>& call) { ASSERT_FALSE(collides(Trace(*parallel, call))) << seed; });
  }
  EXPECT_GE(accepted, kNests / 4);
  EXPECT_LE(needlessly_refused, kNests / 10);
}

TEST(AccessMaps, NoRaceHidesBehindProductsAndRemainders) {
  int accepted = 0;
  for (int seed = 0; seed < kNests; ++seed) {
    const RandomNest nest(seed, ir::Mode::Grid, 64, /*affine=*/false);
    std::optional<ir::Function> parallel;
    refusal([&] { parallel = apply(transform::resolve_races, apply(transform::prove_bounds, nest.function)); });
    if (!parallel) continue;
    ++accepted;
    each_call({20, 64},
              [&](const std::vector<ir::Argument>& call) { ASSERT_FALSE(collides(Trace(*parallel, call))) << seed; });
  }
  EXPECT_GE(accepted, kNests / 10);
}

}  // namespace
}  // namespace tilery::test
