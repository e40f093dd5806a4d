#include "driver/tuning/comparison.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace tilery::driver {
namespace {

double relative_tolerance(DType dtype) {
  if (is_complex(dtype)) return relative_tolerance(part_type(dtype));
  return dtype == DType::BF16 ? 3e-2 : dtype == DType::F16 ? 4e-3 : dtype == DType::F32 ? 1e-4 : 1e-11;
}

template <class Number>
Number read(const char* element, bool byte_swapped) {
  std::array<char, sizeof(Number)> bytes;  // NOLINT(*-member-init)
  std::memcpy(bytes.data(), element, sizeof(Number));
  if (byte_swapped) std::ranges::reverse(bytes);
  return std::bit_cast<Number>(bytes);
}

class Comparison {
 public:
  Comparison(const Layout& layout, int64_t distance, DType dtype, bool byte_swapped, Tolerance tolerance)
      : layout_(layout),
        distance_(distance),
        part_(part_type(dtype)),
        byte_swapped_(byte_swapped),
        tolerance_(tolerance) {}

  bool agrees() {
    visit(reinterpret_cast<const char*>(layout_.address), 0);  // NOLINT(performance-no-int-to-ptr)
    const auto count = static_cast<double>(count_);
    if (static_cast<double>(different_) > (is_float(part_) ? 0 : tolerance_.flipped * count)) return false;
    return excess_ * count <= tolerance_.relative * magnitudes_;
  }

 private:
  void visit(const char* at, size_t axis) {
    if (axis == layout_.shape.size()) return run(at, 1, 0);
    if (axis + 1 == layout_.shape.size()) return run(at, layout_.shape[axis], layout_.strides[axis]);
    for (int64_t i = 0; i < layout_.shape[axis]; ++i) visit(at + i * layout_.strides[axis], axis + 1);
  }

  void run(const char* first, int64_t count, int64_t stride) {
    const int bytes = bytes_of(part_);
    for (const char* part = first; part < first + layout_.item_bytes; part += bytes) {
      count_ += count;
      if (is_float(part_) && tolerance_.relative > 0) {
        compare_floats(part, count, stride);
        continue;
      }
      for (int64_t i = 0; i < count; ++i) {
        different_ += std::memcmp(part + i * stride, part + i * stride + distance_, bytes) != 0 ? 1 : 0;
      }
    }
  }

  void compare_floats(const char* first, int64_t count, int64_t stride) {
    const auto compare = [&](auto value_at) {
      double excess = excess_;
      double magnitudes = 0;
      for (int64_t i = 0; i < count; ++i) {
        const double expected = value_at(first + i * stride);
        const double found = value_at(first + i * stride + distance_);
        if (std::isfinite(expected) && std::isfinite(found)) {
          excess = std::max(excess, std::abs(found - expected) - tolerance_.relative * std::abs(expected));
          magnitudes += std::abs(expected);
        } else if (expected != found && !(std::isnan(expected) && std::isnan(found))) {
          ++different_;
        }
      }
      excess_ = excess;
      magnitudes_ += magnitudes;
    };
    const bool swapped = byte_swapped_;
    switch (part_) {
      case DType::F64: return compare([=](const char* at) { return read<double>(at, swapped); });
      case DType::F32: return compare([=](const char* at) { return read<float>(at, swapped); });
      case DType::F16: return compare([=](const char* at) { return static_cast<float>(read<_Float16>(at, swapped)); });
      default:
        return compare(
            [=](const char* at) { return std::bit_cast<float>(uint32_t{read<uint16_t>(at, swapped)} << 16); });
    }
  }

  const Layout& layout_;
  int64_t distance_;
  DType part_;
  bool byte_swapped_;
  Tolerance tolerance_;

  int64_t count_ = 0;
  int64_t different_ = 0;
  double excess_ = 0;  // The most by which an error passes what its element's own magnitude allows.
  double magnitudes_ = 0;
};

}  // namespace

Tolerance tolerance_for(const ir::Function& traced) {
  constexpr double kFlippedLabels = 1e-4;
  double relative = 0;
  walk(traced.body(), [&](const ir::Op* op) {
    if (op->type.form != ir::Form::Void && is_float(op->dtype()))
      relative = std::max(relative, relative_tolerance(op->dtype()));
  });
  return traced.context->reorder && relative > 0 ? Tolerance{relative, kFlippedLabels} : Tolerance{};
}

bool agrees(const Layout& expected, int64_t distance, DType dtype, bool byte_swapped, Tolerance tolerance) {
  const Footprint bytes = footprint(expected);
  const auto* first = reinterpret_cast<const char*>(bytes.begin);  // NOLINT(performance-no-int-to-ptr)
  if (bytes.begin == bytes.end || std::memcmp(first, first + distance, bytes.end - bytes.begin) == 0) return true;
  return Comparison(expected, distance, dtype, byte_swapped, tolerance).agrees();
}

}  // namespace tilery::driver
