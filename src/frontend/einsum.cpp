#include "frontend/einsum.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "frontend/arrays.h"
#include "frontend/complex.h"
#include "frontend/dtypes.h"
#include "frontend/formula.h"
#include "frontend/linalg.h"
#include "frontend/reductions.h"
#include "frontend/reshaping.h"
#include "frontend/views.h"
#include "ir/fold.h"

namespace tilery::frontend {
namespace {

constexpr size_t kMostOperands = 32;
// Past this, the best order is taken from the call being compiled, and no guard keeps it best.
constexpr size_t kMostGuardedOperands = 4;
constexpr int64_t kTypicalExtent = 64;  // Of one that varies within the kernel.

// Letters stand for themselves, and the axes of an ellipsis count back from -1.
using Labels = std::vector<int>;

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

Labels joined(Labels first, const Labels& second) {
  std::ranges::copy_if(second, std::back_inserter(first), [&](int label) { return !has(first, label); });
  return first;
}

Labels only(Labels labels, const std::function<bool(int)>& kept) {
  std::erase_if(labels, std::not_fn(kept));
  return labels;
}

struct Operand {
  Value value;
  Labels labels;

  int axis_of(int label) const { return static_cast<int>(std::ranges::find(labels, label) - labels.begin()); }
};

class Contraction {
 public:
  Contraction(Emitter& emitter, std::vector<Operand> operands, Labels output, DType dtype)
      : e(emitter), operands_(std::move(operands)), output_(std::move(output)), dtype_(dtype) {
    if (operands_.size() > kMostOperands) e.refuse("a product has at most 32 operands in a kernel; do it in parts");
    for (Operand& operand : operands_) {
      operand.value =
          operand.value.dtype == dtype ? as_array(e, operand.value) : astype(e, as_array(e, operand.value), dtype);
      take_diagonals(operand);
    }
    match_extents();
  }

  Value run() {
    for (size_t k = 0; k < operands_.size(); ++k) operands_[k] = summed(operands_[k], needed_without(k, k));
    while (operands_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      operands_[first] = product(operands_[first], operands_[second], needed_without(first, second));
      operands_.erase(operands_.begin() + static_cast<ptrdiff_t>(second));
    }
    return output_.empty() ? only_element(e, operands_[0].value) : arranged(operands_[0], output_);
  }

 private:
  void take_diagonals(Operand& operand) {
    for (int second = 0; second < operand.value.rank(); ++second) {
      const int label = operand.labels[second];
      const int first = operand.axis_of(label);
      if (first == second) continue;
      same_extent(e, operand.value.axes[first].extent, operand.value.axes[second].extent,
                  Message("einsum: axes with one label differ in length in shape ") << operand.value.shape());
      operand.value = writable_diagonal(e, operand.value, python_whole(e, 0), first, second);
      operand.labels.erase(operand.labels.begin() + second);
      operand.labels.erase(operand.labels.begin() + first);
      operand.labels.push_back(label);
      second = 0;
    }
  }

  // Broadcasts the axes that share a label.
  void match_extents() {
    for (const int label : all_labels()) {
      Values lines;
      for (const Operand& operand : operands_) {
        if (!has(operand.labels, label)) continue;
        lines.push_back(operand.value);
        lines.back().axes = {operand.value.axes[operand.axis_of(label)]};
      }
      extents_[label] = broadcast(e, lines)[0];
      auto line = lines.begin();
      for (Operand& operand : operands_) {
        if (has(operand.labels, label)) operand.value.axes[operand.axis_of(label)] = line++->axes[0];
      }
    }
  }

  Labels all_labels() const {
    Labels all;
    for (const Operand& operand : operands_) all = joined(all, operand.labels);
    return all;
  }

  Labels needed_without(size_t first, size_t second) const {
    Labels needed = output_;
    for (size_t k = 0; k < operands_.size(); ++k) {
      if (k != first && k != second) needed = joined(needed, operands_[k].labels);
    }
    return needed;
  }

  Ops shape_of(const Labels& labels) const {
    Ops shape;
    for (const int label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  // The multiplications that a pair takes. One that sums nothing only makes the rest dearer, so it comes last.
  Op* cost_of(size_t first, size_t second) const {
    const Labels labels = joined(operands_[first].labels, operands_[second].labels);
    const bool grows = labels.size() > std::max(operands_[first].labels.size(), operands_[second].labels.size());
    const Labels needed = needed_without(first, second);
    const bool sums = std::ranges::any_of(labels, [&](int label) { return !has(needed, label); });
    Op* cost = e.b.real(ir::value_type(DType::F64), grows && !sums ? 0x1p100 : 1);
    for (Op* extent : shape_of(labels))
      cost = e.b.mul(cost, e.b.cast(e.decidable(extent) ? extent : e.b.index(kTypicalExtent), DType::F64));
    return cost;
  }

  std::pair<size_t, size_t> cheapest_pair() {
    std::pair<size_t, size_t> best{0, 1};
    for (size_t second = 2; second < operands_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        Op* cheaper = e.b.lt(cost_of(first, second), cost_of(best.first, best.second));
        const bool guarded = operands_.size() <= kMostGuardedOperands;
        if (guarded ? e.known(cheaper) : ir::hint(e.b.context(), cheaper).value_or(ir::Constant{}).bits != 0)
          best = {first, second};
      }
    }
    return best;
  }

  // A view with these labels; it is broadcast along those that the operand lacks.
  Value arranged(const Operand& operand, const Labels& labels) const {
    Value view = operand.value;
    view.axes.clear();
    for (const int label : labels)
      view.axes.push_back(has(operand.labels, label) ? operand.value.axes[operand.axis_of(label)]
                                                     : Axis{extents_.at(label)});
    return view;
  }

  Operand summed(const Operand& operand, const Labels& needed) const {
    std::vector<int> axes;
    for (const int label : operand.labels) {
      if (!has(needed, label)) axes.push_back(operand.axis_of(label));
    }
    if (axes.empty()) return operand;
    return {as_array(e, reduce(e, "sum", operand.value, {axes}, dtype_)),
            only(operand.labels, [&](int label) { return has(needed, label); })};
  }

  // The labels in the order of an operand's memory, in which they can most often be walked as one.
  static Labels as_stored(const Operand& operand, Labels labels) {
    const std::vector<int64_t> spacing = spacing_of({operand.value});
    std::ranges::sort(labels, {}, [&](int label) { return -spacing[operand.axis_of(label)]; });
    return labels;
  }

  Value as_matrices(const Operand& operand, const Labels& batch, const Labels& rows, const Labels& columns) const {
    Ops shape = shape_of(batch);
    shape.push_back(element_count(e, shape_of(rows)));
    shape.push_back(element_count(e, shape_of(columns)));
    const Value view = arranged(operand, joined(joined(batch, rows), columns));
    return rows.size() == 1 && columns.size() == 1 ? view : reshape_to(e, view, shape);
  }

  Operand product(const Operand& left, const Operand& right, const Labels& needed) const {
    const auto shared = [&](int label) { return has(left.labels, label) && has(right.labels, label); };
    const Labels rows = as_stored(left, only(left.labels, std::not_fn(shared)));
    const Labels columns = as_stored(right, only(right.labels, std::not_fn(shared)));
    const Labels batch = only(needed, shared);
    const Labels depth =
        as_stored(left, only(left.labels, [&](int label) { return shared(label) && !has(needed, label); }));
    if (rows.empty() || columns.empty() || depth.empty()) {
      const Labels all = joined(left.labels, right.labels);
      const Labels labels = joined(only(needed, [&](int label) { return has(all, label); }), all);
      return summed({as_array(e, Formula(e, arranged(left, labels)) * arranged(right, labels)), labels}, needed);
    }
    // The product is written along its columns, so they had better be the result's last axis.
    if (!output_.empty() && has(rows, output_.back())) return product(right, left, needed);
    const Labels labels = joined(joined(batch, rows), columns);
    const Value result = matmul(e, as_matrices(left, batch, rows, depth), as_matrices(right, batch, depth, columns));
    if (rows.size() == 1 && columns.size() == 1) return {result, labels};
    // Fused into a user that walks its axes apart, it would no longer be seen as one product.
    result.storage->filled_again = true;
    return {reshape_to(e, result, shape_of(labels)), labels};
  }

  Emitter& e;
  std::vector<Operand> operands_;
  Labels output_;
  DType dtype_;
  std::map<int, Op*> extents_;
};

[[noreturn]] void refuse_subscripts(const Emitter& e, const std::string& fault) {
  e.refuse("einsum: " + fault, ErrorKind::ValueError);
}

// The labels of one term, whose ellipsis stands for the axes that its letters leave, or else for `dots` axes.
Labels parse_term(const Emitter& e, std::string_view term, std::optional<int> rank, int dots = 0) {
  Labels labels;
  std::optional<ptrdiff_t> ellipsis;
  for (size_t at = 0; at < term.size(); ++at) {
    const char c = term[at];
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      labels.push_back(c);
    } else if (!ellipsis && term.substr(at).starts_with("...")) {
      ellipsis = std::ssize(labels);
      at += 2;
    } else if (c != ' ') {
      refuse_subscripts(e, fmt::format("'{}' may hold only letters and one '...'", term));
    }
  }
  if (rank) dots = *rank - static_cast<int>(labels.size());
  if (dots < 0 || (dots > 0 && !ellipsis))
    refuse_subscripts(e, fmt::format("'{}' does not name as many axes as its array has", term));
  for (int k = 1; k <= dots; ++k) labels.insert(labels.begin() + ellipsis.value_or(0), -k);
  return labels;
}

DType strong_type(Values values) {
  for (Value& value : values) value = numpy_scalar(nullptr, result_type({value}));
  return result_type(values);
}

Labels numbered(int first, int count) {
  Labels labels(count);
  std::iota(labels.begin(), labels.end(), first);
  return labels;
}

void require_rank(const Emitter& e, const Value& value, int rank) {
  if (value.rank() < rank)
    e.refuse(fmt::format("this operand needs at least {} axes, not {}", rank, value.rank()), ErrorKind::ValueError);
}

}  // namespace

Value einsum(Emitter& e, std::string_view subscripts, const Values& values, std::optional<DType> dtype) {
  const size_t arrow = subscripts.find("->");
  std::string_view terms = subscripts.substr(0, arrow);
  if (std::ranges::count(terms, ',') + 1 != std::ssize(values))
    refuse_subscripts(e, fmt::format("'{}' does not have one term for each of {} operands", terms, values.size()));
  std::vector<Operand> operands;
  std::map<int, int> uses;
  for (const Value& value : values) {
    const size_t comma = terms.find(',');
    operands.push_back({value, parse_term(e, terms.substr(0, comma), value.rank())});
    if (comma != std::string_view::npos) terms.remove_prefix(comma + 1);
    for (const int label : operands.back().labels) ++uses[label];
  }
  Labels output;
  if (arrow == std::string_view::npos) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) output.push_back(label);
    }
  } else {
    output = parse_term(e, subscripts.substr(arrow + 2), {}, uses.empty() ? 0 : std::max(0, -uses.begin()->first));
  }
  for (const int label : output) {
    if (!uses.contains(label) || std::ranges::count(output, label) > 1)
      refuse_subscripts(e, fmt::format("the result's '{}' must be in an operand, and only once in the result",
                                       static_cast<char>(label)));
  }
  return Contraction(e, std::move(operands), std::move(output), dtype.value_or(strong_type(values))).run();
}

Value tensordot(Emitter& e, const Value& left, const Value& right, const std::vector<int>& left_axes,
                const std::vector<int>& right_axes) {
  Message mismatch("shapes ");
  mismatch << left.shape() << " and " << right.shape() << " do not match in the contracted axes";
  if (left_axes.size() != right_axes.size()) e.refuse("shape-mismatch for sum", ErrorKind::ValueError);
  const Operand first{left, numbered(0, left.rank())};
  Operand second{right, numbered(left.rank(), right.rank())};
  Labels output = joined(first.labels, second.labels);
  for (size_t k = 0; k < left_axes.size(); ++k) {
    const int axis = normalise_axis(e, left_axes[k], left.rank());
    const int other = normalise_axis(e, right_axes[k], right.rank());
    same_extent(e, left.axes[axis].extent, right.axes[other].extent, mismatch);
    if (std::erase(output, axis) + std::erase(output, left.rank() + other) != 2)
      e.refuse("duplicate axes are not allowed in tensordot", ErrorKind::ValueError);
    second.labels[other] = axis;
  }
  return as_array(e, Contraction(e, {first, second}, output, strong_type({left, right})).run());
}

Value inner(Emitter& e, const Value& left, const Value& right) {
  if (left.rank() == 0 || right.rank() == 0) return dot(e, left, right);
  const Value result = tensordot(e, left, right, {-1}, {-1});
  return result.rank() == 0 ? only_element(e, result) : result;
}

Value conjugated(Emitter& e, const Value& value) { return is_complex(value.dtype) ? conjugate(e, value) : value; }

Value vecdot(Emitter& e, const Value& left, const Value& right, int axis) {
  const Value first = move_axes(e, conjugated(e, left), {axis}, {-1});
  const Value second = move_axes(e, right, {axis}, {-1});
  same_extent(e, first.axes.back().extent, second.axes.back().extent,
              Message("vecdot: shapes ") << left.shape() << " and " << right.shape() << " do not match");
  return einsum(e, "...k,...k", {first, second}, {});
}

Value vdot(Emitter& e, const Value& left, const Value& right) {
  return matmul(e, flattened(e, conjugated(e, left)), flattened(e, right));
}

Value vecmat(Emitter& e, const Value& left, const Value& right) {
  require_rank(e, right, 2);
  return matvec(e, swap_axes(e, right, -1, -2), conjugated(e, left));
}

Value matvec(Emitter& e, const Value& left, const Value& right) {
  require_rank(e, left, 2);
  require_rank(e, right, 1);
  same_extent(e, left.axes.back().extent, right.axes.back().extent,
              Message("shapes ") << left.shape() << " and " << right.shape() << " do not match in the contracted axis");
  return einsum(e, "...ik,...k->...i", {left, right}, {});
}

Value multi_dot(Emitter& e, const Values& values) {
  if (values.size() < 2) e.refuse("multi_dot needs at least two arrays", ErrorKind::ValueError);
  if (values.size() == 2) return dot(e, values[0], values[1]);
  const int count = static_cast<int>(values.size());
  std::vector<Operand> operands;
  for (int k = 0; k < count; ++k) {
    const Value& value = values[k];
    if (value.rank() != 2 && (value.rank() != 1 || (k > 0 && k < count - 1)))
      e.refuse("multi_dot needs matrices; only the first and last may be vectors", ErrorKind::LinAlgError);
    operands.push_back({value, numbered(k == 0 ? 2 - value.rank() : k, value.rank())});
    if (k == 0) continue;
    same_extent(e, values[k - 1].axes.back().extent, value.axes[0].extent,
                Message("shapes ") << values[k - 1].shape() << " and " << value.shape() << " are not aligned");
  }
  const Labels output = only({0, count}, [&](int end) { return (end == 0 ? values[0] : values.back()).rank() == 2; });
  return Contraction(e, std::move(operands), output, strong_type(values)).run();
}

Value matrix_power(Emitter& e, const Value& matrices, int exponent) {
  if (matrices.rank() < 2) e.refuse("np.linalg needs an array with at least two axes", ErrorKind::LinAlgError);
  Op* size = same_extent(e, matrices.axes[matrices.rank() - 2].extent, matrices.axes.back().extent,
                         Message("the last two axes must be square, not those of ") << matrices.shape(),
                         ErrorKind::LinAlgError);
  if (exponent == 0)
    return full(e, matrices.shape(), eye(e, {size, size}, python_whole(e, 0), matrices.dtype), matrices.dtype);
  Value square = exponent < 0 ? inv(e, matrices) : matrices;
  std::optional<Value> result;
  for (int rest = std::abs(exponent);; square = matmul(e, square, square)) {
    if (rest % 2 == 1) result = result ? matmul(e, *result, square) : square;
    rest /= 2;
    if (rest == 0) return result.value_or(square);
  }
}

}  // namespace tilery::frontend
