// Plans and runs GEMMs with cuBLASLt.
#include "backend/cuda/gemm/matmul.h"

#include <fmt/core.h>

#include <array>
#include <span>

#include "backend/cuda/card.h"
#include "backend/cuda/status.h"

namespace onmt::cuda {
namespace {

// All that Matrix promises. Assuming no more keeps addresses out of the choice of algorithm.
constexpr std::uint32_t kOperandAlignment = 16;
constexpr int kCandidates = 16;

cudaDataType cuda_type(DType dtype) {
  if (dtype == DType::kF32) return CUDA_R_32F;
  return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasOperation_t operation_of(bool transpose) {
  return transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
}

ColumnMajor transposed(const Matrix& matrix) {
  return {matrix.dtype, matrix.cols, matrix.rows, matrix.stride};
}

}  // namespace

GemmShape to_column_major(const GemmArgs& args) {
  GemmShape shape{.a = transposed(args.b),
                  .b = transposed(args.a),
                  .d = transposed(args.c),
                  .transpose_a = args.transpose_b,
                  .transpose_b = args.transpose_a};
  if (args.bias) shape.epilogue = CUBLASLT_EPILOGUE_BIAS;
  if (args.relu) shape.epilogue = CUBLASLT_EPILOGUE_RELU;
  if (args.bias && args.relu) shape.epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
  if (args.a_column_sums) shape.epilogue = CUBLASLT_EPILOGUE_BGRADB;
  const bool sizes_agree = shape.m() == (shape.transpose_a ? shape.a.cols : shape.a.rows) &&
                           shape.n() == (shape.transpose_b ? shape.b.rows : shape.b.cols) &&
                           shape.k() == (shape.transpose_b ? shape.b.cols : shape.b.rows);
  require(sizes_agree, "the sizes of a GEMM disagree");
  require(!args.bias || !args.a_column_sums, "a GEMM has two epilogues");
  return shape;
}

std::optional<GemmShape> as_batch(std::span<const GemmArgs> all) {
  if (all.size() < 2) return {};
  const GemmShape one = to_column_major(all[0]);
  if (one.epilogue != CUBLASLT_EPILOGUE_DEFAULT) return {};
  const auto step = [&](Matrix GemmArgs::*operand, std::size_t i) {
    const auto address = [&](std::size_t at) {
      return reinterpret_cast<std::intptr_t>((all[at].*operand).data);
    };
    return (address(i) - address(i - 1)) / static_cast<int>(size_of((all[0].*operand).dtype));
  };
  for (std::size_t i = 1; i < all.size(); ++i) {
    if (to_column_major(all[i]) != one || all[i].accumulate != all[0].accumulate) return {};
    for (const auto operand : {&GemmArgs::a, &GemmArgs::b, &GemmArgs::c}) {
      if (step(operand, i) != step(operand, 1) || step(operand, i) < 0) return {};
    }
  }
  GemmShape shape = one;
  shape.batch = static_cast<int>(all.size());
  shape.a.batch_step = step(&GemmArgs::b, 1);
  shape.b.batch_step = step(&GemmArgs::a, 1);
  shape.d.batch_step = step(&GemmArgs::c, 1);
  return shape;
}

template <typename Handle>
Matmul::Descriptor<Handle> Matmul::create(const char* doing, auto make,
                                          cublasStatus_t (*destroy)(Handle),
                                          auto... arguments) const {
  Handle handle = nullptr;
  expect(make(&handle, arguments...), doing);
  return {handle, destroy};
}

template <typename Value>
void Matmul::set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
                 Value value) const {
  expect(api_.cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value),
         "describing a GEMM");
}

template <typename Value>
void Matmul::prefer(cublasLtMatmulPreferenceAttributes_t name, Value value) const {
  expect(api_.cublasLtMatmulPreferenceSetAttribute(preference_.get(), name, &value, sizeof value),
         "setting a preference");
}

Matmul::Matmul(DeviceMemory& memory, std::size_t workspace_bytes, cudaStream_t stream)
    : stream_(stream),
      workspace_bytes_(workspace_bytes),
      workspace_(memory.allocate(workspace_bytes_)),
      handle_(create("starting", api_.cublasLtCreate, api_.cublasLtDestroy)),
      preference_(create("starting", api_.cublasLtMatmulPreferenceCreate,
                         api_.cublasLtMatmulPreferenceDestroy)) {
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes_});
  for (const auto operand :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(operand, kOperandAlignment);
  }
}

Matmul::~Matmul() {
  const std::unique_lock no_captures(capture_lock());
  handle_.reset();
}

const Matmul::Plan& Matmul::plan(const GemmShape& shape) {
  auto found = plans_.find(shape);
  if (found == plans_.end()) found = plans_.emplace(shape, make_plan(shape)).first;
  return found->second;
}

void Matmul::run(const Plan& plan, const Algorithm& algorithm, const Operands& operands) {
  if (operands.epilogue_vector != nullptr) {
    set(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.epilogue_vector);
  }
  const float alpha = 1;
  const float beta = operands.accumulate ? 1 : 0;
  expect(
      api_.cublasLtMatmul(handle_.get(), plan.operation.get(), &alpha, operands.a, plan.a.get(),
                          operands.b, plan.b.get(), &beta, operands.d, plan.d.get(), operands.d,
                          plan.d.get(), &algorithm.handle, workspace_, workspace_bytes_, stream_),
      "multiplying matrices");
}

Matmul::Plan Matmul::make_plan(const GemmShape& shape) const {
  Plan plan{describe_operation(shape), describe_matrix(shape.a, shape.batch),
            describe_matrix(shape.b, shape.batch), describe_matrix(shape.d, shape.batch)};
  // All split-K schemes sum in a fixed order. Two of them keep partial sums in the result's type,
  // where 16 bits could overflow.
  plan.algorithms =
      ask_heuristic(shape, plan,
                    shape.d.dtype == DType::kF32 ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                 : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  if (plan.algorithms.empty()) {
    plan.algorithms = ask_heuristic(shape, plan, CUBLASLT_REDUCTION_SCHEME_NONE);
  }
  return plan;
}

std::vector<Matmul::Algorithm> Matmul::ask_heuristic(const GemmShape& shape, const Plan& plan,
                                                     std::uint32_t reduction_schemes) const {
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reduction_schemes);
  std::array<cublasLtMatmulHeuristicResult_t, kCandidates> candidates{};
  int count = 0;
  const cublasStatus_t status = api_.cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), plan.operation.get(), plan.a.get(), plan.b.get(), plan.d.get(), plan.d.get(),
      preference_.get(), kCandidates, candidates.data(), &count);
  // Versions differ in the status with which they decline an epilogue.
  if (status != CUBLAS_STATUS_SUCCESS && shape.epilogue != CUBLASLT_EPILOGUE_DEFAULT) return {};
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) expect(status, "choosing an algorithm");

  std::vector<Algorithm> algorithms;
  for (const auto& candidate : std::span(candidates).first(count)) {
    if (candidate.state != CUBLAS_STATUS_SUCCESS || drops_tail(candidate.algo, shape.k())) continue;
    algorithms.push_back(
        {candidate.algo, name_of(candidate.algo), uses_tensor_cores(candidate.algo)});
  }
  return algorithms;
}

// Zero if the algorithm has no such setting.
template <typename Value>
Value Matmul::setting(const cublasLtMatmulAlgo_t& algorithm,
                      cublasLtMatmulAlgoConfigAttributes_t name) const {
  Value value = 0;
  std::size_t written = 0;
  api_.cublasLtMatmulAlgoConfigGetAttribute(&algorithm, name, &value, sizeof value, &written);
  return value;
}

std::string Matmul::name_of(const cublasLtMatmulAlgo_t& algorithm) const {
  std::string name;
  for (const auto part :
       {CUBLASLT_ALGO_CONFIG_ID, CUBLASLT_ALGO_CONFIG_TILE_ID, CUBLASLT_ALGO_CONFIG_STAGES_ID,
        CUBLASLT_ALGO_CONFIG_SPLITK_NUM, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME,
        CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION}) {
    name += std::to_string(setting<std::int32_t>(algorithm, part)) + ".";
  }
  return name +
         std::to_string(setting<std::uint16_t>(algorithm, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID));
}

// Since cuBLAS 12.6.3, algorithm 66 leaves out the end of K when the number of splits does not
// divide K and the quotient is a multiple of the stage size (the CUDA release notes' known issue
// 6580689). Every stage size is a multiple of 8.
bool Matmul::drops_tail(const cublasLtMatmulAlgo_t& algorithm, int depth) const {
  const auto splits = setting<std::int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
  return setting<std::int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_ID) == 66 && splits > 1 &&
         depth % splits != 0 && depth / splits % 8 == 0;
}

Matmul::Descriptor<cublasLtMatmulDesc_t> Matmul::describe_operation(const GemmShape& shape) const {
  auto owned = create("describing a GEMM", api_.cublasLtMatmulDescCreate,
                      api_.cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatmulDesc_t operation = owned.get();
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA, operation_of(shape.transpose_a));
  set(operation, CUBLASLT_MATMUL_DESC_TRANSB, operation_of(shape.transpose_b));
  if (shape.epilogue != CUBLASLT_EPILOGUE_DEFAULT) {
    set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, shape.epilogue);
  }
  if (shape.epilogue != CUBLASLT_EPILOGUE_DEFAULT && shape.epilogue != CUBLASLT_EPILOGUE_RELU) {
    // The heuristic reads the vector's alignment from its address, so show it the worst one.
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        static_cast<void*>(static_cast<std::byte*>(workspace_) + kOperandAlignment));
  }
  return owned;
}

Matmul::Descriptor<cublasLtMatrixLayout_t> Matmul::describe_matrix(const ColumnMajor& matrix,
                                                                   int batch) const {
  auto layout = create("describing a matrix", api_.cublasLtMatrixLayoutCreate,
                       api_.cublasLtMatrixLayoutDestroy, cuda_type(matrix.dtype), matrix.rows,
                       matrix.cols, matrix.leading);
  if (batch == 1) return layout;
  const auto describe = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
    expect(api_.cublasLtMatrixLayoutSetAttribute(layout.get(), name, &value, sizeof value),
           "describing a batch of matrices");
  };
  describe(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
  describe(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_step);
  return layout;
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
