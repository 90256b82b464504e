// Writes samples of the corpora as the transforms leave them.
#include "onmt/data/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "data/loader/corpus_encoder.h"
#include "onmt/base/error.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/parallel.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

constexpr std::int64_t kSamplesAtOnce = 8192;

struct Sample {
  DropReason reason = DropReason::kKept;
  Sided<Tokens> tokens;
};

}  // namespace

void SampleOptions::declare(OptionTable& table) {
  table.group("Samples");
  table
      .add("n_sample", &n_sample,
           n_sample == 0 ? "Write this many transformed lines of each corpus (-1: all), and stop"
                         : "Lines to read from each corpus; -1 reads all")
      .range(-1);
  table.add("save_data", &save_data, "A prefix in whose folder samples and subword models go")
      .files([this] {
        if (save_data.empty() || n_sample == 0) return NamedFiles();
        return NamedFiles{{beside_save_data("sample", "the samples"), FileKind::kFolder, true}};
      });
}

std::string SampleOptions::beside_save_data(const std::string& name, const char* purpose) const {
  if (save_data.empty()) throw UserError(fmt::format("give -save_data, which places {}", purpose));
  return std::filesystem::path(save_data).replace_filename(name).string();
}

void for_each_sample(const Corpus& corpus, const TextRecipe& recipe, std::int64_t n_sample,
                     std::uint64_t seed, const std::function<void(const Sided<Tokens>&)>& visit) {
  const Pipeline pipeline(recipe, corpus.spec().resolve(recipe.options.transforms));
  const std::int64_t lines =
      n_sample < 0 ? corpus.filled_pairs() : std::min(n_sample, corpus.filled_pairs());
  DropCounts drop_counts;
  std::vector<Sample> samples;
  for (std::int64_t first = 0; first < lines; first += kSamplesAtOnce) {
    samples.resize(std::min(kSamplesAtOnce, lines - first));
    run_numbered_tasks(samples.size(), loader_thread_count(0), [&](std::size_t place) {
      const std::int64_t line = corpus.filled_index(first + static_cast<std::int64_t>(place));
      RawPair text;
      corpus.read(line, text);
      Random random(seed, "sample", line);
      auto& [reason, tokens] = samples[place];
      reason = drop_reason_of_text(corpus, text);
      if (reason != DropReason::kKept) return;
      reason = drop_reason(pipeline.apply(text.source, text.target, &random, tokens));
    });
    for (const Sample& sample : samples) {
      drop_counts.add(sample.reason, corpus.filled_index(drop_counts.seen()));
      if (sample.reason == DropReason::kKept) visit(sample.tokens);
    }
  }
  drop_counts.refuse_if_mostly_dropped(corpus);
  if (drop_counts.dropped() > 0) log::warning(drop_counts.report(corpus));
}

void dump_samples(const Corpora& corpora, const TextRecipe& recipe, const SampleOptions& options,
                  std::uint64_t seed) {
  for (const Corpus& corpus : corpora.training) {
    std::string name = corpus.name();
    std::ranges::replace(name, '/', '_');
    const std::string stem = options.beside_save_data("sample/" + name + ".sample", "the samples");
    make_folder(folder_of(stem));
    Sided<AtomicFile> files{AtomicFile(stem + ".src"), AtomicFile(stem + ".tgt")};
    for_each_sample(corpus, recipe, options.n_sample, seed, [&](const Sided<Tokens>& tokens) {
      for (const Side side : kSides) {
        files[side].write(fmt::format("{}\n", fmt::join(tokens[side], " ")));
      }
    });
    for (const Side side : kSides) files[side].commit();
    log::info(fmt::format("Wrote {0}.src and {0}.tgt", stem));
  }
}

}  // namespace onmt
