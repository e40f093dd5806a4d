#include "inspect/accesses.h"

#include <isl/space.h>

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "analysis/access_maps.h"
#include "ir/fold.h"
#include "ir/remarks.h"

namespace tilery::inspect {
namespace {

using analysis::AccessMaps;
using analysis::Map;
using analysis::Set;
using ir::Kind;
using ir::Op;
using ir::Ops;

bool is_opaque(const Op* atom) { return !atom->invariant() && analysis::is_unknown(atom); }

Ops atoms_of(const analysis::Value& value) { return analysis::atoms_of(Set(isl_pw_aff_domain(value.copy()))); }

bool reads_data(const Op* op, std::unordered_set<const Op*>& seen) {
  if (op->invariant() || op->is(Kind::None) || op->is(Kind::Assume) || !seen.insert(op).second) return false;
  return !op->has(ir::kPure | ir::kFails) ||
         std::ranges::any_of(op->operands, [&](const Op* operand) { return reads_data(operand, seen); });
}

std::string_view why_not_affine(const Op* atom) {
  if (std::unordered_set<const Op*> seen; reads_data(atom, seen)) return "it depends on data";
  if (atom->is(Kind::Mul)) return "it multiplies two variables";
  if (atom->is(Kind::FloorDiv) || atom->is(Kind::Mod)) return "it divides by a variable";
  return "it is not a sum of multiples";
}

// "x.shape[0]" becomes "x_shape0".
std::string identifier(std::string python) {
  std::erase_if(python, [](char c) { return c == '[' || c == ']'; });
  std::ranges::replace(python, '.', '_');
  return python;
}

// An array is touched by an access, and a tensor is written by its own region.
struct Touch {
  const Op* op;
  const Op* array;
  bool writes;

  bool defines() const { return op == array; }
  const ir::Block& block() const { return defines() ? op->body() : *op->parent; }
};

class Inspector {
 public:
  explicit Inspector(const ir::Function& function)
      : function_(function), symbolic_(function), example_(function, analysis::Invariants::Example) {}

  Accesses run() {
    std::vector<const Op*> arrays;
    std::unordered_map<const Op*, std::vector<Touch>> touches;
    walk(function_.body(), [&](const Op* op) {
      if (op->has(ir::kDeclares) && !op->is(Kind::Var) &&
          (!op->attrs.text.empty() || op->attrs.space == ir::Space::Output)) {
        arrays.push_back(op);
      }
      if (op->is(Kind::Tensor)) touches[op].push_back({op, op, true});
      if (is_access(op) && op->has(ir::kReads)) touches[array_of(op)].push_back({op, array_of(op), false});
      if (is_access(op) && op->has(ir::kWrites)) touches[array_of(op)].push_back({op, array_of(op), true});
    });
    std::ranges::sort(arrays, {}, place_in_reports);
    std::unordered_map<std::string, int> namesakes;
    for (const Op* array : arrays) {
      const std::string name = name_of(array);
      const int number = ++namesakes[name];
      add_array(array, number == 1 ? name : fmt::format("{}#{}", name, number), touches[array]);
    }
    return std::move(result_);
  }

 private:
  struct Range {
    Set symbolic;
    Set concrete;
    bool exact = true;

    void add(const Range& more) {
      symbolic = coalesced(symbolic | more.symbolic);
      concrete = coalesced(concrete | more.concrete);
      exact = exact && more.exact;
    }
  };

  void add_array(const Op* array, const std::string& name, const std::vector<Touch>& touches) {
    start_question();
    const auto nothing = [&](AccessMaps& maps) {
      return Set(isl_set_empty(isl_set_get_space(maps.elements(array).get())));
    };
    const Range none{nothing(symbolic_), nothing(example_)};
    Range ranges[] = {none, none};
    std::vector<AccessMap> maps;
    for (const Touch& touch : touches) {
      start_question();
      const auto [indices, names] = iteration_of(touch.block());
      const Map general = relation(symbolic_, touch, indices);
      const Map particular = relation(example_, touch, indices);
      const bool exact = !is_approximate(touch.op, example_.domain(touch.block())) &&
                         (touch.defines() || !is_approximate(touch.op, example_.footprint(touch.op))) && particular;
      ranges[touch.writes ? 1 : 0].add(
          {Set(isl_map_range(general.copy())), Set(isl_map_range(particular.copy())), exact});
      maps.push_back(
          {touch.writes, source_of(touch.op), names, describe(general, particular, exact, array, name, names)});
      const bool is_second_half = touch.writes && touch.op->has(ir::kReads);
      if (!touch.defines() && !is_second_half) note_non_affine(touch.op, name, indices);
    }
    Range both = ranges[0];
    both.add(ranges[1]);
    result_.arrays.push_back({name, std::move(maps), describe(ranges[0], array, name), describe(ranges[1], array, name),
                              describe(both, array, name)});
  }

  void start_question() {
    symbolic_.affine().start_unhurried_question();
    example_.affine().start_unhurried_question();
  }

  static Source source_of(const Op* op) { return op->source ? *op->source : Source{}; }

  // The variables of the loops around a block, outermost first, and their names.
  std::pair<Ops, std::vector<std::string>> iteration_of(const ir::Block& innermost) const {
    if (!innermost.owner) return {};
    auto [indices, names] = iteration_of(*innermost.outer);
    const auto add = [&](Op* index, const std::string& name) {
      indices.push_back(index);
      names.push_back(name.empty() ? fmt::format("i{}", names.size()) : name);
      while (std::ranges::count(names, names.back()) > 1) names.back() += '_';
    };
    const std::string& name = innermost.owner->attrs.text;
    const auto variable = function_.loop_values.find(&innermost);
    if (variable == function_.loop_values.end()) {
      for (Op* index : innermost.args) add(index, "");
    } else if (innermost.owner->is(Kind::Tile)) {
      add(variable->second, name + "_begin");
      add(innermost.args[1], name + "_size");
    } else {
      add(variable->second, name);
    }
    return {indices, names};
  }

  static Map relation(AccessMaps& maps, const Touch& touch, const Ops& indices) {
    return touch.defines() ? maps.definition(touch.op, indices) : maps.relation(touch.op, indices);
  }

  // A loop whose step is a variable has a product for an index, and its subscripts are affine in that.
  void note_non_affine(const Op* access, const std::string& name, const Ops& indices) {
    Ops of_loops;
    for (const Op* index : indices)
      std::ranges::copy(atoms_of(symbolic_.affine().value(index)), std::back_inserter(of_loops));
    for (int axis = 0; axis < std::ssize(subscripts_of(access)); ++axis) {
      const Ops atoms = atoms_of(symbolic_.affine().value(subscripts_of(access)[axis]));
      const auto culprit = std::ranges::find_if(
          atoms, [&](const Op* atom) { return is_opaque(atom) && std::ranges::count(of_loops, atom) == 0; });
      if (culprit != atoms.end()) {
        result_.non_affine.push_back({name, axis, source_of(access), std::string(why_not_affine(*culprit))});
      }
    }
  }

  Described describe(const Range& range, const Op* array, const std::string& name) {
    const auto as_map = [](const Set& set) { return Map(isl_map_from_range(set.copy())); };
    return describe(as_map(range.symbolic), as_map(range.concrete), range.exact, array, name, std::nullopt);
  }

  // What passed the budget becomes every element, in every iteration.
  Described describe(Map general, Map particular, bool exact, const Op* array, const std::string& name,
                     const std::optional<std::vector<std::string>>& indices) {
    start_question();
    const int loops = indices ? static_cast<int>(indices->size()) : 0;
    const auto anything = [&](AccessMaps& maps) {
      return Map(isl_map_add_dims(isl_map_from_range(maps.elements(array).copy()), isl_dim_in, loops));
    };
    exact = exact && particular;
    if (!particular) particular = anything(example_);
    general = simplified(general);
    start_question();
    isl_map* named = with_names(general ? general : anything(symbolic_));
    for (int at = 0; at < loops; ++at) named = isl_map_set_dim_name(named, isl_dim_in, at, (*indices)[at].c_str());
    for (int at = 0; !indices && at < isl_map_dim(named, isl_dim_out); ++at) {
      named = isl_map_set_dim_name(named, isl_dim_out, at, fmt::format("e{}", at).c_str());
    }
    const Map shown(isl_map_set_tuple_name(named, isl_dim_out, name.c_str()));
    const Set points(isl_set_project_out_all_params(isl_set_flatten(isl_map_wrap(particular.copy()))));
    return {indices ? text_of(shown) : text_of(Set(isl_map_range(shown.copy()))), Points(points), exact};
  }

  // Leaves out what the guards and the ranges of sizes say already.
  Map simplified(const Map& map) {
    const Set given = on_invariants(symbolic_.assumed(Set(isl_map_params(map.copy()))));
    isl_map* tidy = isl_map_coalesce(isl_map_detect_equalities(isl_map_intersect_params(map.copy(), given.copy())));
    return Map(isl_map_drop_unused_params(isl_map_remove_redundancies(isl_map_gist_params(tidy, given.copy()))));
  }

  isl_map* with_names(const Map& map) {
    isl_map* named = map.copy();
    int at = 0;
    for (const Op* atom : analysis::atoms_of(Set(isl_map_params(map.copy())))) {
      named = isl_map_set_dim_name(named, isl_dim_param, at++, parameter_for(atom).c_str());
    }
    return named;
  }

  const std::string& parameter_for(const Op* atom) {
    std::string& name = parameter_names_[atom];
    if (!name.empty()) return name;
    const std::string meaning = expression_of(*function_.context, atom);
    const Op* given = atom->is(Kind::Assume) ? atom->operands[0] : atom;
    name = given->operands.empty() ? identifier(meaning) : fmt::format("p{}", derived_parameters_++);
    while (std::ranges::count(result_.parameters, name, &Parameter::name) > 0) name += '_';
    const std::optional<ir::Constant> value = ir::hint(*function_.context, atom);
    result_.parameters.push_back({name, meaning, value ? std::optional(value->bits) : std::nullopt});
    return name;
  }

  const ir::Function& function_;
  AccessMaps symbolic_;
  AccessMaps example_;
  std::unordered_map<const Op*, std::string> parameter_names_;
  int derived_parameters_ = 0;
  Accesses result_;
};

}  // namespace

std::string name_of(const Op* array) {
  if (!array->attrs.text.empty()) return array->attrs.text;
  return array->attrs.space == ir::Space::Output ? "result" : "temporary";
}

bool is_approximate(const Op* access, const Set& footprint) {
  for (const ir::Block* block = access->parent; block->owner; block = block->outer) {
    if (block->owner->is(Kind::While)) return true;
  }
  return !footprint || std::ranges::any_of(analysis::atoms_of(footprint), analysis::is_unknown);
}

Accesses accesses_of(const ir::Function& traced) { return Inspector(traced).run(); }

}  // namespace tilery::inspect
