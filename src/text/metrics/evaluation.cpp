// Scores files of translations against references.
#include "onmt/text/evaluation.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/line_reader.h"

namespace onmt {
namespace {

// Reads a line of each file; false when all have ended.
bool next_row(std::vector<LineReader>& files, std::vector<std::string_view>& row) {
  std::size_t ended = 0;
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (!files[index].next(row[index])) ++ended;
  }
  if (ended == 0 || ended == files.size()) return ended == 0;
  std::string counts;
  for (LineReader& file : files) {
    while (file.next(row.front())) continue;
    counts +=
        fmt::format("{}{} has {}", counts.empty() ? "" : ", ", file.name(), file.line_number());
  }
  throw UserError("-hyp and -ref must have the same number of lines: " + counts);
}

}  // namespace

void EvaluationOptions::declare(OptionTable& table) {
  table.group("Evaluation");
  table.add("hyp", &hypotheses, "Translations, one per line, not tokenised; - is stdin").reads();
  table.add("ref", &references, "One or more files of reference translations")
      .keep_commas()
      .reads();
  table.add_enum("tokenize", &tokenizer, {kBleuTokenizerNames.begin(), kBleuTokenizerNames.end()},
                 "sacreBLEU's tokeniser for BLEU; use zh for Chinese, and char for other "
                 "languages written without spaces");
  table.add("lowercase", &lowercase, "Ignore case");
}

std::string Evaluation::text() const {
  return fmt::format("BLEU = {:.2f} {} {}\nchrF2 = {:.2f} {}\n", bleu.score(), bleu.details(),
                     bleu.signature(), chrf.score(), chrf.signature());
}

std::string Evaluation::json() const {
  return fmt::format(R"({{"bleu": {:.4f}, "chrf": {:.4f}, "lines": {}, "bleu_details": "{}", )"
                     R"("bleu_signature": "{}", "chrf_signature": "{}"}})"
                     "\n",
                     bleu.score(), chrf.score(), lines, bleu.details(), bleu.signature(),
                     chrf.signature());
}

Evaluation evaluate_files(const EvaluationOptions& options) {
  if (options.references.empty()) throw UserError("-ref is required: the reference translations");
  if (std::ranges::count(options.references, "-") + (options.hypotheses == "-" ? 1 : 0) > 1) {
    throw UserError("only one of -hyp and -ref can be stdin");
  }
  std::vector<LineReader> files;
  files.emplace_back(options.hypotheses);
  for (const std::string& path : options.references) files.emplace_back(path);

  Evaluation result{Bleu(options.tokenizer, options.lowercase), Chrf(options.lowercase)};
  std::uint64_t tokenised_lines = 0;
  for (std::vector<std::string_view> row(files.size()); next_row(files, row); ++result.lines) {
    result.bleu.add(row.front(), std::span(row).subspan(1));
    result.chrf.add(row.front(), std::span(row).subspan(1));
    if (row.front().ends_with(" .")) ++tokenised_lines;
  }
  if (result.lines == 0) throw UserError(files.front().name() + " has no lines to evaluate");
  if (options.tokenizer != BleuTokenizer::kNone && 2 * tokenised_lines > result.lines) {
    log::warning(
        "most translations end in ' .'; scores of tokenised text cannot be compared with "
        "published ones");
  }
  return result;
}

}  // namespace onmt
