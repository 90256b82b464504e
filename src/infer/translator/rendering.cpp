// Turns hypotheses into output lines and log entries.
#include "infer/translator/rendering.h"

#include <fmt/format.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

using Links = std::vector<std::pair<std::size_t, std::size_t>>;

std::size_t most_attended(const std::vector<float>& weights, std::size_t step, std::size_t tokens) {
  const auto row = std::span(weights).subspan(step * tokens, tokens);
  return std::ranges::max_element(row) - row.begin();
}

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
  std::string text = fmt::format("{:>10} {:>10.7} \n", "", fmt::join(sources, " "));
  for (std::size_t row = 0; row < std::min(targets.size(), weights.size() / sources.size());
       ++row) {
    text += fmt::format("{:>10.10} {:>10.7f} \n", targets[row],
                        fmt::join(weights.subspan(row * sources.size(), sources.size()), " "));
  }
  return text;
}

// Whether some stretch of `ids` is one short phrase said several times over.
bool repeats_itself(const TokenIds& ids) {
  constexpr std::size_t kLongestPhrase = 12;
  constexpr std::size_t kRepeats = 3;
  constexpr std::size_t kFewestRepeatedTokens = 8;
  for (std::size_t period = 1; period <= kLongestPhrase; ++period) {
    std::size_t run = 0;
    for (std::size_t i = period; i < ids.size(); ++i) {
      run = ids[i] == ids[i - period] ? run + 1 : 0;
      if (run >= std::max(kRepeats * period, kFewestRepeatedTokens)) return true;
    }
  }
  return false;
}

}  // namespace

std::string quality_warning(const Segment& segment, const Hypothesis& best) {
  constexpr std::size_t kLongSource = 40;
  constexpr std::size_t kShrinkage = 3;
  const TokenIds& source = segment.encoded.ids;
  if (repeats_itself(best.ids) && !repeats_itself(source)) {
    return "the translation loops; -block_ngram_repeat forbids repeats";
  }
  if (best.cut) {
    return fmt::format(
        "the translation was cut after {} tokens; see -max_length and -max_length_ratio",
        best.ids.size());
  }
  if (source.size() >= kLongSource && kShrinkage * best.ids.size() < source.size()) {
    return fmt::format("{} tokens became {}, so text may be missing; see -split_sentences",
                       source.size(), best.ids.size());
  }
  return "";
}

Renderer::Renderer(const TextCodec& codec, const TranslateOptions& options)
    : codec_(codec), options_(options) {
  if (options.phrase_table.empty()) return;
  constexpr std::string_view kSeparator = "|||";
  LineReader reader(options.phrase_table);
  for (std::string_view line; reader.next(line);) {
    if (is_blank(line)) continue;
    const std::size_t at = line.find(kSeparator);
    if (at == std::string_view::npos) {
      throw UserError(fmt::format("-phrase_table {}, line {}: expected source|||target",
                                  reader.name(), reader.line_number()));
    }
    phrases_[std::string(trim(line.substr(0, at)))] = trim(line.substr(at + kSeparator.size()));
  }
}

Tokens Renderer::spell(const TokenIds& ids) const {
  Tokens tokens;
  for (const TokenId id : ids) tokens.push_back(codec_.vocabulary(Side::kTarget).token(id));
  return tokens;
}

Tokens Renderer::tokens(const Segment& segment, const Hypothesis& hypothesis) const {
  Tokens tokens = spell(hypothesis.ids);
  const Tokens& sources = segment.encoded.tokens;
  const auto& weights = hypothesis.alignment.empty() ? hypothesis.attention : hypothesis.alignment;
  for (std::size_t i = 0; options_.replace_unk && i < tokens.size(); ++i) {
    if (hypothesis.ids[i] != codec_.special_ids().unknown.target) continue;
    const std::string& source = sources[most_attended(weights, i, sources.size())];
    const auto phrase = phrases_.find(source);
    tokens[i] = phrase != phrases_.end() ? phrase->second : source;
  }
  return tokens;
}

Tokens Renderer::tokens(const TranslatedLine& line, int rank) const {
  Tokens all;
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    std::ranges::move(tokens(line.segments[i], line.hypotheses[i][rank]), std::back_inserter(all));
  }
  return all;
}

// A segment that the model found no words for is copied, so that no text vanishes.
std::string Renderer::text(const TranslatedLine& line, int rank) const {
  std::string text;
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    const Hypothesis& hypothesis = line.hypotheses[i][rank];
    const std::string words = options_.replace_unk
                                  ? codec_.decode_tokens(tokens(line.segments[i], hypothesis))
                                  : codec_.decode(hypothesis.ids);
    if (i > 0) text += ' ';
    text += is_blank(words) ? line.segments[i].text : words;
  }
  return text;
}

std::string Renderer::alignment(const TranslatedLine& line, int rank) const {
  Links links;
  std::size_t first_source = 0;
  const auto add = [&](const Hypothesis& hypothesis, std::size_t source_tokens) {
    for (std::size_t step = 0; step < hypothesis.ids.size(); ++step) {
      links.emplace_back(first_source + most_attended(hypothesis.alignment, step, source_tokens),
                         links.size());
    }
    first_source += source_tokens;
  };
  if (options_.gold_align) {
    add(*line.gold, line.gold_source_tokens);
  } else {
    for (std::size_t i = 0; i < line.segments.size(); ++i) {
      add(line.hypotheses[i][rank], line.segments[i].encoded.ids.size());
    }
  }
  std::ranges::sort(links);
  Tokens pairs;
  for (const auto& [source, target] : links) pairs.push_back(fmt::format("{}-{}", source, target));
  return fmt::format("{}", fmt::join(pairs, " "));
}

double Renderer::score(const TranslatedLine& line, int rank) {
  double mean = 0;
  for (const Hypotheses& ranked : line.hypotheses) {
    mean += ranked[rank].score / static_cast<double>(line.hypotheses.size());
  }
  return mean;
}

std::string Renderer::output(const TranslatedLine& line) const {
  std::string lines;
  for (int rank = 0; rank < options_.search.n_best; ++rank) {
    if (!line.segments.empty()) {
      lines += text(line, rank);
      if (options_.report_align) lines += " ||| " + alignment(line, rank);
      if (options_.with_score) lines += fmt::format("\t{:.6f}", score(line, rank));
    }
    lines += '\n';
  }
  return lines;
}

std::string Renderer::verbose_entry(const TranslatedLine& line) const {
  Tokens sources;
  for (const Segment& segment : line.segments) {
    std::ranges::copy(segment.encoded.tokens, std::back_inserter(sources));
  }
  std::string entry =
      fmt::format("\nSENT {0}: {1}\nPRED {0}: {2}\nPRED SCORE: {3:.4f}\n", line.number,
                  python_list(sources), fmt::join(tokens(line, 0), " "), score(line, 0));
  if (options_.report_align) entry += fmt::format("ALIGN: {}\n", alignment(line, 0));
  if (line.gold != nullptr) {
    entry += fmt::format("GOLD {}: {}\nGOLD SCORE: {:.4f}\n", line.number,
                         fmt::join(spell(line.gold->ids), " "), line.gold->score);
  }
  if (options_.search.n_best == 1) return entry;
  entry += "\nBEST HYP:\n";
  for (int rank = 0; rank < options_.search.n_best; ++rank) {
    entry += fmt::format("[{:.4f}] {}\n", score(line, rank), python_list(tokens(line, rank)));
  }
  return entry;
}

std::vector<std::string> Renderer::log_entries(const TranslatedLine& line) const {
  std::vector<std::string> entries;
  if (options_.verbose) entries.push_back(verbose_entry(line));
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    const Segment& segment = line.segments[i];
    const Hypothesis& best = line.hypotheses[i].front();
    if (options_.attn_debug) {
      Tokens targets = tokens(segment, best);
      targets.emplace_back(kEndToken);
      entries.push_back(weight_table(segment.encoded.tokens, targets, best.attention));
    }
    if (!options_.align_debug) continue;
    // The weights of a reference cover its whole line.
    const bool gold = options_.gold_align && line.gold_source_tokens == segment.encoded.ids.size();
    entries.push_back(weight_table(segment.encoded.tokens,
                                   gold ? spell(line.gold->ids) : tokens(segment, best),
                                   gold ? line.gold->alignment : best.alignment));
  }
  return entries;
}

}  // namespace onmt
