// The case list on the first real card. Without one, every test is skipped.
#include <gtest/gtest.h>

#include <cstdlib>

#include "backend/cases/cases.h"
#include "onmt/backend/cuda.h"
#include "onmt/comm/self_test.h"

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

// compute-sanitizer and the emulator are too slow for the large cases.
bool only_small_cases() {
  const char* value = std::getenv("ONMT_SMALL_CASES");
  return value != nullptr && *value != '\0';
}

// A layer's three GEMMs on known answers, at the sizes of Transformer-big and of large
// vocabularies.
class RealSizes : public testing::Test {
 public:
  explicit RealSizes(CudaOptions options) : options_(std::move(options)) {}

  void TestBody() override {
    const std::unique_ptr<Backend> card = open_real_card(options_);
    if (!card) GTEST_SKIP() << "there is no such card";
    struct Layer {
      int tokens, in, out;
    };
    char present = 0;
    const auto matrix = [&](int rows, int cols, bool fp32 = false) {
      return Matrix{&present, fp32 ? DType::kF32 : card->info().dtype, rows, cols, cols};
    };
    // A size of 64 n + 8 can leave a tail when K is split.
    for (const auto [tokens, in, out] :
         {Layer{16384, 1024, 4096}, Layer{16384, 4096, 1024}, Layer{32776, 512, 512},
          Layer{4104, 1024, 32008}, Layer{264, 512, 58120}, Layer{512, 1024, 256208}}) {
      const Matrix x = matrix(tokens, in);
      const Matrix y = matrix(tokens, out);
      const Matrix weight = matrix(out, in);
      for (const GemmArgs& gemm : {
               GemmArgs{.a = x, .b = weight, .c = y, .transpose_b = true, .bias = matrix(1, out)},
               GemmArgs{.a = y, .b = weight, .c = x},
               GemmArgs{.a = y,
               .b = x,
               .c = matrix(out, in, true),
               .transpose_a = true,
               .accumulate = true,
               .a_column_sums = matrix(1, out, true)},
           }) {
        EXPECT_TRUE(gives_known_answer(*card, gemm)) << describe_gemm(gemm);
      }
    }
  }

 private:
  CudaOptions options_;
};

bool add_real_card(const char* name, CudaOptions options, cases::Size largest) {
  options.attention = AttentionProvider::kNative;
  if (only_small_cases()) largest = cases::Size::kSmall;
  if (largest == cases::Size::kLarge) {
    testing::RegisterTest(name, "RealSizes", nullptr, nullptr, __FILE__, __LINE__,
                          [options]() -> testing::Test* { return new RealSizes(options); });
  }
  return cases::register_backend({name, [options] { return open_real_card(options); }, largest});
}

const bool kRealCards[] = {
    add_real_card("Fp16", {.precision = Precision::kFp16}, cases::Size::kLarge),
    add_real_card("Fp16Unfused", {.precision = Precision::kFp16, .epilogues = false},
                  cases::Size::kSmall),
    add_real_card("Bf16", {.precision = Precision::kBf16}, cases::Size::kLarge),
    add_real_card("Fp32", {.precision = Precision::kFp32}, cases::Size::kLarge),
};

}  // namespace
}  // namespace onmt
