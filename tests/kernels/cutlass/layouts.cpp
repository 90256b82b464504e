// Holds the virtual GPU's matrix instructions to the fragment layouts that CUTLASS publishes. Lanes
// are filled and read by CuTe's tables alone. The exit status is the number of wrong instructions.
#include <cstdio>
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include "onmt/base/philox.h"
#include "support/emulator/device/matrix_instructions.h"

namespace {

using onmt::DType;
using Instruction = void (*)(void* const*);

// Small integers, whose products and sums are exact in every dtype.
template <int kCount>
void fill(float (&values)[kCount], std::uint32_t seed) {
  for (std::uint32_t i = 0; i < kCount; ++i) {
    values[i] = static_cast<float>(onmt::philox({{i}}, seed).word[0] % 15) - 7;
  }
}

template <typename Layout>
void deal(const float* matrix, int lane, void* registers, DType dtype) {
  constexpr int kValues = cute::size<1>(Layout());
  float own[kValues];
  for (int i = 0; i < kValues; ++i) own[i] = matrix[Layout()(lane, i)];
  onmt::from_floats(own, registers, dtype, kValues);
}

// CuTe's matrices are column-major: a [16, depth], b [8, depth] and c [16, 8].
template <typename Atom>
bool multiplies(Instruction instruction, DType dtype) {
  using Traits = cute::MMA_Traits<Atom>;
  constexpr int kDepth = cute::size<2>(typename Traits::Shape_MNK());
  float a[16 * kDepth];
  float b[8 * kDepth];
  float c[16 * 8];
  fill(a, 1);
  fill(b, 2);
  fill(c, 3);
  struct {
    std::uint32_t a[4], b[2];
    float c[4];
    onmt::emulator::MmaOperands operands;
  } lanes[32];
  void* operands[32];
  for (int lane = 0; lane < 32; ++lane) {
    auto& own = lanes[lane];
    deal<typename Traits::ALayout>(a, lane, own.a, dtype);
    deal<typename Traits::BLayout>(b, lane, own.b, dtype);
    deal<typename Traits::CLayout>(c, lane, own.c, DType::kF32);
    own.operands = {dtype, own.c, own.a, own.b};
    operands[lane] = &own.operands;
  }
  instruction(operands);
  for (int at = 0; at < 16 * 8; ++at) {
    for (int k = 0; k < kDepth; ++k) c[at] += a[at % 16 + 16 * k] * b[at / 16 + 8 * k];
  }
  for (int at = 0; at < 32 * 4; ++at) {
    if (lanes[at / 4].c[at % 4] != c[typename Traits::CLayout()(at / 4, at % 4)]) return false;
  }
  return true;
}

// The two elements of an 8 x 8 matrix that ldmatrix gives a lane, by their numbers.
template <typename Atom>
std::uint32_t loaded(int lane) {
  const typename cute::Copy_Traits<Atom>::DstLayout bits;
  return bits(lane, 0) / 16 | bits(lane, 16) / 16 << 16;
}

// movmatrix turns what ldmatrix loads into what ldmatrix.trans loads.
bool transposes() {
  std::uint32_t words[32];
  void* operands[32];
  for (int lane = 0; lane < 32; ++lane) {
    words[lane] = loaded<cute::SM75_U32x1_LDSM_N>(lane);
    operands[lane] = &words[lane];
  }
  onmt::emulator::movmatrix_trans(operands);
  for (int lane = 0; lane < 32; ++lane) {
    if (words[lane] != loaded<cute::SM75_U16x2_LDSM_T>(lane)) return false;
  }
  return true;
}

int report(const char* name, bool agrees) {
  std::printf("%s %s\n", name, agrees ? "agrees" : "differs");
  return agrees ? 0 : 1;
}

}  // namespace

int main() {
  using onmt::emulator::mma_m16n8k16;
  using onmt::emulator::mma_m16n8k8;
  return report("m16n8k8 fp16",
                multiplies<cute::SM75_16x8x8_F32F16F16F32_TN>(mma_m16n8k8, DType::kF16)) +
         report("m16n8k16 fp16",
                multiplies<cute::SM80_16x8x16_F32F16F16F32_TN>(mma_m16n8k16, DType::kF16)) +
         report("m16n8k16 bf16",
                multiplies<cute::SM80_16x8x16_F32BF16BF16F32_TN>(mma_m16n8k16, DType::kBF16)) +
         report("movmatrix", transposes());
}
