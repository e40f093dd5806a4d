#include "array/evaluation.h"

#include <algorithm>
#include <thread>

#include "array/kernels.h"

namespace tilery::array {
namespace {

// A graph ends at the first of these sizes if its first operation comes again, so that a loop's graphs repeat.
constexpr size_t kEnoughStatements = 32;
constexpr size_t kMostStatements = 64;
constexpr size_t kMostHeldArrays = 12;  // Large ones, which a graph keeps from being freed.

void pause() {
  without_lock([] { std::this_thread::sleep_for(std::chrono::microseconds(50)); });
}

void collect(const Statement& statement, const std::shared_ptr<Buffer>* owner, Graph& graph) {
  for (const Operand& operand : statement.operands()) {
    const std::shared_ptr<Buffer>& buffer = operand.array.buffer;
    if (!buffer || !buffer->pending) continue;
    if (graph.find(buffer.get()) < 0) collect(*buffer->pending, &buffer, graph);
    ++graph.nodes[graph.find(buffer.get())].uses;
  }
  graph.nodes.push_back({.statement = &statement, .owner = owner});
}

void evaluate_operands(const Statement& statement) {
  // Another thread may finish the statement meanwhile.
  std::array<std::shared_ptr<Buffer>, kMostOperands> buffers;
  std::ranges::transform(statement.operands(), buffers.begin(), [](const Operand& x) { return x.array.buffer; });
  for (const auto& buffer : buffers) {
    if (buffer) evaluate(buffer);
  }
}

// The caller of a new statement holds its operands, which are mostly temporaries. So they stay pending, once. They
// would give the same bits again, unless a sum were taken in another order.
void choose_outputs(Graph& graph, bool is_new) {
  const Statement& root = *graph.nodes.back().statement;
  bool spares = false;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    node->is_kept = node == graph.nodes.rbegin() || node->owner->use_count() > node->uses;
    const auto is_this = [&](const Operand& operand) { return operand.array.buffer == *node->owner; };
    if (is_new && node != graph.nodes.rbegin() && node->is_kept && std::ranges::any_of(root.operands(), is_this) &&
        !std::exchange((*node->owner)->was_spared, true)) {
      node->is_kept = false;
      spares = true;
    }
    node->is_kept |= spares && node->statement->reduced != 0;
  }
}

// False if it must be tried again.
bool try_to_run(const Statement& root, const std::shared_ptr<Buffer>* owner, bool is_new) {
  Graph graph;
  collect(root, owner, graph);
  if (std::ranges::any_of(graph.nodes, [](const Graph::Node& node) { return node.owner && (*node.owner)->is_busy; }))
    return pause(), false;
  choose_outputs(graph, is_new);
  const std::optional<Frame> frame = frame_of(graph);
  if (!frame) return evaluate_operands(root), false;

  const auto mark = [&](bool is_busy) {
    for (const Graph::Node& node : graph.nodes) {
      if (node.owner) (*node.owner)->is_busy = is_busy;
    }
  };
  for (const Graph::Node& node : graph.nodes) {
    if (!node.is_kept || !node.owner || (*node.owner)->data) continue;
    const Array& result = node.statement->result;
    int64_t bytes = bytes_of(result.dtype);
    for (int axis = 0; axis < result.rank; ++axis) bytes *= node.statement->reduces(axis) ? 1 : result.shape[axis];
    (*node.owner)->allocate(bytes);
  }
  mark(true);
  try {
    run(*frame, (owner ? **owner : *root.result.buffer).device);
  } catch (...) {
    mark(false);
    throw;
  }
  mark(false);
  // Operands come first, so each owner is still held by a later statement.
  for (const Graph::Node& node : graph.nodes) {
    if (node.is_kept && node.owner) (*node.owner)->pending.reset();
  }
  return true;
}

bool is_full(const Graph& graph) {
  std::vector<const Buffer*> held;
  for (const Graph::Node& node : graph.nodes) {
    for (const Operand& operand : node.statement->operands()) {
      const Buffer* buffer = operand.array.buffer.get();
      if (buffer && !buffer->pending && std::ranges::count(held, buffer) == 0 &&
          footprint(operand.array.layout()).end > fewest_fused * bytes_of(operand.array.dtype))
        held.push_back(buffer);
    }
  }
  const bool repeats = graph.nodes.front().statement->operation.code == graph.nodes.back().statement->operation.code;
  return graph.nodes.size() > (repeats ? kEnoughStatements : kMostStatements) || held.size() > kMostHeldArrays;
}

}  // namespace

void evaluate(const std::shared_ptr<Buffer>& buffer) {
  while (buffer->pending && !try_to_run(*buffer->pending, &buffer, false)) {
  }
}

void evaluate_new(const std::shared_ptr<Buffer>& buffer) {
  while (buffer->pending && !try_to_run(*buffer->pending, &buffer, true)) {
  }
}

void run_assignment(const Statement& statement) {
  while (!try_to_run(statement, nullptr, true)) {
  }
}

void before_writing(const std::shared_ptr<Buffer>& buffer) {
  evaluate(buffer);
  while (!buffer->readers.empty()) {
    const std::shared_ptr<Buffer> reader = buffer->readers.back().lock();
    reader && reader->pending ? evaluate(reader) : buffer->readers.pop_back();
  }
}

void postpone(const std::shared_ptr<Buffer>& buffer) {
  Graph graph;
  collect(*buffer->pending, &buffer, graph);
  if (is_full(graph)) evaluate_operands(*buffer->pending);
  for (const Operand& operand : buffer->pending->operands()) {
    if (operand.is_number()) continue;
    auto& readers = operand.array.buffer->readers;
    if (readers.size() == readers.capacity()) {
      std::erase_if(readers, [](const auto& reader) { return reader.expired() || !reader.lock()->pending; });
      readers.reserve(2 * readers.size());
    }
    readers.push_back(buffer);
  }
}

}  // namespace tilery::array
