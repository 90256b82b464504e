// The work of `onmt embed`.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "infer/jobs/job_log.h"
#include "infer/jobs/line_output.h"
#include "infer/translator/quality.h"
#include "onmt/base/error.h"
#include "onmt/base/files.h"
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

class Embedder {
 public:
  Embedder(InferenceModel& model, const JobOptions& job, const VectorHead& head)
      : codec_(model.codec),
        head_(head),
        blocks_(job),
        hidden_size_(model.members.front().config.hidden_size),
        limit_(
            input_limit(model, job, head.max_tokens > 0 ? head.max_tokens : kDefaultScoringLimit)),
        pool_(model, job, {.positions = limit_}) {
    if (head.dense.contains("weight")) weight_ = head.dense.at("weight").floats();
    if (head.dense.contains("residual")) residual_ = head.dense.at("residual").floats();
    bias_ = head.dense.contains("bias") ? head.dense.at("bias").floats()
                                        : std::vector<float>(weight_.size() / hidden_size_);
  }

  LineBlocks& blocks() { return blocks_; }
  const EnginePool& pool() const { return pool_; }
  std::size_t width() const {
    return head_.kept_dims > 0 ? std::min<std::size_t>(head_.kept_dims, full_width())
                               : full_width();
  }

  // [lines, width()]. Both sides go through the one encoder, and a line without tokens gets a zero
  // vector. If a vector is not finite, only those before it are returned.
  std::vector<float> embed(const Part& part, Side side, PartNotes& notes) {
    const std::vector<std::string>& lines = side == Side::kSource ? part.sources : part.targets;
    std::vector<Request> requests;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      TokenIds ids = codec_.encode(Side::kSource, trim(lines[i]));
      notes.doubt(side, part.first_line + i, codec_.doubts(Side::kSource, lines[i], ids));
      if (std::ssize(ids) > limit_) {
        notes.warn(side, part.first_line + i, cut_warning(ids.size(), limit_));
        codec_.truncate_source(ids, limit_);
      }
      if (!ids.empty()) requests.push_back({.source = std::move(ids), .number = i});
    }
    std::vector<float> pooled;
    pool_.use(engine_for(part),
              [&](EngineSlot& slot) { pooled = slot.engine.pool(requests, head_.first_row_only); });
    std::vector<float> vectors(lines.size() * width());
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const auto vector = std::span(vectors).subspan(requests[i].number * width(), width());
      apply_head(std::span(pooled).subspan(i * hidden_size_, hidden_size_), vector);
      if (std::ranges::all_of(vector, [](float value) { return std::isfinite(value); })) continue;
      notes.fail(part.first_line + requests[i].number, kNotFinite);
      vectors.resize(requests[i].number * width());
      break;
    }
    return vectors;
  }

 private:
  std::size_t full_width() const { return weight_.empty() ? hidden_size_ : bias_.size(); }

  void apply_head(std::span<const float> pooled, std::span<float> out) const {
    std::vector<float> full(pooled.begin(), pooled.end());
    full.resize(full_width());
    for (std::size_t i = 0; i < bias_.size(); ++i) {
      const auto product = [&](std::span<const float> matrix) {
        return dot(matrix.subspan(i * hidden_size_, hidden_size_), pooled);
      };
      const double sum = bias_[i] + product(weight_);
      full[i] = static_cast<float>((head_.dense_tanh ? std::tanh(sum) : sum) +
                                   (residual_.empty() ? 0 : product(residual_)));
    }
    const float length = head_.normalize ? static_cast<float>(norm(full)) : 1;
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = full[i] / length;
  }

  const TextCodec& codec_;
  const VectorHead& head_;
  LineBlocks blocks_;
  std::size_t hidden_size_;
  int limit_;
  EnginePool pool_;
  std::vector<float> weight_, bias_, residual_;
};

// NumPy's format 1.0 for fp32 rows. It always has 128 bytes, so it can be rewritten in place once
// the number of rows is known.
std::string npy_header(std::size_t rows, std::size_t cols) {
  static_assert(std::endian::native == std::endian::little);
  constexpr char kTextBytes = 118;
  const std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, cols);
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, kTextBytes, 0} +
         fmt::format("{:<{}}\n", text, kTextBytes - 1);
}

void write_npy(Embedder& embedder, const JobOptions& job, JobLog& job_log) {
  const std::size_t width = embedder.width();
  std::optional<AtomicFile> file;
  try {
    file.emplace(job.output).write(npy_header(0, width));
  } catch (const RunError& error) {
    throw UserError(fmt::format("-output: {}", error.what()));
  }
  std::size_t rows = 0;
  const auto append = [&](std::span<const float> vectors) {
    file->write({reinterpret_cast<const char*>(vectors.data()), vectors.size_bytes()});
    rows += vectors.size() / width;
  };
  stream_parts(embedder.blocks(), plan_stream(embedder.pool()), [&](const Part& part) {
    PartNotes notes;
    const std::vector<float> vectors = embedder.embed(part, Side::kSource, notes);
    return [&, vectors, notes] { job_log.report(notes, [&] { append(vectors); }); };
  });
  file->write_at(0, npy_header(rows, width));
  file->commit();
}

void write_lines(Embedder& embedder, LineOutput& output, bool similarity, JobLog& job_log) {
  const std::size_t width = embedder.width();
  output.fill(embedder.blocks(), embedder.pool(), [&](const Part& part) {
    PartNotes notes;
    const std::vector<float> sources = embedder.embed(part, Side::kSource, notes);
    std::vector<float> targets;
    if (similarity) targets = embedder.embed(part, Side::kTarget, notes);
    const std::size_t end = similarity ? std::min(sources.size(), targets.size()) : sources.size();
    std::string text;
    for (std::size_t first = 0; first < end; first += width) {
      const auto source = std::span(sources).subspan(first, width);
      if (similarity) {
        const auto target = std::span(targets).subspan(first, width);
        text += fmt::format("{:.6f}\n", dot(source, target) / (norm(source) * norm(target)));
      } else {
        text += fmt::format("{}\n", fmt::join(source, " "));
      }
    }
    return [&, text, notes] { job_log.report(notes, [&] { output.write(part, text); }); };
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
  const JobIdentity identity =
      identify_job("embed", model, job, {{"similarity", {similarity ? "true" : "false"}}});
  Embedder embedder(model, job, head);
  JobLog job_log(embedder.blocks());
  if (npy) {
    write_npy(embedder, job, job_log);
  } else {
    LineOutput output(job, 1, identity);
    write_lines(embedder, output, similarity, job_log);
  }
  job_log.finish();
}

}  // namespace onmt
