// Formats translations as output lines and as OpenNMT-py's log entries.
#include "infer/jobs/reports.h"

#include <fmt/format.h>

#include <algorithm>

#include "infer/translator/text_stage.h"

namespace onmt {
namespace {

// As Python prints a list of strings.
std::string python_list(const Tokens& tokens) {
  Tokens quoted;
  for (const std::string& token : tokens) {
    const auto has = [&](char character) { return token.find(character) != std::string::npos; };
    const char quote = has('\'') && !has('"') ? '"' : '\'';
    std::string& text = quoted.emplace_back(1, quote);
    for (const char character : token) {
      if (character == quote || character == '\\') text += '\\';
      text += character;
    }
    text += quote;
  }
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

std::string weight_table(const Tokens& sources, const Tokens& targets,
                         std::span<const float> weights) {
  std::string text = fmt::format("\n{:>10} {:>10.7} \n", "", fmt::join(sources, " "));
  for (std::size_t row = 0; row < std::min(targets.size(), weights.size() / sources.size());
       ++row) {
    text += fmt::format("{:>10.10} {:>10.7f} \n", targets[row],
                        fmt::join(weights.subspan(row * sources.size(), sources.size()), " "));
  }
  return text;
}

std::string alignment(const ReportedLine& line, int rank) {
  Links links = line.translation.alternatives[rank].links;
  if (line.options.gold_align) {
    links.clear();
    append_links(*line.gold, 0, line.gold_source_tokens, links);
    std::ranges::sort(links);
  }
  Tokens pairs;
  for (const auto& [source, target] : links) pairs.push_back(fmt::format("{}-{}", source, target));
  return fmt::format("{}", fmt::join(pairs, " "));
}

std::string verbose_entry(const ReportedLine& line) {
  Tokens sources;
  for (const Segment& segment : line.translation.segments) {
    std::ranges::copy(segment.encoded.tokens, std::back_inserter(sources));
  }
  const std::vector<Alternative>& ranked = line.translation.alternatives;
  std::string entry =
      fmt::format("\nSENT {0}: {1}\nPRED {0}: {2}\nPRED SCORE: {3:.4f}\n", line.number,
                  python_list(sources), fmt::join(ranked[0].tokens, " "), ranked[0].score);
  if (line.options.report_align) entry += fmt::format("ALIGN: {}\n", alignment(line, 0));
  if (line.gold != nullptr) {
    entry += fmt::format("GOLD {}: {}\nGOLD SCORE: {:.4f}\n", line.number,
                         fmt::join(spell(line.codec, line.gold->ids), " "), line.gold->score);
  }
  if (ranked.size() == 1) return entry;
  entry += "\nBEST HYP:\n";
  for (const Alternative& alternative : ranked) {
    entry += fmt::format("[{:.4f}] {}\n", alternative.score, python_list(alternative.tokens));
  }
  return entry;
}

}  // namespace

std::string output_lines(const ReportedLine& line) {
  const TranslateOptions& options = line.options;
  std::string lines;
  for (int rank = 0; rank < options.search.n_best; ++rank) {
    if (!line.translation.segments.empty()) {
      const Alternative& alternative = line.translation.alternatives[rank];
      std::string text =
          alternative.marked.empty() ? alternative.text : write_markup(alternative.marked);
      // A tab of the translation's own would move the score to another column.
      if (options.with_score) std::ranges::replace(text, '\t', ' ');
      lines += text;
      if (options.report_align) lines += " ||| " + alignment(line, rank);
      if (options.with_score) lines += fmt::format("\t{:.6f}", alternative.score);
    }
    lines += '\n';
  }
  return lines;
}

std::vector<std::string> log_entries(const ReportedLine& line) {
  const TranslateOptions& options = line.options;
  std::vector<std::string> entries;
  if (options.verbose) entries.push_back(verbose_entry(line));
  if (!options.attn_debug && !options.align_debug) return entries;
  auto first_token = line.translation.alternatives.front().tokens.begin();
  for (std::size_t i = 0; i < line.translation.segments.size(); ++i) {
    const Segment& segment = line.translation.segments[i];
    if (segment.copied) continue;
    const Hypothesis& best = line.translation.hypotheses[i].front();
    const Tokens& sources = segment.encoded.tokens;
    const Tokens targets(first_token, first_token + std::ssize(best.ids));
    first_token += std::ssize(best.ids);
    if (options.attn_debug) {
      Tokens with_end = targets;
      with_end.emplace_back(kEndToken);
      entries.push_back(weight_table(sources, with_end, best.attention));
    }
    if (!options.align_debug) continue;
    // The weights of a reference cover its whole line.
    const bool gold = options.gold_align && line.gold_source_tokens == sources.size();
    entries.push_back(
        gold ? weight_table(sources, spell(line.codec, line.gold->ids), line.gold->alignment)
             : weight_table(sources, targets, best.alignment));
  }
  return entries;
}

}  // namespace onmt
