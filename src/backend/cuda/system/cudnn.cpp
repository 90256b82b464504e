// Builds cuDNN's attention graphs with NVIDIA's frontend, which finds the library at run time.
#include <cudnn_frontend.h>
#include <fmt/core.h>

#include "backend/cuda/attention/cudnn_api.h"
#include "backend/cuda/system/shared_objects.h"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace onmt::cuda {
namespace {

namespace fe = cudnn_frontend;
using TensorPtr = std::shared_ptr<fe::graph::Tensor_attributes>;
using Pass = CudnnProblem::Pass;

// The first with packed softmax statistics and 64-bit offsets.
constexpr std::size_t kOldestVersion = 90600;
// The graph's names for the operands.
constexpr std::int64_t kMatrixIds = 100;
constexpr std::int64_t kStartIds = 200;
constexpr std::int64_t kQueryLengthsId = 300;
constexpr std::int64_t kKeyLengthsId = 301;

// The frontend reports some failures by status and others by exception.
template <typename Call>
void refuse_unless(const char* doing, const Call& call) {
  std::string reason;
  try {
    fe::error_t status = call();
    if (status.is_good()) return;
    reason = status.get_message();
  } catch (const std::exception& error) {
    reason = error.what();
  }
  throw CudnnRefusal(fmt::format("cuDNN declines while {}: {}", doing, reason));
}

void load_library() {
  std::string problem;
  void* handle = open_shared_object(fmt::format("libcudnn.so.{}", CUDNN_MAJOR), problem);
  if (handle == nullptr) {
    throw CudnnRefusal(
        fmt::format("the library cuDNN is missing ({}); 'pip install "
                    "nvidia-cudnn-cu{}' in the active environment brings it",
                    problem, CUDART_VERSION / 1000));
  }
  fe::cudnn_dlhandle = handle;
  if (fe::detail::get_backend_version() < kOldestVersion) {
    throw CudnnRefusal("the library cuDNN is older than 9.6");
  }
  // cuDNN and the frontend open these by name, which finds them anywhere once they are loaded.
  for (const char* name : {"libcudart", "libnvrtc"}) {
    open_shared_object(fmt::format("{}.so.{}", name, CUDART_VERSION / 1000), problem);
  }
}

class GraphPlan final : public CudnnPlan {
 public:
  GraphPlan(const CudnnProblem& problem, int arch, cudnnHandle_t handle,
            const std::shared_ptr<fe::DeviceProperties>& properties)
      : problem_(problem), handle_(handle) {
    const bool half = problem.dtype == DType::kF16;
    graph_.set_io_data_type(half ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT)
        .set_sm_version(arch)
        .set_device_properties(properties);
    refuse_unless("checking the graph", [&] {
      problem.pass == Pass::kBackward ? add_backward() : add_forward();
      return graph_.validate();
    });
    refuse_unless("building the graph", [&] { return graph_.build_operation_graph(handle); });
    refuse_unless("looking for engines",
                  [&] { return graph_.create_execution_plans({fe::HeurMode_t::A}); });
    graph_.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC});
    refuse_unless("checking its support", [&] { return graph_.check_support(); });
  }

  std::size_t compile() override {
    std::int64_t bytes = 0;
    refuse_unless("compiling", [&] { return graph_.build_plans(); });
    refuse_unless("compiling", [&] { return graph_.get_workspace_size(bytes); });
    return static_cast<std::size_t>(bytes);
  }

  void run(const CudnnOperands& operands) override {
    std::unordered_map<std::int64_t, void*> pointers = {{kQueryLengthsId, operands.query_lengths},
                                                        {kKeyLengthsId, operands.key_lengths}};
    for (int operand = 0; operand < kOperands; ++operand) {
      if (problem_.strides[operand] == 0) continue;
      pointers[kMatrixIds + operand] = operands.matrices[operand];
      pointers[kStartIds + operand] = operands.starts[operand];
    }
    refuse_unless("running", [&] { return graph_.execute(handle_, pointers, operands.workspace); });
  }

 private:
  TensorPtr array(std::int64_t id, std::int64_t size, fe::DataType_t type) {
    return graph_.tensor(fe::graph::Tensor_attributes()
                             .set_name(fmt::format("array {}", id))
                             .set_uid(id)
                             .set_dim({size, 1, 1, 1})
                             .set_stride({1, 1, 1, 1})
                             .set_data_type(type));
  }

  // cuDNN sees [sentence, head, position, feature], and takes each sentence's start from an array.
  void describe(fe::graph::Tensor_attributes& tensor, Operand operand) {
    const CudnnProblem::Side& side = operand < kK ? problem_.queries : problem_.keys;
    const std::int64_t features = operand == kStats ? 1 : problem_.head_size;
    const std::int64_t stride = problem_.strides[operand];
    tensor.set_name(fmt::format("matrix {}", static_cast<int>(operand)))
        .set_uid(kMatrixIds + operand)
        .set_dim({problem_.sentences, side.heads, side.length, features})
        .set_stride({side.length * stride, features, stride, 1})
        .set_ragged_offset(
            array(kStartIds + operand, problem_.sentences + 1, fe::DataType_t::INT64));
    if (operand == kStats) tensor.set_data_type(fe::DataType_t::FLOAT);
  }

  TensorPtr input(Operand operand) {
    fe::graph::Tensor_attributes tensor;
    describe(tensor, operand);
    return graph_.tensor(tensor);
  }

  void output(const TensorPtr& tensor, Operand operand) {
    describe(tensor->set_output(true), operand);
  }

  template <typename Attributes>
  Attributes common_attributes() {
    return Attributes()
        .set_name("attention")
        .set_attn_scale(problem_.scale)
        .set_causal_mask(problem_.causal)
        .set_padding_mask(true)
        .set_seq_len_q(array(kQueryLengthsId, problem_.sentences, fe::DataType_t::INT32))
        .set_seq_len_kv(array(kKeyLengthsId, problem_.sentences, fe::DataType_t::INT32));
  }

  void add_forward() {
    const bool training = problem_.pass == Pass::kForward;
    const auto [out, stats] =
        graph_.sdpa(input(kQ), input(kK), input(kV),
                    common_attributes<fe::graph::SDPA_attributes>().set_generate_stats(training));
    output(out, kOut);
    if (training) output(stats, kStats);
  }

  void add_backward() {
    const auto [d_q, d_k, d_v] = graph_.sdpa_backward(
        input(kQ), input(kK), input(kV), input(kOut), input(kDOut), input(kStats),
        common_attributes<fe::graph::SDPA_backward_attributes>()
            .set_deterministic_algorithm(true)
            .set_max_total_seq_len_q(problem_.queries.rows)
            .set_max_total_seq_len_kv(problem_.keys.rows));
    output(d_q, kDQ);
    output(d_k, kDK);
    output(d_v, kDV);
  }

  CudnnProblem problem_;
  cudnnHandle_t handle_;
  fe::graph::Graph graph_;
};

class LoadedCudnn final : public Cudnn {
 public:
  explicit LoadedCudnn(const CudnnTarget& target) : arch_(target.arch) {
    if (!target.properties.empty()) {
      properties_ = std::make_shared<fe::DeviceProperties>();
      refuse_unless("reading the card's properties", [&] {
        return properties_->deserialize({target.properties.begin(), target.properties.end()});
      });
      return;
    }
    cudnnHandle_t handle = nullptr;
    cudnnStatus_t status = fe::detail::create_handle(&handle);
    handle_.reset(handle);
    if (status == CUDNN_STATUS_SUCCESS) status = fe::detail::set_stream(handle, target.stream);
    if (status != CUDNN_STATUS_SUCCESS) {
      throw CudnnRefusal(
          fmt::format("cuDNN cannot start: {}", fe::detail::get_error_string(status)));
    }
  }

  std::unique_ptr<CudnnPlan> plan(const CudnnProblem& problem) override {
    return std::make_unique<GraphPlan>(problem, arch_, handle_.get(), properties_);
  }

 private:
  int arch_;
  std::unique_ptr<cudnnContext, cudnnStatus_t (*)(cudnnHandle_t)> handle_{
      nullptr, fe::detail::destroy_handle};
  std::shared_ptr<fe::DeviceProperties> properties_;
};

}  // namespace

std::unique_ptr<Cudnn> open_cudnn(const CudnnTarget& target) {
  [[maybe_unused]] static const bool kLoaded = (load_library(), true);
  return std::make_unique<LoadedCudnn>(target);
}

}  // namespace onmt::cuda
