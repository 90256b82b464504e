// What NVIDIA's real libraries can confirm without a card.
#include <gmock/gmock.h>

#include <fmt/core.h>

#include "backend/cuda/attention/cudnn_api.h"
#include "backend/cuda/system/shared_objects.h"
#include "backend/cuda/vendor/libraries.h"

namespace onmt::cuda {
namespace {

using Pass = CudnnProblem::Pass;
using testing::HasSubstr;

TEST(VendorLibraries, HaveEveryFunctionThatWeCall) {
  std::string problem;
  EXPECT_NO_THROW(CublasLt{});
  if (!open_library(Library::kNccl, problem)) GTEST_SKIP() << problem;
  EXPECT_STREQ(Nccl().ncclGetErrorString(ncclSuccess), "no error");
}

// cuDNN's device properties, with an H100's figures.
std::string card_properties(int arch) {
  return fmt::format(
      R"({{"deviceVer": {}, "driverVer": {}, "deviceName": "test", "multiProcessorCount": 132,
      "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
      "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32,
      "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "regsPerBlock": 65536,
      "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
      "totalGlobalMem": 85000000000, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
      "l2CacheSize": 52428800, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
      "cudaDeviceId": 0}})",
      arch * 10, CUDART_VERSION);
}

// Self-attention of Transformer-base over a joint projection.
CudnnProblem base_attention(Pass pass) {
  CudnnProblem problem{.pass = pass,
                       .sentences = 32,
                       .queries = {8, 512, 8192},
                       .keys = {8, 512, 8192},
                       .head_size = 64,
                       .scale = 0.125F,
                       .causal = true};
  auto& strides = problem.strides;
  strides[kQ] = strides[kK] = strides[kV] = 1536;
  strides[kOut] = 512;
  if (pass != Pass::kInference) strides[kStats] = 8;
  if (pass != Pass::kBackward) return problem;
  strides[kDQ] = strides[kDK] = strides[kDV] = 1536;
  strides[kDOut] = 512;
  return problem;
}

class CudnnSupport : public testing::Test {
 protected:
  void SetUp() override {
    // Its heuristics load the driver's library, though they ask nothing of a card.
    std::string problem;
    if (open_shared_object("libcuda.so.1", problem) == nullptr) {
      open_shared_object("stubs/libcuda.so", problem);
    }
    try {
      open_cudnn({.arch = 90, .properties = card_properties(90)});
    } catch (const CudnnRefusal& refusal) {
      ASSERT_THAT(refusal.what(), testing::Not(HasSubstr("declines")));
      GTEST_SKIP() << refusal.what();
    }
  }

  // Why cuDNN declines, or nothing.
  static std::string objection(int arch, const CudnnProblem& problem) {
    try {
      open_cudnn({.arch = arch, .properties = card_properties(arch)})->plan(problem);
      return "";
    } catch (const CudnnRefusal& refusal) {
      return refusal.what();
    }
  }
};

TEST_F(CudnnSupport, HopperHasAnEngineForEachPass) {
  EXPECT_EQ(objection(90, base_attention(Pass::kInference)), "");
  EXPECT_EQ(objection(90, base_attention(Pass::kBackward)), "");
  CudnnProblem cross = base_attention(Pass::kForward);
  cross.dtype = DType::kBF16;
  cross.causal = false;
  cross.keys = {2, 64, 1024};
  EXPECT_EQ(objection(90, cross), "");
}

TEST_F(CudnnSupport, RefusalsGiveTheReason) {
  EXPECT_THAT(objection(75, base_attention(Pass::kInference)), HasSubstr("SM80"));
  EXPECT_THAT(objection(80, base_attention(Pass::kBackward)), HasSubstr("Deterministic"));
  CudnnProblem wide = base_attention(Pass::kBackward);
  wide.head_size = 512;
  wide.queries.heads = wide.keys.heads = 1;
  EXPECT_THAT(objection(90, wide), HasSubstr("256"));
}

}  // namespace
}  // namespace onmt::cuda
