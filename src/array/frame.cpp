#include "array/frame.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tilery::array {
namespace {

constexpr int64_t kMostGeneric = 256;  // Elements.

bool has(uint32_t axes, int axis) { return (axes >> axis & 1) != 0; }

// Which axes of different statements are one axis of the frame.
class Alignment {
 public:
  explicit Alignment(const Graph& graph) : graph_(graph) {
    if (graph.nodes.size() == 1) return;
    labels_.resize(graph.nodes.size() * TY_MAX_RANK);
    std::iota(labels_.begin(), labels_.end(), 0);
  }

  // False if they cannot be aligned.
  bool settle() {
    if (labels_.empty()) return rank = graph_.nodes[0].statement->rank(), true;
    std::vector<std::pair<int, const Array*>> leaves;
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      for (const Operand& operand : graph_.nodes[n].statement->operands()) {
        if (operand.is_number()) continue;
        const int source = graph_.find(operand.array.buffer.get());
        if (source < 0) {
          leaves.emplace_back(n, &operand.array);
          continue;
        }
        const std::array<int, TY_MAX_RANK> axes = axes_within(operand.array).value();
        for (int axis = 0; axis < graph_.nodes[source].statement->rank(); ++axis) {
          if (axes[axis] >= 0) join(axis_of(source, axis), axis_of(n, axes[axis]));
        }
      }
    }
    if (conflicts()) return false;
    for (size_t later = 1; later < leaves.size(); ++later) {
      for (size_t earlier = 0; earlier < later; ++earlier) join_if_same(leaves[earlier], leaves[later]);
    }
    return number();
  }

  int axis_of(int node, int axis) const { return labels_.empty() ? axis : labels_[node * TY_MAX_RANK + axis]; }

  int rank = 0;

 private:
  void join(int label, int other) { std::ranges::replace(labels_, label, other); }

  bool conflicts() const {
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      for (int axis = 0; axis < graph_.nodes[n].statement->rank(); ++axis) {
        for (int other = 0; other < axis; ++other) {
          if (axis_of(n, axis) == axis_of(n, other)) return true;
        }
      }
    }
    return false;
  }

  // The compiler can only merge passes over an array that it knows to be the same.
  void join_if_same(std::pair<int, const Array*> first, std::pair<int, const Array*> second) {
    const Array& a = *first.second;
    const Array& b = *second.second;
    if (a.buffer != b.buffer || a.offset != b.offset) return;
    const std::vector<int> before = labels_;
    for (int axis = 0; axis < a.rank; ++axis) {
      for (int other = 0; other < b.rank; ++other) {
        if (a.strides[axis] != 0 && a.strides[axis] == b.strides[other] && a.shape[axis] == b.shape[other])
          join(axis_of(first.first, axis), axis_of(second.first, other));
      }
    }
    if (conflicts()) labels_ = before;
  }

  bool number() {
    std::vector<int> seen;
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      for (int axis = 0; axis < graph_.nodes[n].statement->rank(); ++axis) {
        int& label = labels_[n * TY_MAX_RANK + axis];
        if (std::ranges::count(seen, label) == 0) seen.push_back(label);
        label = static_cast<int>(std::ranges::find(seen, label) - seen.begin());
      }
    }
    rank = static_cast<int>(seen.size());
    return rank <= TY_MAX_RANK;
  }

  const Graph& graph_;
  std::vector<int> labels_;  // By node and axis.
};

int add_access(Frame& frame, const Alignment& alignment, int node, const Array& array, const Buffer* buffer,
               bool is_written) {
  Frame::Access access{buffer, array.dtype, is_written, 0, array.offset, {}};
  const Frame::Step& step = frame.steps[node];
  for (int axis = 0; axis < array.rank; ++axis) {
    access.strides[alignment.axis_of(node, axis)] = array.strides[axis];
    if (array.strides[axis] != 0) access.axes |= 1U << alignment.axis_of(node, axis);
  }
  if (is_written) access.axes = step.space & ~step.reduced;
  const auto same = std::ranges::find_if(frame.accesses, [&](const Frame::Access& other) {
    return other.buffer == buffer && other.offset == access.offset && other.dtype == access.dtype &&
           other.axes == access.axes && other.strides == access.strides;
  });
  if (same == frame.accesses.end())
    return frame.accesses.push_back(access), static_cast<int>(frame.accesses.size()) - 1;
  same->is_written |= is_written;
  return static_cast<int>(same - frame.accesses.begin());
}

void add_step(Frame& frame, const Graph& graph, const Alignment& alignment, int n) {
  using From = Frame::Input::From;
  const Graph::Node& node = graph.nodes[n];
  const Statement& statement = *node.statement;
  Frame::Step& step = frame.steps.emplace_back(Frame::Step{&statement});
  for (int axis = 0; axis < statement.rank(); ++axis) {
    const int own = alignment.axis_of(n, axis);
    frame.shape[own] = statement.result.shape[axis];
    step.space |= 1U << own;
    if (statement.reduces(axis)) step.reduced |= 1U << own;
  }
  for (size_t k = 0; k < statement.count; ++k) {
    const Array& array = statement.all_operands[k].array;
    const int source = array.buffer && array.buffer->pending ? graph.find(array.buffer.get()) : -1;
    step.inputs[k] =
        !array.buffer ? Frame::Input{From::Number, 0}
        : source >= 0 ? Frame::Input{From::Step, source}
                      : Frame::Input{From::Access, add_access(frame, alignment, n, array, array.buffer.get(), false)};
  }
  if (node.is_kept)
    step.output = add_access(frame, alignment, n, statement.result,
                             (node.owner ? *node.owner : statement.result.buffer).get(), true);
}

// Makes old axis order[n] the nth. Where that is negative, there is a new axis, which nothing has yet.
void rearrange(Frame& frame, const Order& order, int rank) {
  const auto values = [&](Extents& old, int64_t fresh) {
    const Extents before = old;
    for (int n = 0; n < rank; ++n) old[n] = order[n] < 0 ? fresh : before[order[n]];
  };
  const auto set = [&](uint32_t& axes) {
    const uint32_t before = std::exchange(axes, 0);
    for (int n = 0; n < rank; ++n) axes |= order[n] >= 0 && has(before, order[n]) ? 1U << n : 0;
  };
  values(frame.shape, 1);
  for (Frame::Access& access : frame.accesses) values(access.strides, 0), set(access.axes);
  for (Frame::Step& step : frame.steps) set(step.space), set(step.reduced);
  frame.rank = rank;
}

int64_t size_of(const Frame& frame, uint32_t axes) {
  int64_t size = 1;
  for (int axis = 0; axis < frame.rank; ++axis) size *= has(axes, axis) ? frame.shape[axis] : 1;
  return size;
}

// An axis runs forwards for the largest arrays, if they agree.
void flip_axes(Frame& frame) {
  for (int axis = 0; axis < frame.rank; ++axis) {
    int64_t backwards = 0;
    int64_t forwards = 0;
    for (const Frame::Access& access : frame.accesses) {
      int64_t& largest = access.strides[axis] < 0 ? backwards : forwards;
      if (has(access.axes, axis)) largest = std::max(largest, size_of(frame, access.axes));
    }
    const auto counts_along = [&](const Frame::Step& step) {
      return has(step.reduced, axis) && gives_positions(step.statement->operation.code);
    };
    if (backwards <= forwards || std::ranges::any_of(frame.steps, counts_along)) continue;
    for (Frame::Access& access : frame.accesses) {
      access.offset += (frame.shape[axis] - 1) * access.strides[axis];
      access.strides[axis] = -access.strides[axis];
    }
  }
}

// The largest array that has both axes decides, and of equals the last, which is written.
void sort_and_merge_axes(Frame& frame) {
  Order order = outermost_first(frame.rank, [&](int axis, int other) {
    std::optional<bool> is_outside;
    int64_t largest = 0;
    for (const Frame::Access& access : frame.accesses) {
      if (!has(access.axes, axis) || !has(access.axes, other) || size_of(frame, access.axes) < largest) continue;
      largest = size_of(frame, access.axes);
      is_outside = std::abs(access.strides[axis]) > std::abs(access.strides[other]);
    }
    return is_outside;
  });
  const auto merges = [&](int outer, int inner) {
    const auto alike = [&](uint32_t axes) { return has(axes, outer) == has(axes, inner); };
    return std::ranges::all_of(frame.steps,
                               [&](const Frame::Step& step) { return alike(step.space) && alike(step.reduced); }) &&
           std::ranges::all_of(frame.accesses, [&](const Frame::Access& access) {
             return access.strides[outer] == access.strides[inner] * frame.shape[inner];
           });
  };
  int rank = 0;
  for (int n = 0; n < frame.rank; ++n) {
    const int axis = order[n];
    if (rank > 0 && merges(order[rank - 1], axis)) frame.shape[axis] *= frame.shape[order[--rank]];
    order[rank++] = axis;
  }
  rearrange(frame, order, rank);
}

bool is_plain(const Frame& frame) {
  return frame.rank <= 1 && std::ranges::all_of(frame.accesses, [&](const Frame::Access& access) {
           return access.axes == 0 || access.strides[0] == bytes_of(access.dtype);
         });
}

// The kept axes come first, and each kind is padded to one of a few numbers.
void make_generic(Frame& frame) {
  Frame::Step& step = frame.steps[0];
  const int reduced = std::popcount(step.reduced);
  const int kept = frame.rank - reduced;
  const auto padded = [](int count, int usual) { return count <= usual ? usual : std::max(count, 2 * usual); };
  const int padded_kept = padded(kept, reduced == 0 ? 3 : 2);
  const int rank = padded_kept + (reduced == 0 ? 0 : padded(reduced, 2));
  if (rank > TY_MAX_RANK) return;
  Order order;
  order.fill(-1);
  int next_kept = padded_kept - kept;
  int next_reduced = rank - reduced;
  for (int axis = 0; axis < frame.rank; ++axis) order[has(step.reduced, axis) ? next_reduced++ : next_kept++] = axis;
  rearrange(frame, order, rank);
  step.space = (1U << rank) - 1;
  step.reduced = step.space >> padded_kept << padded_kept;
  for (Frame::Access& access : frame.accesses) access.axes = step.space & ~(access.is_written ? step.reduced : 0);
  frame.is_generic = true;
}

}  // namespace

std::optional<Frame> frame_of(const Graph& graph) {
  Alignment alignment(graph);
  if (!alignment.settle()) return std::nullopt;
  std::optional<Frame> frame = Frame{.rank = alignment.rank};
  frame->accesses.reserve(kMostOperands + graph.nodes.size());
  frame->steps.reserve(graph.nodes.size());
  for (int n = 0; n < std::ssize(graph.nodes); ++n) add_step(*frame, graph, alignment, n);
  if (is_plain(*frame)) return frame;
  flip_axes(*frame);
  sort_and_merge_axes(*frame);
  if (frame->steps.size() == 1 && !is_plain(*frame) && size_of(*frame, frame->steps[0].space) <= kMostGeneric)
    make_generic(*frame);
  return frame;
}

}  // namespace tilery::array
