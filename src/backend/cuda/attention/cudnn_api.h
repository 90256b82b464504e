// What the back end asks of cuDNN's fused attention.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "onmt/base/dtype.h"

// cuDNN's fused attention over packed sentences. Its headers are slow to compile, so only
// system/cudnn.cpp sees them; absent/no_cudnn.cpp answers in builds without them.
namespace onmt::cuda {

// cuDNN is missing, or cannot do what was asked. The message says why.
struct CudnnRefusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The matrices with a row per query come first, then those with a row per key.
enum Operand : std::uint8_t { kQ, kOut, kStats, kDOut, kDQ, kK, kV, kDK, kDV, kOperands };

// All that a plan depends on.
struct CudnnProblem {
  enum class Pass : std::uint8_t { kInference, kForward, kBackward };
  struct Side {
    int heads = 0;
    int length = 0;  // at least that of the longest sentence
    int rows = 0;    // at least those of all sentences together

    auto operator<=>(const Side&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  Pass pass = Pass::kInference;
  DType dtype = DType::kF16;
  int sentences = 0;
  Side queries, keys;
  int head_size = 0;
  float scale = 1;
  bool causal = false;
  std::array<int, kOperands> strides{};  // 0 for a matrix that the pass lacks

  auto operator<=>(const CudnnProblem&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Device memory. The arrays are those of kernels::RaggedArgs.
struct CudnnOperands {
  std::array<void*, kOperands> matrices{};
  std::array<std::int64_t*, kOperands> starts{};
  std::int32_t* query_lengths = nullptr;
  std::int32_t* key_lengths = nullptr;
  void* workspace = nullptr;
};

// A deterministic engine that cuDNN has said it supports.
class CudnnPlan {
 public:
  virtual ~CudnnPlan() = default;
  // It needs the card and can take a second. Returns the bytes of workspace. Throws CudnnRefusal.
  virtual std::size_t compile() = 0;
  // Padding rows are left alone.
  virtual void run(const CudnnOperands& operands) = 0;
};

class Cudnn {
 public:
  virtual ~Cudnn() = default;
  // The plan must not outlive this object. Throws CudnnRefusal.
  virtual std::unique_ptr<CudnnPlan> plan(const CudnnProblem& problem) = 0;
};

// The card that plans are for: the current one, or one that is described by cuDNN's device
// properties in JSON, whose plans can be checked but not compiled.
struct CudnnTarget {
  int arch = 0;
  cudaStream_t stream = nullptr;
  std::string properties;
};

// Loads the library. Throws CudnnRefusal.
std::unique_ptr<Cudnn> open_cudnn(const CudnnTarget& target);

}  // namespace onmt::cuda
