// The case list on virtual cards: both Tensor Core generations, both thread orders, every dtype.
#include <gtest/gtest.h>

#include "backend/cases/cases.h"
#include "gpu/virtual_card.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

using emulator::Fault;
using emulator::ThreadOrder;

bool add_card(const char* name, const emulator::Settings& settings, const CudaOptions& options,
              cases::Size largest = cases::Size::kMedium) {
  return cases::register_backend(
      {name, [=] { return open_virtual_card(settings, options); }, largest});
}

constexpr auto kReverse = ThreadOrder::kReverse;

const bool kCards[] = {
    add_card("Sm75Fp16", {.architecture = 75}, {.precision = Precision::kFp16},
             cases::Size::kLarge),
    // The paths behind the usual ones: no epilogues, and logits in many chunks.
    add_card("Sm75Fp16Reverse",
             {.architecture = 75, .order = kReverse, .faults = {Fault::kNoEpilogues}},
             {.precision = Precision::kFp16, .logit_chunk_bytes = 2048}),
    add_card("Sm90Fp16", {.architecture = 90}, {.precision = Precision::kFp16}),
    add_card("Sm90Fp16Reverse", {.architecture = 90, .order = kReverse},
             {.precision = Precision::kFp16}, cases::Size::kLarge),
    // The V100 has fp16 GEMMs and the attention kernels that need no Tensor Cores.
    add_card("Sm70Fp16", {.architecture = 70}, {.precision = Precision::kFp16},
             cases::Size::kSmall),
    add_card("Sm80Bf16", {.architecture = 80}, {.precision = Precision::kBf16}),
    add_card("Sm120Fp32", {.architecture = 120}, {.precision = Precision::kFp32}),
    add_card("Sm80Fp32Reverse", {.architecture = 80, .order = kReverse},
             {.precision = Precision::kFp32}),
};

TEST(Kernels, RefuseRowsThatAreTooWideToNormalise) {
  EXPECT_THROW(open_virtual_card({})->add_norm({.out = {.rows = 8, .cols = 4104}}), UserError);
}

}  // namespace
}  // namespace onmt
