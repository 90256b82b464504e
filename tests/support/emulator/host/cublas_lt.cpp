// The stand-in for cuBLASLt.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "support/emulator/host/product.h"
#include "support/emulator/host/streams.h"

using namespace onmt;            // NOLINT(google-build-using-namespace)
using namespace onmt::emulator;  // NOLINT(google-build-using-namespace)

namespace {

struct MatmulSpec {
  cublasOperation_t transpose_a = CUBLAS_OP_N;
  cublasOperation_t transpose_b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  void* vector = nullptr;
};

// With cuBLASLt's defaults.
struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments = {256, 256, 256, 256};  // of A, B, C and D
};

// An algorithm's configuration, and its made-up time for A and B as NN, TN and NT.
struct Candidate {
  std::int32_t id, tile, splits;
  std::array<float, 3> milliseconds;
};
// The heuristic's first is not the fastest for an input's gradient (NN) or a weight's (NT).
constexpr std::array<Candidate, 4> kCandidates = {{{66, 23, 9, {10, 10, 10}},
                                                   {21, 15, 1, {10, 10, 10}},
                                                   {21, 18, 1, {7, 12, 12}},
                                                   {21, 20, 2, {11, 9.9F, 6}}}};
// Algorithm 66 has the real one's fault; see Matmul::drops_tail.
constexpr int kFaultyId = 66;
constexpr int kFaultyStage = 64;

// What the heuristic assumed, kept inside cublasLtMatmulAlgo_t.
struct Algorithm {
  std::uint64_t problem = 0;
  std::uint64_t flags = 0;
  std::uint64_t workspace_bytes = 0;
  std::array<std::uint32_t, 4> alignments{};
  std::uint32_t vector_alignment = 0;
  std::uint32_t candidate = 0;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <typename Content, typename Handle>
Content& content_of(Handle handle) {
  return *reinterpret_cast<Content*>(handle);
}

template <typename Content, typename Handle>
cublasStatus_t create(Handle* handle, Content content) {
  *handle = reinterpret_cast<Handle>(new Content(content));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Content, typename Handle>
cublasStatus_t destroy(Handle handle) {
  delete &content_of<Content>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Value>
cublasStatus_t store(Value& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublas_call(const std::function<void(Session&)>& body) {
  const cudaError_t status = attempt(body);
  if (status == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
  if (status == cudaErrorNotSupported) return CUBLAS_STATUS_NOT_SUPPORTED;
  return status == cudaErrorInvalidValue ? CUBLAS_STATUS_INVALID_VALUE
                                         : CUBLAS_STATUS_EXECUTION_FAILED;
}

std::uint32_t alignment_of(const void* pointer) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) | 256;
  return address & -address;
}

Algorithm read_algorithm(const cublasLtMatmulAlgo_t* opaque) {
  Algorithm algorithm;
  std::memcpy(static_cast<void*>(&algorithm), opaque, sizeof algorithm);
  return algorithm;
}

// The operands' layouts: A, B, C and D.
using Layouts = std::array<cublasLtMatrixLayout_t, 4>;

Product describe_product(Session& session, cublasLtHandle_t handle, const MatmulSpec& spec,
                         const Layouts& layouts) {
  insist(content_of<Card*>(handle) == &session->current(), "a cuBLASLt handle of another card");
  const auto &a = content_of<Layout>(layouts[0]), &b = content_of<Layout>(layouts[1]),
             &d = content_of<Layout>(layouts[3]);
  const Product product{a, b, d, spec.transpose_a == CUBLAS_OP_T, spec.transpose_b == CUBLAS_OP_T};
  for (const Layout& layout : {a, b, d}) {
    insist(layout.rows > 0 && layout.cols > 0, "a GEMM has an empty operand");
    insist(layout.leading >= layout.rows, "a leading dimension is below the number of rows");
    insist(layout.batch == d.batch, "a GEMM's operands have different batch counts");
  }
  insist(content_of<Layout>(layouts[2]) == d, "only equal C and D are modelled");
  insist((product.transpose_a ? a.cols : a.rows) == d.rows &&
             (product.transpose_b ? b.rows : b.cols) == d.cols &&
             (product.transpose_a ? a.rows : a.cols) == (product.transpose_b ? b.cols : b.rows),
         "a GEMM's sizes disagree");
  insist(a.dtype == b.dtype && (d.dtype == a.dtype || d.dtype == DType::kF32),
         "a GEMM's types do not go together", cudaErrorNotSupported);
  insist(a.dtype != DType::kBF16 || session->settings.architecture >= 80, "bf16 needs sm_80",
         cudaErrorNotSupported);
  if (spec.epilogue != CUBLASLT_EPILOGUE_DEFAULT) {
    const bool known = (spec.epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS) == 0 ||
                       (spec.epilogue == CUBLASLT_EPILOGUE_BGRADB && product.transpose_b);
    insist(known && !session->has(Fault::kNoEpilogues), "", cudaErrorNotSupported);
    insist(spec.vector != nullptr || spec.epilogue == CUBLASLT_EPILOGUE_RELU,
           "an epilogue has no bias pointer");
  }
  return product;
}

std::uint64_t fingerprint(const Product& product, const MatmulSpec& spec) {
  std::uint64_t hash = spec.epilogue * 4 + spec.transpose_a * 2 + spec.transpose_b;
  for (const Layout& layout : {product.a_layout, product.b_layout, product.d_layout}) {
    for (const std::uint64_t value :
         {static_cast<std::size_t>(layout.dtype), layout.rows, layout.cols, layout.leading,
          static_cast<std::size_t>(layout.batch), layout.batch_step}) {
      hash = (hash + value) * 0x9E3779B97F4A7C15;
    }
  }
  return hash;
}

void check_operands(const Product& product, const Algorithm& algorithm, const CardMemory& memory) {
  insist(memory.holds(product.a, product.a_layout.bytes()) &&
             memory.holds(product.b, product.b_layout.bytes()) &&
             memory.holds(product.d, product.d_layout.bytes()),
         "a GEMM's operand leaves its device allocation");
  insist(product.d != product.a && product.d != product.b, "a GEMM overwrites its operand");
  const std::array<const void*, 4> operands = {product.a, product.b, product.d, product.d};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    insist(alignment_of(operands[i]) >= algorithm.alignments[i],
           "a GEMM's operand is less aligned than the heuristic was told");
  }
}

std::size_t depth_of(const Product& product) {
  return product.transpose_a ? product.a_layout.rows : product.a_layout.cols;
}

bool is_offered(const Candidate& candidate, const Product& product, const Preference& preference) {
  if (candidate.splits > 1 && preference.reductions == 0) return false;
  return candidate.id != kFaultyId || (Session::machine().settings.architecture >= 90 &&
                                       depth_of(product) / candidate.splits >= kFaultyStage);
}

// Returns its made-up time.
float apply(const Candidate& candidate, const MatmulSpec& spec, Product& product) {
  const Machine& machine = Session::machine();
  const std::size_t depth = depth_of(product);
  product.splits = candidate.splits;
  if (candidate.id == kFaultyId && depth / product.splits % kFaultyStage == 0) {
    product.dropped = depth % product.splits;
  }
  if (machine.has(Fault::kWrongGemm)) product.dropped = 8;
  const float epilogue = machine.has(Fault::kSlowEpilogues) ? 5 : 0.5F;
  return candidate.milliseconds.at(product.transpose_b ? 2 : product.transpose_a) +
         (spec.epilogue == CUBLASLT_EPILOGUE_DEFAULT ? 0 : epilogue);
}

Product one_of_batch(Product product, int index) {
  const auto offset = [&](const Layout& layout) {
    return index * layout.batch_step * size_of(layout.dtype);
  };
  product.a = static_cast<const std::byte*>(product.a) + offset(product.a_layout);
  product.b = static_cast<const std::byte*>(product.b) + offset(product.b_layout);
  product.d = static_cast<std::byte*>(product.d) + offset(product.d_layout);
  return product;
}

void count_gemm(const Product& product, Counters& counters) {
  ++counters.gemms;
  if (product.a_layout.dtype == DType::kF32) return;
  ++counters.gemms_half;
  bool aligned =
      std::min({alignment_of(product.a), alignment_of(product.b), alignment_of(product.d)}) >= 16;
  for (const Layout& layout : {product.a_layout, product.b_layout, product.d_layout}) {
    aligned = aligned && (layout.rows | layout.cols | layout.leading | layout.batch_step) % 8 == 0;
  }
  if (!aligned) ++counters.gemms_unaligned;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "refused by the virtual GPU";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return cublas_call([&](Session& session) { create(handle, &session->current()); });
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  cublas_call([](Session& session) { wait_for_card(session, session->current()); });
  return destroy<Card*>(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t cols,
                                          std::int64_t leading) {
  const std::array types = {CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};  // in DType's order
  const auto* found = std::ranges::find(types, type);
  if (found == types.end()) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(layout, Layout{static_cast<DType>(found - types.begin()), rows, cols,
                               static_cast<std::size_t>(leading)});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, std::size_t bytes) {
  auto& layout = content_of<Layout>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return store(layout.batch, value, bytes);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) {
    return store(layout.batch_step, value, bytes);
  }
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* spec, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  if (compute != CUBLAS_COMPUTE_32F || scale != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(spec, MatmulSpec{});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t spec) {
  return destroy<MatmulSpec>(spec);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, std::size_t bytes) {
  auto& spec = content_of<MatmulSpec>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return store(spec.transpose_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return store(spec.transpose_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return store(spec.epilogue, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return store(spec.vector, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, std::size_t bytes) {
  auto& preference = content_of<Preference>(handle);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return store(preference.workspace_bytes, value, bytes);
  }
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    return store(preference.reductions, value, bytes);
  }
  const int operand = name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  if (operand < 0 || operand > 3) return CUBLAS_STATUS_NOT_SUPPORTED;
  return store(preference.alignments.at(operand), value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int room,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return cublas_call([&](Session& session) {
    const auto& spec = content_of<MatmulSpec>(desc);
    const auto& preference = content_of<Preference>(wishes);
    const Product product = describe_product(session, handle, spec, {a, b, c, d});
    insist(product.d_layout.dtype == DType::kF32 ||
               (preference.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
           "the preference lets split-K sum in 16 bits");
    const bool tensor =
        product.a_layout.dtype != DType::kF32 && !session->has(Fault::kNoTensorCores);
    Algorithm algorithm{
        fingerprint(product, spec),
        tensor ? CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA : CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA,
        preference.workspace_bytes, preference.alignments, alignment_of(spec.vector)};
    for (*count = 0; *count < room && algorithm.candidate < kCandidates.size();
         ++algorithm.candidate) {
      if (!is_offered(kCandidates.at(algorithm.candidate), product, preference)) continue;
      results[*count] = {.workspaceSize = algorithm.workspace_bytes};
      std::memcpy(&results[(*count)++].algo, &algorithm, sizeof algorithm);
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                 cublasLtMatmulAlgoCapAttributes_t name,
                                                 void* value, std::size_t bytes,
                                                 std::size_t* written) {
  const std::uint64_t flags = read_algorithm(algorithm).flags;
  if (name != CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (bytes != sizeof flags) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(value, &flags, bytes);
  *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    void* value, std::size_t bytes,
                                                    std::size_t* written) {
  const Candidate& candidate = kCandidates.at(read_algorithm(algorithm).candidate);
  if (bytes != (name < CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 4 : 2)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  std::int32_t setting = 0;
  if (name == CUBLASLT_ALGO_CONFIG_ID) setting = candidate.id;
  if (name == CUBLASLT_ALGO_CONFIG_TILE_ID) setting = candidate.tile;
  if (name == CUBLASLT_ALGO_CONFIG_SPLITK_NUM) setting = candidate.splits;
  std::memcpy(value, &setting, bytes);
  *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* opaque,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t queue) {
  return cublas_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, queue);
    const auto& spec = content_of<MatmulSpec>(desc);
    Product product =
        describe_product(session, handle, spec, {a_layout, b_layout, c_layout, d_layout});
    insist(c == d && opaque != nullptr, "only a GEMM in place with a chosen algorithm is modelled");
    const Algorithm algorithm = read_algorithm(opaque);
    insist(algorithm.problem == fingerprint(product, spec), "an algorithm of another GEMM");
    insist(workspace_bytes >= algorithm.workspace_bytes &&
               (workspace_bytes == 0 || stream.card.memory.holds(workspace, workspace_bytes)),
           "a GEMM's workspace is too small or not on the card");
    product.alpha = *static_cast<const float*>(alpha);
    product.beta = *static_cast<const float*>(beta);
    product.a = a;
    product.b = b;
    product.d = d;
    check_operands(product, algorithm, stream.card.memory);

    Work work{"a GEMM", {a, b, d}};
    work.milliseconds = apply(kCandidates.at(algorithm.candidate), spec, product);
    product.relu = (spec.epilogue & CUBLASLT_EPILOGUE_RELU) != 0;
    if (spec.epilogue != CUBLASLT_EPILOGUE_DEFAULT && spec.epilogue != CUBLASLT_EPILOGUE_RELU) {
      insist(alignment_of(spec.vector) >= algorithm.vector_alignment,
             "a bias is less aligned than the one that the heuristic saw");
      work.pointers.push_back(spec.vector);
      if ((spec.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) product.bias = spec.vector;
      if (spec.epilogue == CUBLASLT_EPILOGUE_BGRADB) product.b_sums = spec.vector;
    }
    work.run = [product, &counters = stream.card.counters] {
      count_gemm(product, counters);
      for (int index = 0; index < product.d_layout.batch; ++index) {
        multiply(one_of_batch(product, index));
      }
    };
    if (stream.submit(std::move(work))) ++stream.card.counters.kernel_launches;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
