#include "support/emulator/device/matrix_instructions.h"

#include <cstring>

#include "support/emulator/device/block.h"

namespace onmt::emulator {
namespace {

// Every operand is made of 8 x 8 matrices, of which a lane holds two neighbours in one row.
int fragment_row(int lane) {
  return lane / 4;
}
int fragment_col(int lane) {
  return lane % 4 * 2;
}

template <int kDepth>
void multiply(void* const* operands) {
  float a[16][kDepth];
  float b[kDepth][8];
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& own = *static_cast<const MmaOperands*>(operands[lane]);
    float values[8];
    to_floats(own.a, own.dtype, values, kDepth / 2);
    for (int i = 0; i < kDepth / 2; ++i) {
      a[fragment_row(lane) + i / 2 % 2 * 8][fragment_col(lane) + i % 2 + i / 4 * 8] = values[i];
    }
    to_floats(own.b, own.dtype, values, kDepth / 4);
    for (int i = 0; i < kDepth / 4; ++i) {
      b[fragment_col(lane) + i % 2 + i / 2 * 8][fragment_row(lane)] = values[i];
    }
  }
  float product[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < kDepth; ++k) {
      for (int col = 0; col < 8; ++col) product[row][col] += a[row][k] * b[k][col];
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    float* c = static_cast<const MmaOperands*>(operands[lane])->c;
    for (int i = 0; i < 4; ++i)
      c[i] += product[fragment_row(lane) + i / 2 * 8][fragment_col(lane) + i % 2];
  }
}

}  // namespace

void mma_m16n8k8(void* const* operands) {
  multiply<8>(operands);
}

void mma_m16n8k16(void* const* operands) {
  multiply<16>(operands);
}

void movmatrix_trans(void* const* operands) {
  std::uint16_t matrix[8][8];
  for (int lane = 0; lane < kLanes; ++lane) {
    std::memcpy(&matrix[fragment_row(lane)][fragment_col(lane)], operands[lane], 4);
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    const std::uint16_t pair[2] = {matrix[fragment_col(lane)][fragment_row(lane)],
                                   matrix[fragment_col(lane) + 1][fragment_row(lane)]};
    std::memcpy(operands[lane], pair, 4);
  }
}

}  // namespace onmt::emulator
