#include "codegen/device/warpgroups.h"

#include <fmt/core.h>

namespace tilery::codegen {
namespace {

using fmt::format;
using ir::Kind;
using ir::Op;

// An asm statement, whose operands are numbered as they are added. Those that it updates must come first.
class Assembly {
 public:
  std::string update(const std::string& real) { return add(updated_, "+f", real); }
  std::string word(const std::string& value) { return add(read_, "r", "(u32)" + value); }
  std::string wide(const std::string& value) { return add(read_, "l", value); }
  std::string shared(const std::string& pointer) { return word(format("__cvta_generic_to_shared({})", pointer)); }

  void write(Writer& out, const std::string& text) const {
    out.line(format(R"(asm volatile("{}" : {} : {} : "memory");)", text, join(updated_), join(read_)));
  }

 private:
  std::string add(Lanes& list, std::string_view constraint, const std::string& value) {
    list.push_back(format(R"("{}"({}))", constraint, value));
    return format("%{}", updated_.size() + read_.size() - 1);
  }

  Lanes updated_;
  Lanes read_;
};

class WarpgroupEmitter {
 public:
  WarpgroupEmitter(Writer& writer, const Op& op, const std::function<Lanes(const Op*)>& value)
      : out(writer), op_(op), value_(value) {}

  bool emit() {
    const int64_t count = op_.attrs.count;
    switch (op_.kind) {
      case Kind::CopyTile: return copy_tile();
      case Kind::StartSignal:
        return write(
            format("mbarrier.init.shared::cta.b64 [{}], {}; fence.mbarrier_init.release.cluster;", shared(0), count));
      case Kind::Signal:
        if (op_.operands.size() > 2) return signal_in_pair();
        return write(count == 0 ? format("mbarrier.arrive.shared::cta.b64 _, [{}];", shared(0))
                                : format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", shared(0), count));
      case Kind::AwaitSignal: return await_signal();
      case Kind::StartProducts: return pin_operands(), write("wgmma.fence.sync.aligned;");
      case Kind::GroupFma: return multiply();
      case Kind::CommitProducts: return write("wgmma.commit_group.sync.aligned;");
      case Kind::AwaitProducts:
        write(format("wgmma.wait_group.sync.aligned {};", count));
        if (!op_.flag(ir::kStillRunning)) pin_operands();
        return true;
      case Kind::KeepRegisters: return keep_registers();
      case Kind::PairBarrier: return write("barrier.cluster.arrive; barrier.cluster.wait;");
      case Kind::WarpBarrier: return out.line("__syncwarp();"), true;
      default: return false;
    }
  }

 private:
  bool write(const std::string& text) { return assembly_.write(out, text), true; }
  std::string scalar(size_t operand) const { return value_(op_.operands[operand])[0]; }
  std::string pointer(size_t array) const { return format("{} + {}", scalar(array), scalar(array + 1)); }
  std::string shared(size_t array) { return assembly_.shared(pointer(array)); }

  bool copy_tile() {
    constexpr size_t kView = 4;
    const std::string to = shared(0);
    const std::string signal = shared(2);
    const std::string view = assembly_.wide(scalar(kView));
    Lanes indices;
    for (size_t n = kView + 1; n < op_.operands.size(); ++n) indices.push_back(assembly_.word(scalar(n)));
    const std::string copy =
        format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes", indices.size());
    const std::string operands = format("[{}], [{}, {{{}}}], [{}]", to, view, join(indices), signal);
    return write(op_.attrs.axis == 0 ? format("{} {};", copy, operands)
                                     : format("{{ .reg .b16 both; mov.b16 both, 3; {}.multicast::cluster {}, both; }}",
                                              copy, operands));
  }

  bool signal_in_pair() {
    const std::string signal = shared(0);
    return write(
        format("{{ .reg .b32 there; mapa.shared::cluster.u32 there, {}, {}; mbarrier.arrive.shared::cluster.b64 _, "
               "[there]; }}",
               signal, assembly_.word(scalar(2))));
  }

  bool await_signal() {
    const std::string signal = shared(0);
    return write(format(
        "{{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [{}], {}; @!done bra again; }}",
        signal, assembly_.word(scalar(2))));
  }

  bool keep_registers() {
    constexpr int64_t kRegisterFile = 1 << 16;
    const ir::Block* block = op_.parent;
    while (!block->owner->is(Kind::Launch)) block = block->outer;
    const bool grows = op_.attrs.count * block->owner->attrs.count > kRegisterFile;
    return write(format("setmaxnreg.{}.sync.aligned.u32 {};", grows ? "inc" : "dec", op_.attrs.count));
  }

  // The compiler cannot see that products run on after their statement, and would move these registers' uses.
  void pin_operands() {
    for (const Op* operand : op_.operands) {
      const Lanes lanes = value_(operand);
      Assembly pin;
      if (operand->is(Kind::Var)) {
        for (const std::string& lane : lanes) pin.update(lane);
      } else {
        for (const std::string& word : out.pack(lanes, operand->dtype())) pin.word(word);
      }
      pin.write(out, "");
    }
  }

  // Its fields count 16 bytes: the address, the distance between boxes, and that between groups of eight lines.
  std::string matrix(size_t array, int64_t box_elements) {
    constexpr uint64_t kSwizzled = uint64_t{1} << 62;
    constexpr uint64_t kEightLines = 1024 / 16;
    const uint64_t fixed = kSwizzled | kEightLines << 32 | static_cast<uint64_t>(box_elements / 8) << 16;
    // In a pair, an address's high bits say whose memory it is.
    return assembly_.wide(format("{:#x}ull + (((u32)__cvta_generic_to_shared({}) & 0x3ffff) >> 4) + ((u32){} >> 3)",
                                 fixed, scalar(array), scalar(array + 1)));
  }

  bool multiply() {
    constexpr size_t kLeft = 4;
    Lanes sums = value_(op_.operands[0]);
    for (std::string& sum : sums) sum = assembly_.update(sum);
    const DType dtype = op_.operands[2]->dtype();
    std::string left;
    std::string transposed = std::to_string(op_.attrs.axis >> 1);
    if (op_.operands.size() == kLeft + 1) {
      Lanes words = out.pack(value_(op_.operands[kLeft]), dtype);
      for (std::string& word : words) word = assembly_.word(word);
      left = format("{{{}}}", join(words));
    } else {
      left = matrix(kLeft, 0);
      transposed = format("{}, {}", op_.attrs.axis & 1, transposed);
    }
    const std::string right = matrix(2, op_.attrs.count);
    return write(format(
        "{{ .reg .pred adds; setp.ne.b32 adds, {0}, 0; wgmma.mma_async.sync.aligned.m64n{1}k16.f32.{2}.{2} {{{3}}}, "
        "{4}, {5}, adds, 1, 1, {6}; }}",
        assembly_.word(scalar(1)), 2 * sums.size(), info(dtype).spelling, join(sums), left, right, transposed));
  }

  Writer& out;
  const Op& op_;
  const std::function<Lanes(const Op*)>& value_;
  Assembly assembly_;
};

}  // namespace

bool emit_warpgroup_statement(Writer& out, const Op& op, const std::function<Lanes(const Op*)>& value) {
  return WarpgroupEmitter(out, op, value).emit();
}

}  // namespace tilery::codegen
