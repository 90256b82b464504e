// Loads, stores and computes with eight neighbouring values at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/portable.cuh"
#include "onmt/backend/dropout.h"
#include "onmt/backend/matrix.h"

// Threads work on octets: 8 neighbouring columns, which are one 16-byte access in a 16-bit dtype
// and one Philox block of a dropout mask.
namespace onmt::kernels {

inline constexpr int kOctet = 8;
inline constexpr float kLog2E = 1.4426950408889634F;
inline constexpr float kLn2 = 0.6931471805599453F;
inline constexpr float kInfinity = __builtin_huge_valf();

// The instance of a kernel template for a dtype.
#define ONMT_FOR_DTYPE(kernel, dtype)              \
  ((dtype) == DType::kF32   ? &kernel<DType::kF32> \
   : (dtype) == DType::kF16 ? &kernel<DType::kF16> \
                            : &kernel<DType::kBF16>)

// Loops that index registers, and so must be unrolled.
#define ONMT_UNROLLED(index, count) \
  _Pragma("unroll") for (int index = 0; (index) < (count); ++(index))
#define ONMT_EACH_OF_8(index) ONMT_UNROLLED(index, kOctet)

struct alignas(16) Octet {
  float value[kOctet] = {};

  ONMT_DEVICE float& operator[](int index) { return value[index]; }
  ONMT_DEVICE float operator[](int index) const { return value[index]; }

  ONMT_DEVICE Octet& operator+=(const Octet& other) {
    ONMT_EACH_OF_8(i) value[i] += other[i];
    return *this;
  }
  ONMT_DEVICE Octet& operator*=(float factor) {
    ONMT_EACH_OF_8(i) value[i] *= factor;
    return *this;
  }
  ONMT_DEVICE void add_scaled(const Octet& other, float factor) {
    ONMT_EACH_OF_8(i) value[i] += other[i] * factor;
  }
};

ONMT_DEVICE Octet operator+(Octet left, const Octet& right) {
  return left += right;
}

// An octet as it lies in memory. A thread stalls at the first use of a load and not at the load,
// so hot kernels fetch all that they need before they unpack any of it.
template <DType kType>
struct Packed {
  static constexpr int kParts = kType == DType::kF32 ? 2 : 1;
  Words4 part[kParts] = {};
};

template <DType kType>
ONMT_DEVICE Octet unpack(const Packed<kType>& packed) {
  Octet octet;
  if constexpr (kType == DType::kF32) {
    ONMT_EACH_OF_8(i) octet[i] = float_of(packed.part[i / 4].word[i % 4]);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair = unpack_pair<kType>(packed.part[0].word[i]);
      octet[2 * i] = pair.x;
      octet[2 * i + 1] = pair.y;
    }
  }
  return octet;
}

template <DType kType>
ONMT_DEVICE Packed<kType> pack(const Octet& octet) {
  Packed<kType> packed;
  if constexpr (kType == DType::kF32) {
    ONMT_EACH_OF_8(i) packed.part[i / 4].word[i % 4] = bits_of(octet[i]);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      packed.part[0].word[i] = pack_pair<kType>(octet[2 * i], octet[2 * i + 1]);
    }
  }
  return packed;
}

ONMT_DEVICE char* address_of(const Matrix& matrix, DType dtype, int row, int col) {
  const std::ptrdiff_t index = static_cast<std::ptrdiff_t>(row) * matrix.stride + col;
  return static_cast<char*>(matrix.data) + index * static_cast<int>(size_of(dtype));
}

// Zeros unless `wanted`.
template <DType kType>
ONMT_DEVICE Packed<kType> fetch(const Matrix& matrix, int row, int col, bool wanted = true) {
  Packed<kType> packed;
  if (wanted) {
    const char* address = address_of(matrix, kType, row, col);
    packed.part[0] = load16(address);
    if constexpr (kType == DType::kF32) packed.part[1] = load16(address + 16);
  }
  return packed;
}

// Zeros for an absent matrix too.
template <DType kType>
ONMT_DEVICE Packed<kType> fetch_optional(const Matrix& matrix, int row, int col,
                                         bool wanted = true) {
  return fetch<kType>(matrix, row, col, wanted && matrix.data != nullptr);
}

template <DType kType>
ONMT_DEVICE void store(const Matrix& matrix, int row, int col, const Packed<kType>& packed) {
  char* address = address_of(matrix, kType, row, col);
  store16(address, packed.part[0]);
  if constexpr (kType == DType::kF32) store16(address + 16, packed.part[1]);
}

// These two look at the matrix's dtype, so that a kernel off the hot path is compiled only once.
ONMT_DEVICE Octet read(const Matrix& matrix, int row, int col) {
  if (matrix.dtype == DType::kF32) return unpack(fetch<DType::kF32>(matrix, row, col));
  if (matrix.dtype == DType::kF16) return unpack(fetch<DType::kF16>(matrix, row, col));
  return unpack(fetch<DType::kBF16>(matrix, row, col));
}

ONMT_DEVICE void write(const Matrix& matrix, int row, int col, const Octet& octet) {
  if (matrix.dtype == DType::kF32) {
    store(matrix, row, col, pack<DType::kF32>(octet));
  } else if (matrix.dtype == DType::kF16) {
    store(matrix, row, col, pack<DType::kF16>(octet));
  } else {
    store(matrix, row, col, pack<DType::kBF16>(octet));
  }
}

ONMT_DEVICE float read_one(const Matrix& matrix, int row, int col) {
  if (matrix.dtype == DType::kF32) return matrix.row<float>(row)[col];
  const std::uint32_t bits = matrix.row<std::uint16_t>(row)[col];
  return matrix.dtype == DType::kF16 ? unpack_pair<DType::kF16>(bits).x
                                     : unpack_pair<DType::kBF16>(bits).x;
}

// An fp32 matrix over scratch memory.
inline Matrix float_matrix(void* data, int rows, int cols) {
  return {data, DType::kF32, rows, cols, cols};
}

// Bit i says whether column i of the group survives dropout.
ONMT_DEVICE std::uint32_t survivors(const Dropout& dropout, int row, std::uint32_t group) {
  if (dropout.rate == 0) return 0xFFU;
  const PhiloxBlock bits = dropout_bits(*dropout.step, dropout.site, dropout.row_keys[row], group);
  const std::uint32_t threshold = dropout_threshold(dropout.rate);
  std::uint32_t mask = 0;
  ONMT_EACH_OF_8(i) mask |= dropout_keeps(bits, i, threshold) ? 1U << i : 0U;
  return mask;
}

ONMT_DEVICE float survivor_scale(const Dropout& dropout) {
  return dropout.rate == 0 ? 1.0F : fast_reciprocal(1.0F - dropout.rate);
}

// The dropout mask of one octet of a row.
class OctetDropout {
 public:
  ONMT_DEVICE OctetDropout(const Dropout& dropout, int row, int col, bool wanted = true)
      : mask_(wanted ? survivors(dropout, row, col / kOctet) : 0),
        scale_(survivor_scale(dropout)) {}

  ONMT_DEVICE Octet operator()(Octet octet) const {
    ONMT_EACH_OF_8(i) octet[i] = (mask_ >> i & 1) != 0 ? octet[i] * scale_ : 0.0F;
    return octet;
  }

 private:
  std::uint32_t mask_;
  float scale_;
};

}  // namespace onmt::kernels
