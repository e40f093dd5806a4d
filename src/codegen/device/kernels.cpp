#include "codegen/device/kernels.h"

#include <fmt/core.h>

#include <utility>

#include "codegen/codegen.h"
#include "codegen/device/ptxas_faults.h"
#include "codegen/device/warpgroups.h"
#include "codegen/device/writer.h"
#include "codegen/emitter.h"
#include "codegen/numbering.h"

namespace tilery::codegen {
namespace {

using fmt::format;
using ir::Kind;
using ir::Op;

constexpr int kWidestAccess = 16;
constexpr const char* kUnnamed = "@";

DType stored_type(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

Lanes words_of(const std::string& vector, int count) {
  if (count == 1) return {vector};
  Lanes words;
  for (int i = 0; i < count; ++i) words.push_back(vector + '.' + std::string_view("xyzw")[i]);
  return words;
}

class KernelEmitter final : public Emitter<Lanes> {
 public:
  KernelEmitter(const ir::Function& function, const Target& target, const Numbering& numbering, const Op& launch,
                Writer& writer)
      : Emitter(function, 1),
        target_(target),
        numbering_(numbering),
        launch_(launch),
        shared_(launch),
        negations_(launch),
        out_(writer) {}

  void emit_kernel() {
    out_.position = launch_.source;
    const ir::Ops captures = ir::captures(launch_.body());
    Lanes parameters;
    for (size_t i = 0; i < captures.size(); ++i) parameters.push_back(parameter(*captures[i], format("p{}", i)));
    for (const Op* view : views_of(launch_)) {
      const std::string name = format("view{}", parameters.size());
      parameters.push_back(out_.spell("view", {name}));
      views_[view] = format("(u64)&{}", name);
    }
    if (ir::can_fail(&launch_)) {
      // The record starts its buffer.
      parameters.push_back(format("{}i64* failure", out_.dialect().global));
      parameters.emplace_back(out_.dialect().addresses_are_buffers ? "i64 unused_offset" : "i64* on_host");
    }
    const ir::Attributes& attrs = launch_.attrs;
    const Spelling& kind = *out_.dialect().find(
        {attrs.axis > 0 ? "kernel.paired" : "", attrs.slot > 0 ? "kernel.resident" : "", "kernel"});
    const std::string head =
        out_.expand(kind, {kUnnamed, std::to_string(attrs.count), std::to_string(attrs.slot)}, DType::U32);
    out_.open(format("{}({})", head, join(parameters)));
    declare_shared_memory();
    for (size_t i = 0; i < captures.size(); ++i) bind(captures[i], {receive(*captures[i], format("p{}", i))});
    const ir::Ops& args = launch_.body().args;
    bind(args[0], {out_.define(held(args[0]), out_.spell("group"))});
    bind(args[1], {out_.define(held(args[1]), out_.spell("thread"))});
    emit(launch_.body());
    out_.close();
  }

 private:
  // Parameters.

  bool is_only_read(const Op& array) const {
    return !ir::any_op(launch_.body(),
                       [&](const Op* op) { return op->has(ir::kWrites) && ir::may_alias(op->operands[0], &array); });
  }

  // A compiler may move accesses through a restricted pointer across a barrier.
  bool is_restricted(const Op& array) const {
    return is_only_read(array) ||
           (array.attrs.group == 0 && !ir::any_op(launch_.body(), [](const Op* op) { return op->is(Kind::Barrier); }));
  }

  std::string pointer_to(const Op& array, std::string_view element, bool read_only = false) const {
    const bool is_shared = is_alloc_in(array, ir::Space::Shared);
    return format("{}{}{}*", is_shared ? out_.dialect().shared : out_.dialect().global, read_only ? "const " : "",
                  element);
  }

  std::string unit_of(const Op& array) {
    return out_.type(array.flag(ir::kByteStrides) ? DType::U8 : stored_type(array.dtype()));
  }

  std::string parameter(const Op& captured, const std::string& name) {
    if (!is_memory(captured)) return "i64 " + name;
    const bool is_buffer = out_.dialect().addresses_are_buffers;
    return format("{}{} {}{}", pointer_to(captured, is_buffer ? "u8" : unit_of(captured), is_only_read(captured)),
                  is_restricted(captured) ? out_.dialect().restrict : "", name,
                  is_buffer ? format(", i64 {}_offset", name) : "");
  }

  std::string receive(const Op& captured, const std::string& name) {
    if (!is_memory(captured)) return out_.define(held(&captured), out_.from_bits(name, held(&captured)));
    if (!out_.dialect().addresses_are_buffers) return name;
    const std::string pointer = pointer_to(captured, unit_of(captured), is_only_read(captured));
    return out_.define(pointer, format("({0})({1} + {1}_offset)", pointer, name));
  }

  void declare_shared_memory() {
    if (shared_.bytes > target_.shared_bytes) {
      throw UserError(ErrorKind::CompileError,
                      format("this loop needs {} bytes of shared memory, but the device has {}. Use smaller tiles.",
                             shared_.bytes, target_.shared_bytes),
                      launch_.source);
    }
    if (shared_.bytes == 0) return;
    const bool is_dynamic = shared_.is_dynamic() && out_.dialect().find({"shared.dynamic"}) != nullptr;
    out_.line(out_.spell(is_dynamic ? "shared.dynamic" : "shared",
                         {"memory", std::to_string(shared_.bytes), std::to_string(shared_.alignment)}) +
              ";");
  }

  // Values.

  Lanes constant(ir::Constant number) override { return {out_.literal(number)}; }
  Lanes broadcast(const Lanes& scalar, int lanes) override { return Lanes(lanes, scalar[0]); }
  std::string scalar(const Op* op) { return value(op)[0]; }

  Lanes iota(DType dtype, int lanes) override {
    Lanes numbers;
    for (int lane = 0; lane < lanes; ++lane) numbers.push_back(out_.literal(ir::Constant::of_integer(dtype, lane)));
    return numbers;
  }

  Lanes resize(const Lanes& integers, DType to) override {
    Lanes resized;
    for (const std::string& lane : integers) resized.push_back(format("({}){}", out_.type(to), lane));
    return resized;
  }

  Lanes shuffle(const std::vector<Lanes>& vectors, const std::vector<int>& lanes) override {
    const size_t width = vectors[0].size();
    Lanes chosen;
    for (const int lane : lanes) chosen.push_back(vectors[lane / width][lane % width]);
    return chosen;
  }

  std::string expression(const Lanewise& operation, const Lanes& operands) {
    const Op& op = operation.op;
    if (op.is(Kind::Bitcast)) return out_.from_bits(out_.bits_of(operands[0], operation.operand), operation.result);
    const std::string name(info(op.kind).spelling);
    const std::string type(info(operation.operand).spelling);
    const std::string family(1, info(operation.operand).family);
    const Spelling* spelling = nullptr;
    if (op.is(Kind::Cast)) {
      const std::string to = format("to.{}", info(operation.result).spelling);
      spelling = out_.dialect().find({"cast." + type + "." + to, "cast." + family + "." + to, "cast." + to, "cast"});
    } else {
      const std::string special = op.flag(ir::kApproximate) ? ".approximate." + type : operation.wraps ? "" : ".exact";
      spelling =
          out_.dialect().find({special.empty() ? "" : name + special, name + "." + type, name + "." + family, name});
    }
    if (spelling != nullptr) return out_.expand(*spelling, operands, operation.operand);
    expect(is_float(operation.operand) && !op.is(Kind::FloorDiv) && !op.is(Kind::Mod), "an operation has no spelling");
    return out_.expand({.pattern = name + "$f($*)"}, operands, operation.operand);
  }

  Lanes round_in_pairs(const Lanes& singles, DType to) {
    Lanes words;
    for (size_t lane = 0; lane < singles.size(); lane += 2) {
      const std::string& high = singles[std::min(lane + 1, singles.size() - 1)];
      words.push_back(out_.define(DType::U32, out_.spell("round_pair", {singles[lane], high}, to)));
    }
    Lanes halves = out_.unpack(words, to);
    halves.resize(singles.size());
    return halves;
  }

  Lanes lanewise(const Lanewise& operation, const std::vector<Lanes>& operands) override {
    out_.position = operation.op.source;
    if (operation.op.is(Kind::Cast) && is_half(operation.result)) return round_in_pairs(operands[0], operation.result);
    Lanes results;
    Lanes previous;
    for (int lane = 0; lane < operation.op.type.lanes; ++lane) {
      Lanes scalars;
      for (const Lanes& operand : operands) scalars.push_back(operand[lane]);
      Lanes taken = scalars;
      for (size_t k = 0; k < taken.size(); ++k) {
        if (negations_.must_hide(operation.op, operation.op.operands[k]))
          taken[k] = out_.spell("hide", {taken[k]}, operation.operand);
      }
      std::string text = expression(operation, taken);
      if (may_negate_16_bits(operation)) text = out_.spell("narrow", {text});
      results.push_back(scalars == previous ? results.back() : out_.define(operation.result, text));
      previous = std::move(scalars);
    }
    return results;
  }

  Lanes variable(ir::Type type) override {
    Lanes names = zeros(type);
    for (std::string& name : names) name = out_.declare(type.dtype, name);
    return names;
  }

  Lanes read_variable(const Lanes& variable, ir::Type type) override {
    Lanes copies;
    for (const std::string& name : variable) copies.push_back(out_.define(type.dtype, name));
    return copies;
  }

  void write_variable(const Lanes& variable, const Lanes& value) override {
    for (size_t lane = 0; lane < variable.size(); ++lane) out_.line(format("{} = {};", variable[lane], value[lane]));
  }

  // Memory.

  std::string address(const Op* array, const Op* offset) { return format("({} + {})", scalar(array), scalar(offset)); }

  // One lane's element; or one of its bytes, if the array's elements need not be aligned.
  std::string element(const Access& access, const Lanes& offsets, int lane, int byte = 0) {
    const int step = access.array->flag(ir::kByteStrides) ? bytes_of(access.type.dtype) : 1;
    const int further = (access.gathers() ? 0 : lane * step) + byte;
    const std::string& offset = offsets[access.gathers() ? lane : 0];
    return further == 0 ? format("{}[{}]", scalar(access.array), offset)
                        : format("({} + {})[{}]", scalar(access.array), offset, further);
  }

  // How many words to move at a time, or zero to move lanes one by one. Private arrays then stay in registers.
  static int words_at_a_time(const Access& access, const Lanes& mask) {
    const bool uniform = std::ranges::all_of(mask, [&](const std::string& lane) { return lane == mask[0]; });
    if (!uniform || access.type.lanes == 1 || is_alloc_in(*access.array, ir::Space::Private)) return 0;
    return access.alignment(kWidestAccess) / 4;
  }

  static std::string words_type(int words) { return words == 1 ? "u32" : format("uint{}", words); }
  Lanes mask_of(const Access& access) { return access.mask != nullptr ? value(access.mask) : Lanes{}; }
  std::string joined_words(const Lanes& words) {
    return words.size() == 1 ? words[0] : out_.spell(format("words.{}", words.size()), words);
  }

  Lanes load(const Access& access) override {
    const DType dtype = access.type.dtype;
    const Lanes mask = mask_of(access);
    const auto masked = [&](int lane, const std::string& read, const std::string& zero) {
      return mask.empty() ? read : format("{} ? {} : {}", mask[lane], read, zero);
    };
    Lanes loaded;
    if (const int words = words_at_a_time(access, mask); words > 0) {
      const std::string pointer = pointer_to(*access.array, words_type(words), true);
      for (int part = 0; part < access.type.lanes * bytes_of(dtype) / (4 * words); ++part) {
        const std::string read = format("(({}){})[{}]", pointer, address(access.array, access.offset), part);
        const std::string vector = out_.define(words_type(words), masked(0, read, joined_words(Lanes(words, "0u"))));
        std::ranges::copy(words_of(vector, words), std::back_inserter(loaded));
      }
      return out_.unpack(loaded, dtype);
    }
    const Lanes offsets = value(access.offset);
    for (int lane = 0; lane < access.type.lanes; ++lane) {
      std::string read = element(access, offsets, lane);
      if (access.array->flag(ir::kByteStrides)) {
        for (int byte = 1; byte < bytes_of(dtype); ++byte)
          read += format(" | (u64){} << {}", element(access, offsets, lane, byte), 8 * byte);
        read = out_.from_bits(format("({})", read), dtype);
      }
      loaded.push_back(out_.define(dtype, masked(lane, read, "0")));
    }
    return loaded;
  }

  void store(const Access& access, const Lanes& stored) override {
    const DType dtype = access.type.dtype;
    const Lanes mask = mask_of(access);
    const auto write = [&](int lane, const std::string& statement) {
      out_.line(format("{}{};", mask.empty() ? "" : format("if ({}) ", mask[lane]), statement));
    };
    if (const int words = words_at_a_time(access, mask); words > 0) {
      const bool is_shared = is_alloc_in(*access.array, ir::Space::Shared);
      const Spelling& spelling = *out_.dialect().find({is_shared ? "" : format("store_global.{}", words), "store"});
      const std::string pointer = pointer_to(*access.array, words_type(words));
      const Lanes packed = out_.pack(stored, dtype);
      for (auto first = packed.begin(); first != packed.end(); first += words) {
        const std::string to =
            format("(({}){} + {})", pointer, address(access.array, access.offset), (first - packed.begin()) / words);
        write(0, out_.expand(spelling, {to, joined_words({first, first + words})}, dtype));
      }
      return;
    }
    const Lanes offsets = value(access.offset);
    const bool bytewise = access.array->flag(ir::kByteStrides);
    for (int lane = 0; lane < access.type.lanes; ++lane) {
      for (int byte = 0; byte < (bytewise ? bytes_of(dtype) : 1); ++byte) {
        const std::string part =
            bytewise ? format("(u8)({} >> {})", out_.bits_of(stored[lane], dtype), 8 * byte) : stored[lane];
        write(lane, element(access, offsets, lane, byte) + " = " + part);
      }
    }
  }

  std::string allocate(const Op& op) {
    const std::string element = unit_of(op);
    if (op.attrs.space == ir::Space::Shared) {
      const std::string pointer = pointer_to(op, element);
      return out_.define(pointer, format("({})(memory + {})", pointer, shared_.offsets.at(&op)));
    }
    if (op.attrs.space != ir::Space::Private) {
      throw UserError(ErrorKind::CompileError,
                      "a device thread cannot allocate an array of this size. Create it before the parallel loop.",
                      op.source);
    }
    std::string name = out_.new_name();
    out_.line(format("{} {}[{}];", element, name, fixed_elements(op)));
    return name;
  }

  std::string atomic_address(const Op& op) {
    if (op.operands[0]->flag(ir::kByteStrides)) {
      throw UserError(ErrorKind::CompileError,
                      "a device cannot update unaligned elements atomically. Pass an aligned copy of the array.",
                      op.source);
    }
    return address(op.operands[0], op.operands.back());
  }

  std::string atomic(const Op& op) {
    const std::string name(op.attrs.combiner == Kind::None ? "exchange" : info(op.attrs.combiner).spelling);
    const DType dtype = widest(op.dtype());
    return out_.define(dtype, out_.spell("atomic." + name, {atomic_address(op), wide_value(op.operands[1])[0]}, dtype));
  }

  std::string compare_swap(const Op& op) {
    const Op& array = *op.operands[0];
    const std::string place = atomic_address(op);
    const std::string expected = scalar(op.operands[1]);
    const std::string desired = scalar(op.operands[2]);
    if (bytes_of(op.dtype()) >= 4) {
      const std::string bits = format("({}){}", pointer_to(array, out_.type(op.dtype())), place);
      return out_.define(op.dtype(), out_.spell("compare_swap", {bits, expected, desired}, op.dtype()));
    }
    // A narrower element is swapped within its word, again and again while only its neighbours change.
    const std::string byte = out_.define(DType::U32, format("(u64){} & 3", place));
    const std::string word = out_.define(pointer_to(array, "u32"), format("({})(({}){} - {})", pointer_to(array, "u32"),
                                                                          pointer_to(array, "u8"), place, byte));
    const std::string seen = out_.declare(DType::U32, format("*(volatile {}){}", pointer_to(array, "u32"), word));
    const std::string found = format("({})({} >> 8 * {})", out_.type(op.dtype()), seen, byte);
    out_.open(format("while ({} == {})", found, expected));
    const std::string changed = format("({} ^ (u32)({} ^ {}) << 8 * {})", seen, expected, desired, byte);
    const std::string before = out_.define(DType::U32, out_.spell("compare_swap", {word, seen, changed}));
    out_.line(format("if ({} == {}) break;", before, seen));
    out_.line(format("{} = {};", seen, before));
    out_.close();
    return out_.define(op.dtype(), found);
  }

  // Tensor cores.

  Lanes load_matrices(const Op& op) {
    const std::string read =
        out_.spell(format("load_matrices.{}", op.attrs.axis), {address(op.operands[0], op.operands[1])});
    return out_.unpack(words_of(out_.define(words_type(4), read), 4), op.dtype());
  }

  Lanes matrix_fma(const Op& op) {
    const DType dtype = op.operands[0]->dtype();
    Lanes sums = value(op.operands[2]);
    for (std::string& sum : sums) sum = out_.declare(op.dtype(), sum);
    Lanes operands = sums;
    for (const Op* factor : std::span(op.operands).first(2))
      std::ranges::copy(is_half(dtype) ? out_.pack(value(factor), dtype) : value(factor), std::back_inserter(operands));
    out_.line(out_.spell("matrix_fma", operands, dtype) + ";");
    return sums;
  }

  // Control.

  void emit_block(const std::string& head, const ir::Block& block) {
    out_.open(head);
    emit(block);
    close_block(block);
  }

  // PoCL 3.1 miscompiles a loop or branch with barriers unless it ends with one. Where a branch decides which barrier
  // comes next, it also takes the first thread's way through every branch since the last barrier, for all threads.
  void fence_if(bool has_barriers) {
    if (has_barriers && target_.backend == Backend::OpenCl) out_.line(out_.spell("barrier") + ";");
  }

  static bool has_barrier(const ir::Block* block) {
    return ir::any_op(*block, [](const Op* op) { return op->is(Kind::Barrier); });
  }
  static bool holds_barrier(const Op* op) { return std::ranges::any_of(op->regions, has_barrier); }

  static bool decides_on_barriers(const Op& op) {
    if (!op.is(Kind::Check)) return holds_barrier(&op);
    const ir::Ops& ops = op.parent->ops;
    return std::any_of(std::ranges::find(ops, &op), ops.end(),
                       [](const Op* later) { return later->is(Kind::Barrier) || holds_barrier(later); });
  }

  void close_block(const ir::Block& block) {
    fence_if(has_barrier(&block));
    out_.close();
  }

  void emit_for(const Op& op) {
    const std::string index = out_.new_name();
    bind(op.body().args[0], convert({index}, held(op.operands[0]), held(op.body().args[0])));
    if (op.attrs.mode == ir::Mode::Unrolled) {
      out_.line("#pragma unroll");
    } else if (op.attrs.slot > 0) {
      out_.line(format("#pragma unroll {}", op.attrs.slot));
    }
    emit_block(
        format("for ({0} {1} = 0; {1} < {2}; ++{1})", out_.type(held(op.operands[0])), index, scalar(op.operands[0])),
        op.body());
  }

  void emit_while(const Op& op) {
    out_.open("for (;;)");
    emit(*op.regions[0]);
    fence_if(holds_barrier(&op));
    out_.line(format("if (!{}) break;", scalar(op.regions[0]->yields[0])));
    emit(*op.regions[1]);
    close_block(*op.regions[1]);
  }

  void emit_check(const Op& op) {
    out_.open(format("if (!{})", scalar(op.operands[0])));
    // Devices are little-endian, and all have 32-bit atomics.
    const std::string number = std::to_string(numbering_.of(op) + 1);
    const Lanes claim{format("({}u32*)failure", out_.dialect().global), "0", number};
    out_.open(format("if ({} == 0)", out_.spell("compare_swap", claim)));
    // Writing to the host's memory spares each call that passes its checks a copy.
    const char* record = out_.dialect().addresses_are_buffers ? "failure" : "on_host";
    for (size_t i = 0; i < op.operands.size(); ++i)
      out_.line(format("{}[{}] = {};", record, i, i == 0 ? number : scalar(op.operands[i])));
    out_.close();
    out_.line(leave_);
    out_.close();
  }

  std::string attempt(const Op& op) {
    std::string finished = out_.declare(DType::Bool, "false");
    const std::string outer = std::exchange(leave_, format("goto after_{};", finished));
    out_.open("");
    emit(op.body());
    out_.line(finished + " = true;");
    out_.close();
    out_.line(format("after_{}:;", finished));
    leave_ = outer;
    return finished;
  }

  std::string choose_lane(const Op& op) {
    const Lanes lanes = value(op.operands[0], held(&op));
    if (const auto lane = ir::constant_of(op.operands[1])) return lanes.at(*lane);
    std::string choice;
    for (size_t lane = 1; lane < lanes.size(); ++lane)
      choice += format("{} == {} ? {} : ", scalar(op.operands[1]), lane, lanes[lane]);
    return out_.define(held(&op), choice + lanes[0]);
  }

  Lanes warp_xor(const Op& op) {
    Lanes lanes = value(op.operands[0]);
    for (std::string& lane : lanes)
      lane = out_.define(held(&op), out_.spell("warp_xor", {lane, std::to_string(op.attrs.count)}));
    return lanes;
  }

  Lanes other(const Op& op) override {
    if (op.source != nullptr) out_.position = op.source;
    fence_if(target_.backend == Backend::OpenCl && decides_on_barriers(op));
    switch (op.kind) {
      case Kind::Alloc: return {allocate(op)};
      case Kind::Atomic: return {atomic(op)};
      case Kind::CompareSwap: return {compare_swap(op)};
      case Kind::Attempt: return {attempt(op)};
      case Kind::Failed: return {out_.define(held(&op), "failure[0] != 0")};
      case Kind::Lane: return {choose_lane(op)};
      case Kind::Any: return {out_.define(DType::Bool, join(value(op.operands[0]), " | "))};
      case Kind::Describe: return {views_.at(&op)};
      case Kind::WarpXor: return warp_xor(op);
      case Kind::LoadMatrices: return load_matrices(op);
      case Kind::MatrixFma: return matrix_fma(op);
      default: emit_statement(op); return {};
    }
  }

  void emit_statement(const Op& op) {
    const std::string name(info(op.kind).spelling);
    const ir::Ops& operands = op.operands;
    switch (op.kind) {
      case Kind::For: return emit_for(op);
      case Kind::While: return emit_while(op);
      case Kind::Check: return emit_check(op);
      case Kind::If:
        emit_block(format("if ({})", scalar(operands[0])), *op.regions[0]);
        if (!op.regions[1]->ops.empty()) emit_block("else", *op.regions[1]);
        return;
      case Kind::Free:
      case Kind::Prefetch: return;
      case Kind::Barrier:
      case Kind::CommitCopies:
      case Kind::AwaitCopies: return out_.line(out_.spell(name, {std::to_string(op.attrs.count)}) + ";");
      case Kind::AddLanes:
        return out_.line(out_.spell(name, {address(operands[0], operands[2]), join(value(operands[1]))}) + ";");
      case Kind::CopyAsync:
        return out_.line(out_.spell(name, {address(operands[0], operands[1]), address(operands[2], operands[3]),
                                           scalar(operands[4])}) +
                         ";");
      default:
        if (!emit_warpgroup_statement(out_, op, [&](const Op* operand) { return value(operand); }))
          throw InternalError(name + " reached a device's back end");
    }
  }

  const Target& target_;
  const Numbering& numbering_;
  const Op& launch_;
  SharedLayout shared_;
  Negations negations_;
  Writer& out_;
  std::unordered_map<const Op*, std::string> views_;  // By Describe.
  std::string leave_ = "return;";
};

}  // namespace

DeviceCode device_code(const ir::Function& function, const Target& target) {
  const Numbering numbering(function);
  if (numbering.launches.empty()) return {};
  Writer writer(target);
  DeviceCode code;
  std::unordered_map<std::string, std::string> symbols;  // By text. The steps of an unrolled loop share one kernel.
  for (const Op* launch : numbering.launches) {
    KernelEmitter(function, target, numbering, *launch, writer).emit_kernel();
    const auto [entry, is_new] = symbols.emplace(writer.take_function(), format("tilery_kernel_{}", symbols.size()));
    code.symbols.push_back(entry->second);
    if (is_new) code.source += "\n" + std::string(entry->first).replace(entry->first.find(kUnnamed), 1, entry->second);
  }
  code.source.insert(0, writer.preamble());
  return code;
}

std::string device_source(const ir::Function& function, const Target& target) {
  return device_code(function, target).source;
}

}  // namespace tilery::codegen
