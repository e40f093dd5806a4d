// Questions about a set of integer tuples that has no parameters.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/isl.h"

namespace tilery::inspect {

using Tuple = std::vector<int64_t>;

// From the least to the greatest value along one axis, in the largest step that misses none.
struct Span {
  int64_t first;
  int64_t last;
  int64_t step;
};

// Empty if the set is empty, or is not bounded.
std::vector<Span> spans_of(const analysis::Set& set);

// The number of points, unless counting them passes isl's budget.
std::optional<double> count_of(const analysis::Set& set);

// A set that outlives the analysis that made it. A question that would take too long is a ValueError.
class Points {
 public:
  explicit Points(const analysis::Set& set);

  bool empty() const;
  double count() const;
  std::vector<Span> spans() const;
  bool contains(const Tuple& point) const;
  // The points that begin with `prefix`, in lexicographic order.
  std::vector<Tuple> list(const Tuple& prefix) const;

 private:
  std::string text_;
};

// In isl's notation.
std::string text_of(const analysis::Set& set);
std::string text_of(const analysis::Map& map);

}  // namespace tilery::inspect
