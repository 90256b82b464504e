// Holds a GPU's operations to the CPU's, one by one, on the same inputs.
#include "train/diagnostics/lockstep.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <vector>

#include "onmt/backend/buffer.h"
#include "onmt/backend/cpu.h"
#include "onmt/backend/meter.h"

namespace onmt {
namespace {

// Values beyond this may have overflowed fp16 somewhere within an operation.
constexpr float kNearFp16Overflow = 16384;
// A 16-bit run has a few operations that an fp32 one lacks.
constexpr std::ptrdiff_t kMostSkippedOperations = 4;

struct Output {
  const char* name;
  Matrix matrix;
};

struct RecordedOperation {
  std::string label;
  std::vector<std::vector<float>> results;  // dense, in the order of outputs_of
};

Matrix as_matrix(const Matrix& matrix) {
  return matrix;
}
Matrix as_matrix(const Span& span) {
  const auto size = static_cast<int>(span.size);
  return {span.data, span.dtype, 1, size, size};
}

// The operations name their results alike, so a new one is covered unless it brings a new name.
template <typename Args>
std::vector<Output> outputs_among(const Args& args) {
  std::vector<Output> outputs;
#define ONMT_OUTPUT(field)                                              \
  if constexpr (requires { as_matrix(args.field); }) {                  \
    if (args.field) outputs.push_back({#field, as_matrix(args.field)}); \
  }
  // clang-format off
  ONMT_OUTPUT(c) ONMT_OUTPUT(a_column_sums) ONMT_OUTPUT(out) ONMT_OUTPUT(first) ONMT_OUTPUT(second)
  ONMT_OUTPUT(d_table) ONMT_OUTPUT(d_residual) ONMT_OUTPUT(d_branch) ONMT_OUTPUT(d_gain)
  ONMT_OUTPUT(d_bias) ONMT_OUTPUT(d_branch_bias) ONMT_OUTPUT(d_in) ONMT_OUTPUT(d_q) ONMT_OUTPUT(d_k)
  ONMT_OUTPUT(d_v) ONMT_OUTPUT(d_relative_table) ONMT_OUTPUT(d_bucket_table) ONMT_OUTPUT(d_hidden)
  ONMT_OUTPUT(d_weight) ONMT_OUTPUT(master)
  if constexpr (std::is_same_v<Args, AddNormArgs>) { ONMT_OUTPUT(sum) }
  if constexpr (std::is_same_v<Args, RotaryArgs>) { ONMT_OUTPUT(values) }
  if constexpr (!std::is_same_v<Args, UpdateArgs>) { ONMT_OUTPUT(gradient) }
  // clang-format on
#undef ONMT_OUTPUT
  return outputs;
}

std::vector<Output> outputs_of(const Operation& operation) {
  return std::visit([](const auto& args) { return outputs_among(args); }, operation.args);
}

std::string label_with_shape(const Operation& operation) {
  return fmt::format("{} ({})", operation.name, operation.shape);
}

// Several times what rounding can explain. Attention and the loss round scores before they take
// their exponentials, which magnifies the error by the size of a score.
double tolerance_for(const std::string& operation, DType dtype) {
  const bool magnifies = operation.starts_with("attention") || operation == "output_loss";
  if (dtype == DType::kF32) return magnifies ? 0.005 : 0.001;
  if (dtype == DType::kF16) return magnifies ? 0.05 : 0.005;
  return magnifies ? 0.3 : 0.03;
}

// Root mean squares of one result and of its error.
struct Difference {
  double size = 0;
  double error = 0;
  bool is_huge = false;

  Difference(const Matrix& expected, const std::vector<float>& actual) {
    const float* other = actual.data();
    for (int row = 0; row < expected.rows; ++row) {
      const float* values = expected.row<float>(row);
      for (int col = 0; col < expected.cols; ++col) {
        const double value = values[col];
        const double gap = value - *other++;
        size += value * value;
        error += gap * gap;
        is_huge = is_huge || !(std::abs(value) < kNearFp16Overflow);
      }
    }
    const auto count = static_cast<double>(std::max<std::size_t>(actual.size(), 1));
    size = std::sqrt(size / count);
    error = std::sqrt(error / count);
  }
};

// The CPU's side: it follows the GPU's record, and has the GPU's shapes.
class Follower final : public MeteredBackend {
 public:
  Follower(Backend& cpu, const DeviceInfo& gpu, std::deque<RecordedOperation> record)
      : MeteredBackend(cpu, [this](const Operation& operation) { follow(operation); }),
        info_(gpu),
        gpu_dtype_(std::exchange(info_.dtype, DType::kF32)),
        record_(std::move(record)),
        agreement_{.operations = static_cast<int>(record_.size())} {
    // Chunks of logits keep their number of rows.
    info_.logit_bytes *= sizeof(float) / size_of(gpu_dtype_);
    info_.most_logit_bytes *= sizeof(float) / size_of(gpu_dtype_);
  }

  const DeviceInfo& info() const override { return info_; }
  // The CPU would leave out the values that are not needed, and the GPU has not.
  void gemm(const GemmArgs& args) override {
    GemmArgs whole = args;
    whole.needed = {};
    MeteredBackend::gemm(whole);
  }
  const Agreement& agreement() const { return agreement_; }

 private:
  void follow(const Operation& operation) {
    if (record_.empty()) return;
    operation.run();
    const auto end = record_.begin() + std::min(std::ssize(record_), kMostSkippedOperations + 1);
    const auto theirs = std::ranges::find(record_.begin(), end, label_with_shape(operation),
                                          &RecordedOperation::label);
    const std::vector<Output> outputs = outputs_of(operation);
    if (theirs == end || theirs->results.size() != outputs.size()) return;
    if (!agrees(operation.name, outputs, *theirs)) return record_.clear();
    ++agreement_.compared;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Matrix& own = outputs[i].matrix;
      for (int row = 0; row < own.rows; ++row) {
        const float* values = theirs->results[i].data() + static_cast<std::size_t>(row) * own.cols;
        std::copy_n(values, own.cols, own.row<float>(row));
      }
    }
    record_.erase(record_.begin(), theirs + 1);
  }

  bool agrees(const std::string& name, const std::vector<Output>& outputs,
              const RecordedOperation& theirs) {
    std::vector<Difference> differences;
    // A result whose terms cancel is judged by the size of the operation's others. Below 6e-5, fp16
    // has a fixed step rather than a relative one.
    double least_size = gpu_dtype_ == DType::kF16 ? 6e-5 : 1e-30;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Difference& difference = differences.emplace_back(outputs[i].matrix, theirs.results[i]);
      least_size = std::max(least_size, difference.size / 8);
      // A model that is itself not finite is no fault of the card.
      if (!std::isfinite(difference.size)) return false;
    }
    const bool may_overflow =
        gpu_dtype_ == DType::kF16 && std::ranges::any_of(differences, &Difference::is_huge);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const double gap = differences[i].error / std::max(differences[i].size, least_size);
      if (may_overflow && !std::isfinite(gap)) return false;
      if (gap <= tolerance_for(name, gpu_dtype_)) {
        agreement_.largest_gap = std::max(agreement_.largest_gap, gap);
        continue;
      }
      agreement_.failed = name;
      agreement_.failure = fmt::format(
          "the result '{}' of {} {}", outputs[i].name, theirs.label,
          std::isfinite(gap) ? fmt::format("differs from the CPU's by {:.1f}%", 100 * gap)
                             : "is not finite, and the CPU's is");
      return false;
    }
    return true;
  }

  DeviceInfo info_;
  DType gpu_dtype_;
  std::deque<RecordedOperation> record_;
  Agreement agreement_;
};

}  // namespace

Agreement compare_with_cpu(Backend& gpu, int cpu_threads,
                           const std::function<void(Backend&)>& work) {
  std::deque<RecordedOperation> record;
  MeteredBackend leader(gpu, [&](const Operation& operation) {
    operation.run();
    RecordedOperation& recorded =
        record.emplace_back(RecordedOperation{label_with_shape(operation)});
    for (const Output& output : outputs_of(operation)) {
      recorded.results.push_back(download_floats(gpu, output.matrix));
    }
  });
  work(leader);
  const std::unique_ptr<Backend> cpu = make_cpu_backend(cpu_threads);
  Follower follower(*cpu, gpu.info(), std::move(record));
  work(follower);
  return follower.agreement();
}

}  // namespace onmt
