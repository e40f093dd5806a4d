#include "inspect/points.h"

#include <fmt/core.h>
#include <isl/ilp.h>
#include <isl/options.h>
#include <isl/point.h>
#include <isl/space.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "support/error.h"

namespace tilery::inspect {
namespace {

using analysis::Handle;
using analysis::Number;
using analysis::Set;

using Pieces = Handle<isl_basic_set_list, isl_basic_set_list_copy, isl_basic_set_list_free>;
using Point = Handle<isl_point, isl_point_copy, isl_point_free>;

constexpr unsigned long kOperations = 20'000'000;  // About a second's worth.
constexpr size_t kMostListed = 1'000'000;

int rank_of(const Set& set) { return isl_set_dim(set.get(), isl_dim_set); }

isl_val* number(const Set& set, int64_t value) { return isl_val_int_from_si(isl_set_get_ctx(set.get()), value); }

// Every tuple that the spans allow.
Set lattice(const Set& like, const std::vector<Span>& spans) {
  isl_set* all = isl_set_universe(isl_set_get_space(like.get()));
  for (int axis = 0; axis < std::ssize(spans); ++axis) {
    const auto [first, last, step] = spans[axis];
    all = isl_set_lower_bound_val(all, isl_dim_set, axis, number(like, first));
    all = isl_set_upper_bound_val(all, isl_dim_set, axis, number(like, last));
    isl_aff* at = isl_aff_var_on_domain(isl_local_space_from_space(isl_set_get_space(like.get())), isl_dim_set, axis);
    isl_aff* rest = isl_aff_mod_val(isl_aff_add_constant_val(at, number(like, -first)), number(like, step));
    all = isl_set_intersect(all, isl_set_from_basic_set(isl_aff_zero_basic_set(rest)));
  }
  return Set(all);
}

Set with_prefix(const Set& set, const Tuple& prefix) {
  isl_set* fixed = set.copy();
  for (int axis = 0; axis < std::ssize(prefix); ++axis) {
    fixed = isl_set_fix_val(fixed, isl_dim_set, axis, number(set, prefix[axis]));
  }
  return Set(fixed);
}

[[noreturn]] void give_up() {
  throw UserError(ErrorKind::ValueError, "this set is too large to go through, or has no end. Use smaller arguments.");
}

template <class Question>
auto ask(const std::string& text, Question question) {
  const std::unique_ptr<isl_ctx, decltype(&isl_ctx_free)> isl(isl_ctx_alloc(), isl_ctx_free);
  isl_options_set_on_error(isl.get(), ISL_ON_ERROR_CONTINUE);
  isl_ctx_set_max_operations(isl.get(), kOperations);
  auto answer = question(Set(isl_set_read_from_str(isl.get(), text.c_str())));
  if (isl_ctx_last_error(isl.get()) != isl_error_none) give_up();
  return answer;
}

std::string taken(char* text) {
  const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);
  return text ? text : "";
}

}  // namespace

std::string text_of(const Set& set) { return taken(isl_set_to_str(set.get())); }
std::string text_of(const analysis::Map& map) { return taken(isl_map_to_str(map.get())); }

std::vector<Span> spans_of(const Set& set) {
  std::vector<Span> spans;
  for (int axis = 0; axis < rank_of(set); ++axis) {
    isl_set* line = isl_set_project_out(set.copy(), isl_dim_set, axis + 1, rank_of(set) - axis - 1);
    const Set values(isl_set_project_out(line, isl_dim_set, 0, axis));
    const Number ends[] = {Number(isl_set_dim_min_val(values.copy(), 0)), Number(isl_set_dim_max_val(values.copy(), 0)),
                           Number(isl_set_get_stride(values.get(), 0))};
    if (!std::ranges::all_of(ends, [](const Number& end) { return isl_val_is_int(end.get()) == isl_bool_true; }))
      return {};
    spans.push_back({isl_val_get_num_si(ends[0].get()), isl_val_get_num_si(ends[1].get()),
                     std::max<int64_t>(isl_val_get_num_si(ends[2].get()), 1)});
  }
  return spans;
}

// isl counts row by row, which most pieces can be spared.
std::optional<double> count_of(const Set& set) {
  const Set disjoint(isl_set_make_disjoint(isl_set_compute_divs(set.copy())));
  const Pieces pieces(isl_set_get_basic_set_list(disjoint.get()));
  if (!pieces) return std::nullopt;
  double total = 0;
  for (int at = 0; at < isl_basic_set_list_size(pieces.get()); ++at) {
    const Set piece(isl_set_from_basic_set(isl_basic_set_list_get_at(pieces.get(), at)));
    if (surely_empty(piece)) continue;
    const std::vector<Span> spans = spans_of(piece);
    if (std::ssize(spans) != rank_of(piece)) return std::nullopt;
    if (isl_set_is_subset(lattice(piece, spans).get(), piece.get()) == isl_bool_true) {
      double product = 1;
      for (const auto& [first, last, step] : spans) {
        const int64_t values = (last - first) / step + 1;
        product *= static_cast<double>(values);
      }
      total += product;
      continue;
    }
    const Number count(isl_set_count_val(piece.get()));
    if (!count) return std::nullopt;
    total += isl_val_get_d(count.get());
  }
  return total;
}

Points::Points(const Set& set) : text_(text_of(set)) {}

bool Points::empty() const { return ask(text_, analysis::surely_empty); }

double Points::count() const {
  const std::optional<double> count = ask(text_, count_of);
  if (!count) give_up();
  return *count;
}

std::vector<Span> Points::spans() const { return ask(text_, spans_of); }

bool Points::contains(const Tuple& point) const {
  return ask(text_, [&](const Set& set) {
    return rank_of(set) == std::ssize(point) && !surely_empty(with_prefix(set, point));
  });
}

std::vector<Tuple> Points::list(const Tuple& prefix) const {
  std::vector<Tuple> found = ask(text_, [&](const Set& set) {
    const auto add = [](isl_point* owned, void* list) {
      const Point point(owned);
      auto& tuples = *static_cast<std::vector<Tuple>*>(list);
      const int rank = rank_of(Set(isl_set_universe(isl_point_get_space(point.get()))));
      Tuple& tuple = tuples.emplace_back(std::max(rank, 0));
      for (int axis = 0; axis < std::ssize(tuple); ++axis) {
        tuple[axis] = isl_val_get_num_si(Number(isl_point_get_coordinate_val(point.get(), isl_dim_set, axis)).get());
      }
      return tuples.size() > kMostListed ? isl_stat_error : isl_stat_ok;
    };
    std::vector<Tuple> tuples;
    const Set wanted = with_prefix(set, prefix);
    if (isl_set_is_bounded(wanted.get()) != isl_bool_true ||
        isl_set_foreach_point(wanted.get(), add, &tuples) != isl_stat_ok) {
      give_up();
    }
    return tuples;
  });
  std::ranges::sort(found);
  return found;
}

}  // namespace tilery::inspect
