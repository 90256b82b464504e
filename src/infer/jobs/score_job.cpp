// The work of `onmt score`.
#include <fmt/core.h>

#include "infer/jobs/line_output.h"
#include "infer/jobs/pairs.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"

namespace onmt {

void run_score(InferenceModel model, const JobOptions& job, bool normalize) {
  if (job.tgt.empty()) throw UserError("score needs -tgt: the translations of the lines of -src");
  LineBlocks blocks(job);
  const int limit = input_limit(model, job, kDefaultScoringLimit);
  EnginePool pool(model, job, limit + 1);
  LineOutput output(job, 1);
  stream_parts(blocks, output.plan(pool), [&](const Part& part) {
    std::vector<std::string> warnings;
    const std::vector<Request> requests = encode_pairs(model.codec, blocks, part, limit, warnings);
    std::vector<Hypothesis> scored;
    pool.use(part, [&](Engine& engine) { scored = engine.score(requests); });
    std::string text;
    for (const Hypothesis& target : scored) {
      const std::size_t tokens = target.ids.size() + 1;
      const double divisor = normalize ? static_cast<double>(tokens) : 1;
      text += fmt::format("{:.6f}\t{}\n", target.score / divisor, tokens);
    }
    return [&output, text, warnings, skipped = part.already_written] {
      for (const std::string& warning : warnings) log::warning(warning);
      output.write(text, skipped);
    };
  });
}

}  // namespace onmt
