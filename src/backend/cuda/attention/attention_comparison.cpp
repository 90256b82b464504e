// Compares two providers of attention on random sentences.
#include "backend/cuda/attention/attention_comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "onmt/backend/buffer.h"
#include "onmt/base/random.h"

namespace onmt::cuda {
namespace {

using Lengths = std::array<int, 4>;
constexpr Lengths kQueryLengths = {5, 70, 1, 33};
constexpr Lengths kKeyLengths = {66, 9, 3, 1};
constexpr int kRows = 120;
// Of the norm. bf16 rounds by 0.4% at each of a few steps.
constexpr double kTolerance = 0.02;

struct Result {
  const char* name;
  std::vector<float> values;

  bool operator==(const Result& other) const { return values == other.values; }
};

double relative_difference(const std::vector<float>& ours, const std::vector<float>& theirs) {
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    difference += std::pow(ours[i] - theirs[i], 2);
    norm += std::pow(ours[i], 2);
  }
  return std::sqrt(difference / norm);
}

class Trial {
 public:
  Trial(Backend& backend, const AttentionArgs& like) : backend_(backend) {
    const int query_cols = like.heads.query_heads * like.heads.stride;
    const int key_cols = like.heads.key_heads * like.heads.stride;
    const auto split = [&](const Matrix& joint) {
      return std::array{joint.col_range(0, query_cols), joint.col_range(query_cols, key_cols),
                        joint.col_range(query_cols + key_cols, key_cols)};
    };
    const auto [q, k, v] = split(random_matrix(query_cols + 2 * key_cols));
    args_.forward = {.q = q,
                     .k = k,
                     .v = v,
                     .queries = layout(kQueryLengths),
                     .keys = layout(like.causal ? kQueryLengths : kKeyLengths),
                     .heads = like.heads,
                     .causal = like.causal,
                     .out = random_matrix(query_cols)};
    if (like.log_sum_exp == nullptr) return;
    args_.forward.log_sum_exp = upload(std::vector<float>(kRows * like.heads.query_heads));
    args_.d_out = random_matrix(query_cols);
    const int live_rows = kQueryLengths[0] + kQueryLengths[1] + kQueryLengths[2] + kQueryLengths[3];
    const Matrix padding = args_.d_out.row_range(live_rows, kRows - live_rows);
    backend.zero(padding.data, padding.elements() * size_of(padding.dtype));
    gradients_ = random_matrix(query_cols + 2 * key_cols);
    const auto [d_q, d_k, d_v] = split(gradients_);
    args_ = {args_.forward, args_.d_out, d_q, d_k, d_v};
  }

  // The two may be different providers', as they are when cuDNN declines only one pass.
  std::vector<Result> run(const AttentionPass& forward, const AttentionPass& backward) {
    randomize(args_.forward.out);
    forward({args_.forward});
    std::vector<Result> results = {{"output", download_floats(backend_, args_.forward.out)}};
    if (!args_.d_out) return results;
    randomize(gradients_);
    backward(args_);
    results.push_back({"query gradient", download_floats(backend_, args_.d_q)});
    results.push_back({"key gradient", download_floats(backend_, args_.d_k)});
    results.push_back({"value gradient", download_floats(backend_, args_.d_v)});
    return results;
  }

 private:
  template <typename T>
  T* upload(const std::vector<T>& values) {
    return buffers_.emplace_back(Buffer::copy_of(backend_, values)).template as<T>();
  }

  SeqLayout layout(const Lengths& lengths) {
    std::vector<std::int32_t> offsets = {0};
    std::vector<std::int32_t> sentence;
    std::vector<std::int32_t> positions;
    for (int index = 0; index < std::ssize(lengths); ++index) {
      for (int position = 0; position < lengths[index]; ++position) positions.push_back(position);
      sentence.resize(positions.size(), index);
      offsets.push_back(offsets.back() + lengths[index]);
    }
    offsets.resize(kRows + 1, std::int32_t{offsets.back()});
    sentence.resize(kRows, -1);
    positions.resize(kRows, 0);
    return {kRows,
            static_cast<int>(lengths.size()),
            std::ranges::max(lengths),
            upload(offsets),
            upload(sentence),
            upload(positions)};
  }

  Matrix random_matrix(int cols) {
    const DType dtype = backend_.info().dtype;
    const Buffer& buffer =
        buffers_.emplace_back(Buffer::on_device(backend_, kRows * cols * size_of(dtype)));
    const Matrix matrix{buffer.data(), dtype, kRows, cols, cols};
    randomize(matrix);
    return matrix;
  }

  void randomize(const Matrix& dense) {
    std::vector<float> values(dense.elements());
    for (float& value : values) value = static_cast<float>(4 * random_.uniform() - 2);
    upload_floats(backend_, dense.data, values);
  }

  Backend& backend_;
  Random random_{0, "attention comparison"};
  std::vector<Buffer> buffers_;
  AttentionBackwardArgs args_;
  Matrix gradients_;
};

}  // namespace

std::string find_disagreement(Backend& backend, const AttentionArgs& like,
                              const AttentionPass& ours, const AttentionPass& theirs) {
  Trial trial(backend, like);
  const std::vector<Result> expected = trial.run(ours, ours);
  const std::vector<Result> actual = trial.run(theirs, theirs);
  for (const std::vector<Result>& results : {actual, trial.run(theirs, ours)}) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double difference = relative_difference(expected[i].values, results[i].values);
      if (difference <= kTolerance) continue;
      return fmt::format("its {} differs from ours by {:.1f}%", results[i].name, 100 * difference);
    }
  }
  return trial.run(theirs, theirs) == actual ? "" : "its results change from run to run";
}

}  // namespace onmt::cuda
