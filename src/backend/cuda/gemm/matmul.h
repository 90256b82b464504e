// Plans and runs GEMMs with cuBLASLt.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/memory.h"
#include "backend/cuda/vendor/libraries.h"
#include "onmt/backend/layer_ops.h"

namespace onmt::cuda {

// A matrix as cuBLASLt stores it: column after column, `leading` elements apart.
struct ColumnMajor {
  DType dtype = DType::kF32;
  int rows = 0;
  int cols = 0;
  int leading = 0;
  std::int64_t batch_step = 0;  // elements from one matrix of a batch to the next

  auto operator<=>(const ColumnMajor&) const = default;  // NOLINT(modernize-use-nullptr)
};

// d = op(a) op(b) in cuBLASLt's terms. It is all that the choice of an algorithm may depend on.
struct GemmShape {
  ColumnMajor a, b, d;
  bool transpose_a = false;
  bool transpose_b = false;
  // A bias has a value for each row of d. BGRADB writes the sums of op(b) over k.
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  int batch = 1;

  int m() const { return d.rows; }
  int n() const { return d.cols; }
  int k() const { return transpose_a ? a.rows : a.cols; }
  auto operator<=>(const GemmShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Read column-major, a row-major matrix is its own transpose. So c = a b is computed as
// c^T = b^T a^T: cuBLASLt's first operand is args.b and its second is args.a.
GemmShape to_column_major(const GemmArgs& args);
// The same for several GEMMs in one call, if they are alike, evenly spaced and without epilogues.
std::optional<GemmShape> as_batch(std::span<const GemmArgs> all);

// cuBLASLt on one stream.
class Matmul {
 public:
  template <typename Handle>
  using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  struct Algorithm {
    cublasLtMatmulAlgo_t handle{};
    std::string name;              // its configuration, which is the same for every shape
    bool on_tensor_cores = false;  // by its own flag
  };

  struct Plan {
    Descriptor<cublasLtMatmulDesc_t> operation;
    Descriptor<cublasLtMatrixLayout_t> a, b, d;
    // In the heuristic's order, without those known to be wrong. There may be none.
    std::vector<Algorithm> algorithms;
  };

  struct Operands {
    const void* a = nullptr;
    const void* b = nullptr;
    void* d = nullptr;
    bool accumulate = false;
    void* epilogue_vector = nullptr;
  };

  Matmul(DeviceMemory& memory, std::size_t workspace_bytes, cudaStream_t stream);
  ~Matmul();
  Matmul(const Matmul&) = delete;
  Matmul& operator=(const Matmul&) = delete;

  const Plan& plan(const GemmShape& shape);
  void run(const Plan& plan, const Algorithm& algorithm, const Operands& operands);

 private:
  Plan make_plan(const GemmShape& shape) const;
  std::vector<Algorithm> ask_heuristic(const GemmShape& shape, const Plan& plan,
                                       std::uint32_t reduction_schemes) const;
  template <typename Value>
  Value setting(const cublasLtMatmulAlgo_t& algorithm,
                cublasLtMatmulAlgoConfigAttributes_t name) const;
  std::string name_of(const cublasLtMatmulAlgo_t& algorithm) const;
  bool drops_tail(const cublasLtMatmulAlgo_t& algorithm, int depth) const;
  Descriptor<cublasLtMatmulDesc_t> describe_operation(const GemmShape& shape) const;
  Descriptor<cublasLtMatrixLayout_t> describe_matrix(const ColumnMajor& matrix, int batch) const;
  bool uses_tensor_cores(const cublasLtMatmulAlgo_t& algorithm) const;
  template <typename Handle>
  Descriptor<Handle> create(const char* doing, auto make, cublasStatus_t (*destroy)(Handle),
                            auto... arguments) const;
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
  std::map<GemmShape, Plan> plans_;
};

}  // namespace onmt::cuda
