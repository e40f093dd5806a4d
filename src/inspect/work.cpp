#include "inspect/work.h"

#include <algorithm>

#include "analysis/access_maps.h"
#include "inspect/accesses.h"
#include "inspect/executions.h"
#include "ir/fold.h"

namespace tilery::inspect {
namespace {

using analysis::Set;
using ir::Kind;
using ir::Op;

void count(Arithmetic& arithmetic, Kind kind, DType dtype, double times) {
  if (dtype == DType::Index || dtype == DType::Bool || times == 0) return;
  const std::string type(info(compute_type(dtype)).name);
  arithmetic.operations[{type, std::string(info(kind).spelling)}] += times;
  const bool only_signs = kind == Kind::Neg || kind == Kind::Abs || kind == Kind::CopySign;
  if (is_float(dtype) && (info(kind).traits & ir::kSameType) != 0 && !only_signs) {
    arithmetic.flops[type] += kind == Kind::Fma ? 2 * times : times;
  }
}

// Some accesses to one array, and the elements that they touch.
struct Elements {
  Set set;
  double accesses = 0;
  bool any = false;
  bool exact = true;

  void add(const Set& more, double times, bool is_exact) {
    set = any ? coalesced(set | more) : more;
    accesses += times;
    any = true;
    exact = exact && is_exact;
  }
};

class TrafficCounter {
 public:
  explicit TrafficCounter(const ir::Function& function)
      : context_(*function.context), maps_(function, analysis::Invariants::Example), runs_(executions_of(function)) {
    for (const Op* statement : function.body().ops) add_statement(statement);
    for (const Op* array : arrays_) totals_[array].footprint = bytes(array, footprints_[array]);
  }

  std::vector<ArrayTraffic> result() {
    std::ranges::sort(arrays_, {}, place_in_reports);
    std::vector<ArrayTraffic> traffic;
    for (const Op* array : arrays_) traffic.push_back(totals_[array]);
    return traffic;
  }

 private:
  void add_statement(const Op* statement) {
    std::unordered_map<const Op*, Elements> read;
    std::unordered_map<const Op*, Elements> written;
    const auto add = [&](const Op* op) {
      if (!is_access(op) || runs_.of(op) == 0) return;
      const Op* array = array_of(op);
      if (array->is(Kind::Var) || array->parent->owner) return;
      const bool temporary = array->is(Kind::Alloc) && array->attrs.space != ir::Space::Output;
      if (totals_.try_emplace(array, ArrayTraffic{name_of(array), temporary}).second) arrays_.push_back(array);
      maps_.affine().start_unhurried_question();
      const Set touched(isl_set_project_out_all_params(isl_map_range(maps_.relation(op, {}).copy())));
      const bool exact = !is_approximate(op, maps_.footprint(op));
      footprints_[array].add(touched, runs_.of(op), exact);
      if (op->has(ir::kReads)) read[array].add(touched, runs_.of(op), exact);
      if (op->has(ir::kWrites)) written[array].add(touched, runs_.of(op), exact);
    };
    add(statement);
    for (const ir::Block* region : statement->regions) walk(*region, add);
    for (const auto& [array, elements] : read) totals_[array].read += bytes(array, elements);
    for (const auto& [array, elements] : written) totals_[array].written += bytes(array, elements);
  }

  double bytes(const Op* array, const Elements& elements) {
    maps_.affine().start_unhurried_question();
    const std::optional<double> counted = count_of(elements.set);
    double whole = 1;
    for (const Op* extent : shape_of(array)) {
      const std::optional<ir::Constant> size = ir::hint(context_, extent);
      whole *= size ? static_cast<double>(size->bits) : elements.accesses;
    }
    const bool exact = counted && elements.exact;
    totals_[array].exact &= exact;
    // A gather may reach any element, but no more of them than it has keys.
    const double most = counted.value_or(whole);
    return bytes_of(array->dtype()) * (exact || runs_.guessed ? most : std::min(most, elements.accesses));
  }

  const ir::Context& context_;
  analysis::AccessMaps maps_;
  Executions runs_;
  std::vector<const Op*> arrays_;
  std::unordered_map<const Op*, ArrayTraffic> totals_;
  std::unordered_map<const Op*, Elements> footprints_;
};

}  // namespace

Arithmetic arithmetic_of(const ir::Function& function) {
  Executions runs = executions_of(function);
  Arithmetic arithmetic{.sampled = runs.sampled, .guessed = runs.guessed};
  walk(function.body(), [&](const Op* op) {
    if (op->has(ir::kSameType | ir::kGivesBool)) count(arithmetic, op->kind, op->operands[0]->dtype(), runs.of(op));
    if (op->has(ir::kWrites) && op->attrs.combiner != Kind::None) {
      count(arithmetic, op->attrs.combiner, stored_value(op)->dtype(), runs.of(op));
    }
    if (op->is(Kind::Reduce)) count(arithmetic, op->attrs.combiner, op->dtype(), runs.counts[&op->body()]);
    if (!op->is(Kind::Contract)) return;
    for (const Kind kind : {Kind::Mul, Kind::Add}) count(arithmetic, kind, op->dtype(), runs.counts[&op->body()]);
  });
  return arithmetic;
}

std::vector<ArrayTraffic> traffic_of(const ir::Function& function) { return TrafficCounter(function).result(); }

}  // namespace tilery::inspect
