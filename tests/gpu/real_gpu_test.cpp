// The case list on the first real card. Without one, every test is skipped.
#include <cstdlib>

#include "backend/cases/cases.h"
#include "onmt/backend/cuda.h"

namespace onmt {
namespace {

std::unique_ptr<Backend> open_real_card(const CudaOptions& options) {
  const GpuInventory inventory = list_gpus();
  if (!inventory.problem.empty()) return nullptr;
  const GpuCard& card = inventory.cards.front();
  if (options.precision == Precision::kBf16 && !card.has_bf16()) return nullptr;
  claim_gpus({card}, false);
  return make_cuda_backend(options);
}

bool add_real_card(const char* name, CudaOptions options) {
  options.attention = AttentionProvider::kNative;
  const auto make = [options] { return open_real_card(options); };
  // compute-sanitizer is too slow for the large cases.
  const bool quick = std::getenv("ONMT_SMALL_CASES") != nullptr;
  return cases::register_backend({name, make, quick ? cases::Size::kSmall : cases::Size::kLarge});
}

const bool kRealHalf = add_real_card("Fp16", {.precision = Precision::kFp16});
const bool kRealBf16 =
    add_real_card("Bf16Unfused", {.precision = Precision::kBf16, .epilogues = false});
const bool kRealSingle = add_real_card("Fp32", {.precision = Precision::kFp32});

}  // namespace
}  // namespace onmt
