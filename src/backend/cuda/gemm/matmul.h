// Plans and runs GEMMs with cuBLASLt.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "backend/cuda/gemm/gemm_shape.h"
#include "backend/cuda/memory.h"
#include "backend/cuda/vendor/libraries.h"

namespace onmt::cuda {

// cuBLASLt on one stream. Each shape gets the heuristic's best algorithm once, never by timing, so
// runs repeat bit for bit.
class Matmul {
 public:
  template <typename Handle>
  using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  struct Plan {
    Descriptor<cublasLtMatmulDesc_t> operation;
    Descriptor<cublasLtMatrixLayout_t> a, b, d;
    cublasLtMatmulAlgo_t algorithm{};
    bool on_tensor_cores = false;  // by the algorithm's own flag
  };

  struct Operands {
    const void* a = nullptr;
    const void* b = nullptr;
    void* d = nullptr;
    bool accumulate = false;
    void* epilogue_vector = nullptr;
  };

  Matmul(DeviceMemory& memory, int arch, cudaStream_t stream);

  // Null if cuBLASLt has no algorithm for the shape and its epilogue.
  const Plan* plan(const GemmShape& shape);
  void run(const Plan& plan, const Operands& operands);

 private:
  std::optional<Plan> make_plan(const GemmShape& shape) const;
  Descriptor<cublasLtMatmulDesc_t> describe_operation(const GemmShape& shape) const;
  Descriptor<cublasLtMatrixLayout_t> describe_matrix(const ColumnMajor& matrix) const;
  bool uses_tensor_cores(const cublasLtMatmulAlgo_t& algorithm) const;
  template <typename Value>
  void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, Value value) const;
  template <typename Value>
  void prefer(cublasLtMatmulPreferenceAttributes_t name, Value value) const;
  void expect(cublasStatus_t status, const char* doing) const;

  CublasLt api_;
  cudaStream_t stream_;
  std::size_t workspace_bytes_;
  void* workspace_;
  Descriptor<cublasLtHandle_t> handle_;
  Descriptor<cublasLtMatmulPreference_t> preference_;
  std::map<GemmShape, std::optional<Plan>> plans_;
};

}  // namespace onmt::cuda
