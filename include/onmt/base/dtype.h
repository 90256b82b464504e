// Floating-point storage types, and conversions between them.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define ONMT_HOST_DEVICE __host__ __device__
#else
#define ONMT_HOST_DEVICE
#endif

namespace onmt {

enum class DType : std::uint8_t { kF32, kF16, kBF16 };

ONMT_HOST_DEVICE constexpr std::size_t size_of(DType dtype) {
  return dtype == DType::kF32 ? 4 : 2;
}

constexpr const char* name_of(DType dtype) {
  if (dtype == DType::kF32) return "fp32";
  return dtype == DType::kF16 ? "fp16" : "bf16";
}

template <typename Int>
ONMT_HOST_DEVICE constexpr Int ceil_div(Int value, Int divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Int>
ONMT_HOST_DEVICE constexpr Int round_up(Int value, Int multiple) {
  return ceil_div(value, multiple) * multiple;
}

// Converts `count` host values, rounding to nearest even. The pointers need no alignment.
void to_floats(const void* source, DType dtype, float* target, std::size_t count);
void from_floats(const float* source, void* target, DType dtype, std::size_t count);

}  // namespace onmt
