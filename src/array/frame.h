// Puts the statements of a graph in one frame of axes, which are sorted, flipped and merged by their strides. So a
// kernel does not see how many axes the arrays had, nor in which order.
#pragma once

#include "array/statement.h"

namespace tilery::array {

struct Graph {
  struct Node {
    const Statement* statement;
    const std::shared_ptr<Buffer>* owner;  // Null for an assignment.
    int uses = 0;                          // By the other nodes.
    bool is_kept = false;                  // Its result is stored.
  };
  std::vector<Node> nodes;  // Operands first.

  int find(const Buffer* buffer) const {
    for (int n = 0; n < std::ssize(nodes); ++n) {
      if (nodes[n].owner && nodes[n].owner->get() == buffer) return n;
    }
    return -1;
  }
};

// Sets of axes have a bit for each.
struct Frame {
  struct Access {
    const Buffer* buffer;
    DType dtype;
    bool is_written;
    uint32_t axes;
    int64_t offset;
    Extents strides;
  };
  struct Input {
    enum class From : uint8_t { Step, Access, Number };
    From from;
    int index;
  };
  struct Step {
    const Statement* statement;
    uint32_t space = 0;
    uint32_t reduced = 0;
    std::array<Input, kMostOperands> inputs{};
    int output = -1;  // An access.
  };

  int rank = 0;
  Extents shape{};
  std::vector<Access> accesses;
  std::vector<Step> steps;
  // It has so few elements that one kernel serves all layouts, with axes of extent 1 added.
  bool is_generic = false;
};

// Empty if a statement would have two of its axes on one of the frame's, or the frame too many. One alone never does.
std::optional<Frame> frame_of(const Graph& graph);

}  // namespace tilery::array
