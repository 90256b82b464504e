// Plans and runs GEMMs with cuBLASLt.
#include "backend/cuda/gemm/matmul.h"

#include <fmt/core.h>

#include <array>
#include <span>

#include "backend/cuda/status.h"

namespace onmt::cuda {
namespace {

// All that Matrix promises. Assuming no more keeps addresses out of the choice of algorithm.
constexpr std::uint32_t kOperandAlignment = 16;

cudaDataType cuda_type(DType dtype) {
  if (dtype == DType::kF32) return CUDA_R_32F;
  return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasOperation_t operation_of(bool transpose) {
  return transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
}

cublasLtEpilogue_t cublas_epilogue(Epilogue epilogue) {
  if (epilogue == Epilogue::kBias) return CUBLASLT_EPILOGUE_BIAS;
  if (epilogue == Epilogue::kRelu) return CUBLASLT_EPILOGUE_RELU;
  return epilogue == Epilogue::kBiasRelu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BGRADB;
}

}  // namespace

template <typename Value>
void Matmul::set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
                 Value value) const {
  expect(api_.cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value),
         "describing a product");
}

template <typename Value>
void Matmul::prefer(cublasLtMatmulPreferenceAttributes_t name, Value value) const {
  expect(api_.cublasLtMatmulPreferenceSetAttribute(preference_.get(), name, &value, sizeof value),
         "setting a preference");
}

Matmul::Matmul(DeviceMemory& memory, int arch, cudaStream_t stream)
    : stream_(stream),
      workspace_bytes_(std::size_t{arch >= 90 ? 32U : 4U} << 20),  // NVIDIA's advice
      workspace_(memory.allocate(workspace_bytes_)),
      handle_(nullptr, api_.cublasLtDestroy),
      preference_(nullptr, api_.cublasLtMatmulPreferenceDestroy) {
  cublasLtHandle_t handle = nullptr;
  expect(api_.cublasLtCreate(&handle), "starting");
  handle_.reset(handle);
  cublasLtMatmulPreference_t preference = nullptr;
  expect(api_.cublasLtMatmulPreferenceCreate(&preference), "starting");
  preference_.reset(preference);

  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes_});
  // The other split-K schemes keep partial sums in 16 bits, where they can overflow.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto operand :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(operand, kOperandAlignment);
  }
}

const Matmul::Plan* Matmul::plan(const GemmShape& shape) {
  auto found = plans_.find(shape);
  if (found == plans_.end()) found = plans_.emplace(shape, make_plan(shape)).first;
  const std::optional<Plan>& chosen = found->second;
  return chosen ? &*chosen : nullptr;
}

void Matmul::run(const Plan& plan, const Operands& operands) {
  if (operands.epilogue_vector != nullptr) {
    set(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.epilogue_vector);
  }
  const float alpha = 1;
  const float beta = operands.accumulate ? 1 : 0;
  expect(api_.cublasLtMatmul(handle_.get(), plan.operation.get(), &alpha, operands.a, plan.a.get(),
                             operands.b, plan.b.get(), &beta, operands.d, plan.d.get(), operands.d,
                             plan.d.get(), &plan.algorithm, workspace_, workspace_bytes_, stream_),
         "multiplying matrices");
}

std::optional<Matmul::Plan> Matmul::make_plan(const GemmShape& shape) const {
  Plan plan{describe_operation(shape), describe_matrix(shape.a), describe_matrix(shape.b),
            describe_matrix(shape.d)};
  std::array<cublasLtMatmulHeuristicResult_t, 8> candidates{};
  int count = 0;
  const cublasStatus_t status = api_.cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), plan.operation.get(), plan.a.get(), plan.b.get(), plan.d.get(), plan.d.get(),
      preference_.get(), candidates.size(), candidates.data(), &count);
  // Versions differ in the status with which they decline an epilogue.
  if (status != CUBLAS_STATUS_SUCCESS && shape.epilogue != Epilogue::kNone) return std::nullopt;
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) expect(status, "choosing an algorithm");
  if (count == 0) return std::nullopt;

  plan.algorithm = candidates.front().algo;
  for (const auto& candidate : std::span(candidates).first(count)) {
    if (!uses_tensor_cores(candidate.algo)) continue;
    plan.algorithm = candidate.algo;
    plan.on_tensor_cores = true;
    break;
  }
  return plan;
}

Matmul::Descriptor<cublasLtMatmulDesc_t> Matmul::describe_operation(const GemmShape& shape) const {
  cublasLtMatmulDesc_t operation = nullptr;
  expect(api_.cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F),
         "describing a product");
  Descriptor<cublasLtMatmulDesc_t> owned(operation, api_.cublasLtMatmulDescDestroy);
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA, operation_of(shape.transpose_a));
  set(operation, CUBLASLT_MATMUL_DESC_TRANSB, operation_of(shape.transpose_b));
  if (shape.epilogue != Epilogue::kNone) {
    set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, cublas_epilogue(shape.epilogue));
  }
  if (shape.epilogue != Epilogue::kNone && shape.epilogue != Epilogue::kRelu) {
    // The heuristic reads the vector's alignment from its address, so show it the worst one.
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        static_cast<void*>(static_cast<std::byte*>(workspace_) + kOperandAlignment));
  }
  return owned;
}

Matmul::Descriptor<cublasLtMatrixLayout_t> Matmul::describe_matrix(
    const ColumnMajor& matrix) const {
  cublasLtMatrixLayout_t layout = nullptr;
  expect(api_.cublasLtMatrixLayoutCreate(&layout, cuda_type(matrix.dtype), matrix.rows, matrix.cols,
                                         matrix.leading),
         "describing a matrix");
  return {layout, api_.cublasLtMatrixLayoutDestroy};
}

bool Matmul::uses_tensor_cores(const cublasLtMatmulAlgo_t& algorithm) const {
  std::uint64_t flags = 0;
  std::size_t written = 0;
  const cublasStatus_t status = api_.cublasLtMatmulAlgoCapGetAttribute(
      &algorithm, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, &flags, sizeof flags, &written);
  return status == CUBLAS_STATUS_SUCCESS &&
         (flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK) != 0;
}

void Matmul::expect(cublasStatus_t status, const char* doing) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw CudaFailure(
      fmt::format("cuBLASLt failed while {}: {}", doing, api_.cublasLtGetStatusString(status)));
}

}  // namespace onmt::cuda
