// The work of `onmt clean`.
#include "onmt/data/clean.h"

#include <fmt/core.h>

#include <optional>

#include "data/clean/corpus_filter.h"
#include "data/clean/pair_filter.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/whole_output.h"

namespace onmt {
namespace {

void refuse_misleading_name(const char* option, const std::string& path) {
  const PairFormat format = pair_format_of(path);
  if (without_compression_extension(path) != path ||
      (format != PairFormat::kAuto && format != PairFormat::kTsv)) {
    throw UserError(fmt::format(
        "-{} {}: clean writes plain lines with tabs, so name the file .tsv; to compress them, "
        "pipe standard output to gzip",
        option, path));
  }
}

std::string_view filter_name(DropReason reason) {
  const auto* filter = std::ranges::find(kFilters, reason, &NamedFilter::reason);
  return filter == kFilters.end() ? "empty" : filter->name;
}

DropCounts write_corpus(const Corpus& corpus, WholeOutput& kept,
                        std::optional<WholeOutput>& dropped) {
  DropCounts counts;
  std::string kept_lines;
  std::string dropped_lines;
  for_each_stretch(corpus, [&](std::int64_t index, std::span<RawPair> pairs) {
    kept_lines.clear();
    dropped_lines.clear();
    for (RawPair& pair : pairs) {
      DropReason reason = corpus.verdict(index);
      if (reason == DropReason::kKept) reason = drop_reason_of_text(corpus, pair);
      counts.add(reason, index++);
      if (reason != DropReason::kKept && !dropped) continue;
      for (const Side side : kSides) make_one_line(pair[side]);
      if (reason == DropReason::kKept) {
        kept_lines.append(pair.source).append("\t").append(pair.target) += '\n';
      } else {
        dropped_lines +=
            fmt::format("{}\t{}\t{}\t{}\n", pair.source, pair.target, filter_name(reason),
                        corpus.locate(index - 1, side_at_fault(reason)));
      }
    }
    kept.write(kept_lines);
    if (dropped) dropped->write(dropped_lines);
  });
  return counts;
}

}  // namespace

void CleanOptions::declare(OptionTable& table) {
  corpus.declare(table);
  table.group("Cleaning");
  for (const Side side : kSides) {
    table.add(side_option(side, "lang"), &languages[side],
              fmt::format("Language, column or key of the {} in -train_file and -valid_file",
                          side_name(side)));
  }
  table
      .add("output", &output, "Where the pairs that are kept go, as source<TAB>target; - is stdout")
      .writes(FileKind::kText);
  table.add("dropped", &dropped, "A file for the dropped pairs, each with its reason and its place")
      .writes(FileKind::kText);
}

void clean_corpora(const CleanOptions& options) {
  if (options.output.empty()) throw UserError("-output needs a file, or - for stdout");
  if (options.output == options.dropped) throw UserError("-output and -dropped must differ");
  refuse_misleading_name("output", options.output);
  refuse_misleading_name("dropped", options.dropped);
  const Corpora corpora = open_corpora(options.corpus, "", options.languages, CorpusUse::kCleaning);
  WholeOutput kept(options.output);
  std::optional<WholeOutput> dropped;
  if (!options.dropped.empty()) dropped.emplace(options.dropped);
  std::int64_t seen = 0;
  std::int64_t left_out = 0;
  for (const Corpus& corpus : corpora.training) {
    const DropCounts counts = write_corpus(corpus, kept, dropped);
    for (const Finding& drop : counts.drops(corpus)) {
      log::info(fmt::format("corpus '{}': dropped {} {} (as in {})", corpus.name(), drop.count,
                            drop.what, drop.first));
    }
    seen += counts.seen();
    left_out += counts.dropped();
  }
  kept.finish();
  if (dropped) dropped->finish();
  (2 * left_out > seen ? log::warning
                       : log::info)(fmt::format("Kept {} of {} pairs", seen - left_out, seen));
}

}  // namespace onmt
