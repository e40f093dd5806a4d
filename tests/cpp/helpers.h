// Small functions as text, and questions about what a pass made of them.
#pragma once

#include <fmt/core.h>

#include "ir/text.h"
#include "ir/verify.h"
#include "transform/passes.h"

namespace tilery::test {

struct Call {
  int64_t n = 8;
  int64_t m = 8;
  int64_t k = 0;
  bool reorder = true;
};

// A tensor-stage function of float32 arrays %a[%n] and %b[%m], int64 %keys[%n] and an int %k. It also has the indices
// %0, %1, %2 and %minus1, a float %one, the values that `prologue` adds, and the sources @0 and @1.
inline ir::Function kernel(std::string_view body, Call call = {}, std::string_view prologue = "") {
  return ir::parse(fmt::format(R"(function "test" tensor {4}
    argument "a" f32 shape=[{0}] strides=[4] address=4096
    argument "b" f32 shape=[{1}] strides=[4] address=8192
    argument "keys" i64 shape=[{0}] strides=[8] address=12288
    argument "k" index weak bits={2}
    source 0 "user.py" 10 0 5 "first"
    source 1 "user.py" 11 0 6 "second"
    prologue {{
      %n = size : index
      %m = size : index [param=1]
      %k = scalar : index [param=3]
      %0 = const : index
      %1 = const : index [bits=1]
      %2 = const : index [bits=2]
      %minus1 = const : index [bits=-1]
      %one = const : f32 [real=1]
      {5}
    }}
    body {{
      %a = param %n %1 : buffer f32 [text="a"]
      %b = param %m %1 : buffer f32 [param=1 text="b"]
      %keys = param %n %1 : buffer i64 [param=2 text="keys"]
      {3}
    }})",
                               call.n, call.m, call.k, body, call.reorder ? "reorder" : "", prologue));
}

inline ir::Function apply(transform::Pass& pass, const ir::Function& function) {
  ir::Function result = pass(function, Target{});
  verify(result);
  return result;
}

inline ir::Ops all(const ir::Function& function, ir::Kind kind) {
  ir::Ops found;
  for (const ir::Block* block : {&function.prologue(), &function.body()}) {
    walk(*block, [&](ir::Op* op) {
      if (op->is(kind)) found.push_back(op);
    });
  }
  return found;
}

inline size_t count(const ir::Function& function, ir::Kind kind) { return all(function, kind).size(); }

// The message of the UserError that `action` raises, or nothing.
template <class Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return "";
}

}  // namespace tilery::test
