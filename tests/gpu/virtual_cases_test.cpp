// The case list on virtual cards: both Tensor Core generations, both thread orders, every dtype.
#include "backend/cases/cases.h"
#include "gpu/virtual_card.h"

namespace onmt {
namespace {

using emulator::Fault;
using emulator::ThreadOrder;

bool add_card(const char* name, const emulator::Settings& settings, const CudaOptions& options) {
  return cases::register_backend(
      {name, [=] { return open_virtual_card(settings, options); }, cases::Size::kMedium});
}

// The T4 also takes the paths behind the usual ones: no epilogues, and logits in many chunks.
const bool kTuring =
    add_card("Sm75Fp16Reverse",
             {.architecture = 75, .order = ThreadOrder::kReverse, .faults = {Fault::kNoEpilogues}},
             {.precision = Precision::kFp16, .logit_chunk_bytes = 2048});
const bool kHopper = add_card("Sm90Fp16", {.architecture = 90}, {.precision = Precision::kFp16});
const bool kHopperBf16 =
    add_card("Sm90Bf16Reverse", {.architecture = 90, .order = ThreadOrder::kReverse},
             {.precision = Precision::kBf16});
const bool kSingle = add_card("Sm75Fp32", {.architecture = 75}, {.precision = Precision::kFp32});

}  // namespace
}  // namespace onmt
