// The work of `onmt score`.
#include <fmt/core.h>

#include <cmath>

#include "infer/jobs/line_output.h"
#include "infer/jobs/pairs.h"
#include "onmt/base/error.h"
#include "onmt/infer/loading.h"

namespace onmt {

void run_score(InferenceModel model, const JobOptions& job, bool normalize) {
  if (job.tgt.empty()) throw UserError("score needs -tgt: the translations of the lines of -src");
  require_decoders(model);
  model.codec.require_languages();
  LineBlocks blocks(job);
  const int limit = input_limit(model, job, kDefaultScoringLimit);
  const JobIdentity identity =
      identify_job("score", model, job, {{"normalize", {normalize ? "true" : "false"}}});
  EnginePool pool(model, job, {.positions = limit + 1});
  LineOutput output(job, 1, identity);
  JobLog job_log(blocks);
  output.fill(blocks, pool, [&](const Part& part) {
    PartNotes notes;
    const std::vector<Request> requests = encode_pairs(model.codec, part, limit, notes);
    std::vector<Hypothesis> scored;
    pool.use(engine_for(part), [&](EngineSlot& slot) { scored = slot.engine.score(requests); });
    std::string text;
    for (std::size_t i = 0; i < scored.size(); ++i) {
      if (!std::isfinite(scored[i].score)) {
        notes.fail(part.first_line + i, kNotFinite);
        break;
      }
      const std::size_t tokens = scored[i].ids.size() + 1;
      const double divisor = normalize ? static_cast<double>(tokens) : 1;
      text += fmt::format("{:.6f}\t{}\n", scored[i].score / divisor, tokens);
    }
    return [&, text, notes] { job_log.report(notes, [&] { output.write(part, text); }); };
  });
  job_log.finish();
}

}  // namespace onmt
