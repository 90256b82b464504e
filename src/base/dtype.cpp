// Floating-point storage types, and conversions between them.
#include "onmt/base/dtype.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace onmt {
namespace {

float half_to_float(std::uint16_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16;
  const std::uint32_t magnitude = (half & 0x7FFFU) << 13;
  if ((half & 0x7C00U) == 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | magnitude);
  const float value = (half & 0x7C00U) == 0 ? static_cast<float>(half & 0x3FFU) * 0x1p-24F
                                            : std::bit_cast<float>(magnitude + (112U << 23));
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(value));
}

std::uint16_t float_to_half(float value) {
  const auto sign = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000U);
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00U;
  if (magnitude >= 65520.0F) return sign | 0x7C00U;
  if (magnitude < 0x1p-14F) {
    return sign | static_cast<std::uint16_t>(std::nearbyint(magnitude * 0x1p24F));
  }
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(magnitude) - (112U << 23);
  return sign | static_cast<std::uint16_t>((bits + 0xFFFU + (bits >> 13 & 1U)) >> 13);
}

float bfloat_to_float(std::uint16_t bfloat) {
  return std::bit_cast<float>(std::uint32_t{bfloat} << 16);
}

std::uint16_t float_to_bfloat(float value) {
  if (std::isnan(value)) return 0x7FC0U;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}

}  // namespace

void to_floats(const void* source, DType dtype, float* target, std::size_t count) {
  if (dtype == DType::kF32) {
    if (count > 0) std::memcpy(target, source, count * sizeof(float));
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(source) + i * sizeof bits, sizeof bits);
    target[i] = dtype == DType::kF16 ? half_to_float(bits) : bfloat_to_float(bits);
  }
}

void from_floats(const float* source, void* target, DType dtype, std::size_t count) {
  if (dtype == DType::kF32) {
    if (count > 0) std::memcpy(target, source, count * sizeof(float));
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint16_t bits =
        dtype == DType::kF16 ? float_to_half(source[i]) : float_to_bfloat(source[i]);
    std::memcpy(static_cast<std::byte*>(target) + i * sizeof bits, &bits, sizeof bits);
  }
}

}  // namespace onmt
