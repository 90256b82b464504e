// The work of `onmt embed`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "infer/jobs/line_output.h"
#include "infer/jobs/npy_file.h"
#include "infer/jobs/pairs.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// As PyTorch's: a zero vector stays zero.
constexpr double kSmallestNorm = 1e-12;

double dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

double norm(std::span<const float> vector) {
  return std::max(std::sqrt(dot(vector, vector)), kSmallestNorm);
}

struct Embedded {
  std::vector<float> vectors;  // [lines, Embedder::width()]
  std::vector<std::string> warnings;
};

class Embedder {
 public:
  Embedder(InferenceModel& model, const JobOptions& job, const VectorHead& head)
      : codec_(model.codec),
        head_(head),
        blocks_(job),
        hidden_size_(model.members.front().config.hidden_size),
        limit_(
            input_limit(model, job, head.max_tokens > 0 ? head.max_tokens : kDefaultScoringLimit)),
        pool_(model, job, limit_) {
    if (head.dense.contains("weight")) weight_ = head.dense.at("weight").floats();
    bias_ = head.dense.contains("bias") ? head.dense.at("bias").floats()
                                        : std::vector<float>(weight_.size() / hidden_size_);
  }

  LineBlocks& blocks() { return blocks_; }
  const EnginePool& pool() const { return pool_; }
  std::size_t width() const { return weight_.empty() ? hidden_size_ : bias_.size(); }

  // Both sides go through the one encoder. A line without tokens gets a zero vector.
  Embedded embed(const Part& part, Side side) {
    const std::vector<std::string>& lines = side == Side::kSource ? part.sources : part.targets;
    Embedded result{std::vector<float>(lines.size() * width())};
    std::vector<Request> requests;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      TokenIds ids = codec_.encode(Side::kSource, trim(lines[i]));
      if (std::ssize(ids) > limit_) {
        result.warnings.push_back(
            cut_warning(blocks_.where(side, part.first_line + i), ids.size(), limit_));
        codec_.truncate_source(ids, limit_);
      }
      if (!ids.empty()) requests.push_back({.source = std::move(ids), .number = i});
    }
    std::vector<float> pooled;
    pool_.use(part, [&](Engine& engine) { pooled = engine.pool(requests, head_.first_row_only); });
    for (std::size_t i = 0; i < requests.size(); ++i) {
      apply_head(std::span(pooled).subspan(i * hidden_size_, hidden_size_),
                 std::span(result.vectors).subspan(requests[i].number * width(), width()));
    }
    return result;
  }

 private:
  void apply_head(std::span<const float> pooled, std::span<float> out) const {
    if (weight_.empty()) std::ranges::copy(pooled, out.begin());
    for (std::size_t i = 0; i < bias_.size(); ++i) {
      const double sum =
          bias_[i] + dot(std::span(weight_).subspan(i * hidden_size_, hidden_size_), pooled);
      out[i] = static_cast<float>(head_.dense_tanh ? std::tanh(sum) : sum);
    }
    if (!head_.normalize) return;
    const auto length = static_cast<float>(norm(out));
    for (float& value : out) value /= length;
  }

  const TextCodec& codec_;
  const VectorHead& head_;
  LineBlocks blocks_;
  std::size_t hidden_size_;
  int limit_;
  EnginePool pool_;
  std::vector<float> weight_, bias_;
};

void write_npy(Embedder& embedder, const JobOptions& job) {
  NpyFile file(job.output, static_cast<int>(embedder.width()));
  const StreamPlan plan{embedder.pool().block_shape(), embedder.pool().workers()};
  stream_parts(embedder.blocks(), plan, [&](const Part& part) {
    return [&file, embedded = embedder.embed(part, Side::kSource)] {
      for (const std::string& warning : embedded.warnings) log::warning(warning);
      file.append(embedded.vectors);
    };
  });
  file.commit();
}

void write_lines(Embedder& embedder, const JobOptions& job, bool similarity) {
  LineOutput output(job, 1);
  const std::size_t width = embedder.width();
  stream_parts(embedder.blocks(), output.plan(embedder.pool()), [&](const Part& part) {
    Embedded sources = embedder.embed(part, Side::kSource);
    const Embedded targets = similarity ? embedder.embed(part, Side::kTarget) : Embedded{};
    std::ranges::copy(targets.warnings, std::back_inserter(sources.warnings));
    std::string text;
    for (std::size_t first = 0; first < sources.vectors.size(); first += width) {
      const auto source = std::span(sources.vectors).subspan(first, width);
      if (similarity) {
        const auto target = std::span(targets.vectors).subspan(first, width);
        text += fmt::format("{:.6f}\n", dot(source, target) / (norm(source) * norm(target)));
      } else {
        text += fmt::format("{}\n", fmt::join(source, " "));
      }
    }
    return [&output, text, warnings = sources.warnings, skipped = part.already_written] {
      for (const std::string& warning : warnings) log::warning(warning);
      output.write(text, skipped);
    };
  });
}

}  // namespace

void run_embed(InferenceModel model, const JobOptions& job, const VectorHead& head,
               bool similarity) {
  if (similarity == job.tgt.empty()) {
    throw UserError(
        "-similarity compares each line of -src with that of -tgt; give both or neither");
  }
  const bool npy = job.output.ends_with(".npy");
  if (similarity && npy) {
    throw UserError("-similarity writes one cosine per line as text, so -output cannot be a .npy");
  }
  if (npy && job.resume == ResumeOutput::kAuto) {
    throw UserError("-resume auto cannot continue a .npy file; divide a long job with -shard");
  }
  refuse_to_overwrite_input(job);
  Embedder embedder(model, job, head);
  if (npy) {
    write_npy(embedder, job);
  } else {
    write_lines(embedder, job, similarity);
  }
}

}  // namespace onmt
