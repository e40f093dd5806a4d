#include "codegen/device/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilery::codegen {

std::string join(std::span<const std::string> parts, std::string_view between) {
  std::string text;
  for (const std::string& part : parts) text.append(text.empty() ? "" : between).append(part);
  return text;
}

Writer::Writer(const Target& target)
    : target_(target),
      dialect_(target.backend == Backend::OpenCl ? &kOpenCl
               : target.has_tensor_cores         ? &kCudaSm80
                                                 : &kCuda) {}

std::string Writer::preamble() const {
  std::string source = fmt::format("{}\n", dialect_->prelude);
  for (const std::string_view definition : definitions_) source.append(definition).append("\n");
  return source;
}

std::string Writer::take_function() {
  names_ = 0;
  words_.clear();
  return std::exchange(text_, {});
}

void Writer::line(std::string_view text) { text_.append(2 * depth_, ' ').append(text).append("\n"); }

void Writer::open(std::string_view head) {
  line(head.empty() ? "{" : fmt::format("{} {{", head));
  ++depth_;
}

void Writer::close() {
  --depth_;
  line("}");
}

std::string Writer::new_name() { return fmt::format("v{}", names_++); }

std::string Writer::define(std::string_view type, std::string_view expression) {
  std::string name = new_name();
  line(fmt::format("{} const {} = {};", type, name, expression));
  return name;
}

std::string Writer::declare(DType dtype, std::string_view expression) {
  std::string name = new_name();
  line(fmt::format("{} {} = {};", type(dtype), name, expression));
  return name;
}

std::string Writer::type(DType dtype) {
  if (dtype == DType::F64) {
    if (!target_.has_float64) {
      throw UserError(ErrorKind::CompileError,
                      "this device has no float64. Convert the values to float32, or run the kernel on the CPU.",
                      position);
    }
    expand(*dialect_->find({"float64"}), {}, DType::U32);
  }
  return std::string(info(is_half(dtype) ? DType::U16 : dtype == DType::Index ? DType::I64 : dtype).spelling);
}

std::string Writer::literal(ir::Constant number) {
  const DType dtype = number.dtype;
  const auto bits = static_cast<uint64_t>(number.stored());
  if (dtype == DType::Bool) return bits != 0 ? "true" : "false";
  if (dtype == DType::F32 || dtype == DType::F64) {
    const double real = number.real();
    const auto single = static_cast<float>(real);
    if (real != 0 && !(dtype == DType::F32 ? std::isnormal(single) : std::isnormal(real))) {
      return from_bits(fmt::format("{:#x}u", bits), dtype);
    }
    const std::string text =
        dtype == DType::F32 ? fmt::format("{:#}f", single) : fmt::format("({}){:#}", type(dtype), real);
    return std::signbit(real) ? "(" + text + ")" : text;
  }
  if (dtype == DType::I32 && static_cast<int32_t>(bits) >= 0) return std::to_string(static_cast<int32_t>(bits));
  if (is_signed(dtype) && number.bits > std::numeric_limits<int32_t>::min())
    return fmt::format("({}){}", type(dtype), number.bits);
  return fmt::format("({}){:#x}u", type(dtype), bits);
}

std::string Writer::expand(const Spelling& spelling, const Lanes& operands, DType dtype) {
  if (!spelling.definition.empty() && std::ranges::count(definitions_, spelling.definition) == 0) {
    definitions_.push_back(spelling.definition);
  }
  std::string text;
  for (size_t at = 0; at < spelling.pattern.size(); ++at) {
    if (spelling.pattern[at] != '$') {
      text += spelling.pattern[at];
      continue;
    }
    switch (const char slot = spelling.pattern[++at]) {
      case '*': text += join(operands); break;
      case 't': text += type(dtype); break;
      case 'u': text += bytes_of(dtype) == 8 ? "u64" : "u32"; break;
      case 'f': text += dtype == DType::F32 ? dialect_->float32_suffix : ""; break;
      default: text += operands.at(slot - '0');
    }
  }
  return text;
}

std::string Writer::spell(const std::string& key, const Lanes& operands, DType dtype) {
  const Spelling* spelling =
      dialect_->find({fmt::format("{}.{}", key, info(dtype).spelling), key + '.' + info(dtype).family, key});
  if (spelling == nullptr) throw InternalError(fmt::format("this device has no {} of {}", key, info(dtype).name));
  return expand(*spelling, operands, dtype);
}

std::string Writer::bits_of(const std::string& value, DType dtype) {
  if (is_float(dtype) && !is_half(dtype)) return spell("bits_of", {value}, dtype);
  return fmt::format("({}){}", type(unsigned_of_size(bytes_of(dtype))), value);
}

std::string Writer::from_bits(const std::string& bits, DType dtype) {
  if (is_float(dtype) && !is_half(dtype)) return spell("from_bits", {bits}, dtype);
  return dtype == DType::Bool ? fmt::format("((u8){} != 0)", bits) : fmt::format("({}){}", type(dtype), bits);
}

Lanes Writer::pack(std::span<const std::string> lanes, DType dtype) {
  const size_t per_word = std::max(4 / bytes_of(dtype), 1);
  Lanes words;
  for (size_t first = 0; first < lanes.size(); first += per_word) {
    Lanes parts(&lanes[first], &lanes[first] + per_word);
    if (const auto known = words_.find(parts); known != words_.end()) {
      words.push_back(known->second);
    } else if (bytes_of(dtype) == 8) {
      words.push_back("(u32)" + bits_of(parts[0], dtype));
      words.push_back(fmt::format("(u32)({} >> 32)", bits_of(parts[0], dtype)));
    } else {
      for (size_t i = 0; i < per_word; ++i)
        parts[i] = fmt::format("(u32){} << {}", bits_of(parts[i], dtype), i * tilery::bits_of(dtype));
      words.push_back(join(parts, " | "));
    }
  }
  return words;
}

Lanes Writer::unpack(const Lanes& words, DType dtype) {
  Lanes lanes;
  if (bytes_of(dtype) == 8) {
    for (size_t i = 0; i < words.size(); i += 2) {
      lanes.push_back(define(dtype, from_bits(fmt::format("((u64){} << 32 | {})", words[i + 1], words[i]), dtype)));
    }
    return lanes;
  }
  for (const std::string& word : words) {
    Lanes parts;
    for (int shift = 0; shift < 32; shift += tilery::bits_of(dtype)) {
      parts.push_back(from_bits(shift == 0 ? word : fmt::format("({} >> {})", word, shift), dtype));
    }
    if (dtype != DType::Bool) words_[parts] = word;
    lanes.insert(lanes.end(), parts.begin(), parts.end());
  }
  return lanes;
}

}  // namespace tilery::codegen
