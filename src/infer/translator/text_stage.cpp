// The text on both sides of the search: lines become requests, and outcomes become translations.
#include "infer/translator/text_stage.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "infer/translator/engine_pool.h"
#include "infer/translator/quality.h"
#include "infer/translator/segments.h"
#include "onmt/base/error.h"
#include "onmt/infer/shortlist.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Beyond this a line is rarely one sentence, and models rarely saw such lengths in training.
constexpr int kDefaultSegmentLimit = 256;
// A line has fewer segments than bytes.
constexpr std::uint64_t kMostSegments = kMaxLineBytes;

constexpr const char* kNoLinks =
    "-report_align counts the model's tokens, which are not the text's once it has tags, protected "
    "spans or terms; leave out one or the other";

std::size_t most_attended(const std::vector<float>& weights, std::size_t step, std::size_t tokens) {
  const auto row = std::span(weights).subspan(step * tokens, tokens);
  return std::ranges::max_element(row) - row.begin();
}

// Empty for a line that can be read.
std::string refusal_of(const std::string& line, const std::string& prefix) {
  for (const std::string* text : {&line, &prefix}) {
    if (text->size() > kMaxLineBytes) return "it is longer than 1 MiB; divide it into lines";
    if (find_invalid_utf8(*text) != std::string::npos) return "it is not valid UTF-8";
  }
  return "";
}

}  // namespace

TextResources::TextResources(const InferenceModel& model, const JobOptions& job,
                             const TranslateOptions& options)
    : codec(model.codec),
      segment_limit(input_limit(model, job, kDefaultSegmentLimit)),
      decoder_layers(model.members.front().config.dec_layers),
      shortlist(model.shortlist) {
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
    phrases[std::string(trim(line.substr(0, at)))] = trim(line.substr(at + kSeparator.size()));
  }
}

void check_order(const TranslationOrder& order) {
  order.options.search.validate();
  if (order.options.report_align && (order.glossary || !order.protection.empty()))
    throw UserError(kNoLinks);
}

TextStage::TextStage(std::shared_ptr<const TextResources> resources, const TranslationOrder& order)
    : resources_(std::move(resources)),
      codec_(order.codec.value_or(resources_->codec)),
      options_(order.options),
      priority_(order.priority),
      glossary_(order.glossary),
      markup_(codec_, order.protection, glossary_.get()) {
  check_order(order);
  if (options_.report_align && options_.alignment_layer >= resources_->decoder_layers) {
    throw UserError(fmt::format("-alignment_layer {}: the decoder's layers are 0 to {}",
                                options_.alignment_layer, resources_->decoder_layers - 1));
  }
  if (options_.search.samples() && options_.search.seed < 1) {
    options_.search.seed = std::int64_t{std::random_device()()} + 1;
  }
}

AttentionWanted TextStage::attention() const {
  const bool last_layer = options_.replace_unk || options_.attn_debug;
  if (!options_.report_align)
    return {last_layer, false, word_alignment_layer(resources_->decoder_layers)};
  return {last_layer, true, options_.alignment_layer, options_.alignment_heads};
}

std::vector<Request> TextStage::encode(std::span<const SourceLine> lines) {
  std::vector<Request> requests;
  codec_.require_languages();
  if (options_.shortlist && resources_->shortlist && resources_->shortlist->suits(codec_)) {
    shortlist_ = resources_->shortlist.get();
  }
  lines_.resize(lines.size());
  sources_.resize(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    Source& source = sources_[i];
    source.is_marked = !lines[i].marked.empty();
    if (source.is_marked && options_.report_align) throw UserError(kNoLinks);
    source.text = source.is_marked ? plain_text(lines[i].marked) : lines[i].text;
    lines_[i].failure = refusal_of(source.text, lines[i].prefix);
    if (lines_[i].failure.empty()) encode(lines[i], source, lines_[i], requests);
  }
  return requests;
}

SegmentedLine TextStage::split(const SourceLine& given, Source& source) {
  const bool keeps_layout =
      source.is_marked || (!markup_.protection.empty() && !source.text.empty());
  if (!keeps_layout && (!glossary_ || glossary_->find(source.text).empty())) {
    return split_line(source.text, codec_, options_, resources_->segment_limit);
  }
  const std::string_view text = keeps_layout ? source.text : trim(source.text);
  SegmentedLine split =
      source.marked_line
          .emplace(source.is_marked ? given.marked : MarkedText{{Piece::kText, std::string(text)}},
                   keeps_layout, markup_, options_, resources_->segment_limit)
          .take_segments();
  if (split.segments.empty()) split.segments.push_back({.text = source.text, .copied = true});
  return split;
}

void TextStage::encode(const SourceLine& given, Source& source, Translation& line,
                       std::vector<Request>& requests) {
  SegmentedLine split;
  try {
    split = this->split(given, source);
  } catch (const UserError& error) {
    line.failure = error.what();
    return;
  }
  line.segments = std::move(split.segments);
  if (split.overlong_tokens > 0) {
    line.warnings.push_back(fmt::format(
        "{} tokens are more than -max_input_length {}, so it is translated in {} pieces",
        split.overlong_tokens, resources_->segment_limit, line.segments.size()));
  }
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    Segment& segment = line.segments[i];
    // The line's prefix starts its first segment. The others get only the one that transforms add.
    const std::string_view prefix = i == 0 ? std::string_view(given.prefix) : "";
    if (options_.tgt_file_prefix && !is_blank(prefix) && !segment.encoded.ids.empty()) {
      codec_.truncate_source(segment.encoded.ids, resources_->segment_limit);
      segment.encoded.tokens.resize(segment.encoded.ids.size());
      segment.copied = false;
    }
    if (segment.copied) continue;
    Constraints constraints = given.constrain ? given.constrain(segment) : Constraints();
    if (line.doubts.empty()) {
      const std::string tagged = with_tag(codec_.typed_prefix(source.text), segment.text);
      line.doubts = codec_.doubts(Side::kSource, tagged, segment.encoded.ids);
    }
    requests.push_back(
        {segment.encoded.ids, forced_prefix(prefix, line), given.number * kMostSegments + i,
         priority_, std::move(constraints),
         shortlist_ != nullptr ? shortlist_->words_for(segment.encoded.ids) : TokenIds(),
         source.marked_line && source.marked_line->sentences()[i].needs_alignment()});
  }
}

TokenIds TextStage::forced_prefix(std::string_view text, Translation& line) const {
  if (!options_.tgt_file_prefix) return codec_.target_start();
  TokenIds ids = codec_.encode_target_prefix(text);
  if (std::ssize(ids) > resources_->segment_limit) {
    line.warnings.push_back("of its prefix, " + cut_warning(ids.size(), resources_->segment_limit));
    ids.resize(resources_->segment_limit);
  }
  return ids;
}

std::vector<Translation> TextStage::decode(std::vector<SearchOutcome> outcomes) {
  auto outcome = outcomes.begin();
  for (std::size_t i = 0; i < lines_.size(); ++i) {
    Translation& line = lines_[i];
    std::string doubt;
    for (const Segment& segment : line.segments) {
      if (segment.copied) {
        line.hypotheses.emplace_back(options_.search.n_best);
        continue;
      }
      if (line.failure.empty()) line.failure = outcome->failure;
      const Hypotheses& found = line.hypotheses.emplace_back(std::move(outcome++->hypotheses));
      if (doubt.empty() && !found.empty()) doubt = quality_warning(segment, found.front());
    }
    if (!line.failure.empty()) continue;
    if (!doubt.empty()) line.warnings.push_back(doubt);
    if (!options_.replace_unk && hides_unknown_token(line, codec_)) {
      line.warnings.emplace_back(
          "the model wrote a character that its vocabulary lacks, and it is left out; fine-tuning "
          "with -update_vocab adds such characters");
    }
    for (int rank = 0; rank < options_.search.n_best; ++rank) {
      line.alternatives.push_back(join(sources_[i], line, rank));
    }
    const std::string& best = line.alternatives.front().text;
    if (sources_[i].marked_line) sources_[i].marked_line->check_terms(best, line.misses);
    check_literals(
        std::string_view(sources_[i].text).substr(codec_.typed_prefix(sources_[i].text).size()),
        best, line.misses);
  }
  return std::move(lines_);
}

Tokens TextStage::tokens(const Segment& segment, const Hypothesis& hypothesis) const {
  Tokens tokens = spell(codec_, hypothesis.ids);
  const Tokens& sources = segment.encoded.tokens;
  const auto& weights = options_.report_align ? hypothesis.alignment : hypothesis.attention;
  for (std::size_t i = 0; options_.replace_unk && i < tokens.size(); ++i) {
    if (hypothesis.ids[i] != codec_.special_ids().unknown.target) continue;
    const std::string& source = sources[most_attended(weights, i, sources.size())];
    const auto phrase = resources_->phrases.find(source);
    tokens[i] = phrase != resources_->phrases.end() ? phrase->second : source;
  }
  return tokens;
}

// A segment that the model found no text for is copied, so that nothing vanishes.
Alternative TextStage::join(const Source& source, Translation& line, int rank) const {
  const bool spelled = source.marked_line || options_.replace_unk || options_.report_align ||
                       options_.verbose || options_.attn_debug;
  const auto translated = std::ranges::count(line.segments, false, &Segment::copied);
  Alternative joined;
  std::size_t first_source = 0;
  bool lacks_text = false;
  std::vector<MarkedText> restored;
  std::vector<std::string> misses;
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    const Segment& segment = line.segments[i];
    const Hypothesis& hypothesis = line.hypotheses[i][rank];
    Tokens words = spelled ? tokens(segment, hypothesis) : Tokens();
    const std::string text =
        options_.replace_unk ? codec_.decode_tokens(words) : codec_.decode(hypothesis.ids);
    const bool blank = is_blank(text);
    lacks_text = lacks_text || (blank && !segment.copied);
    if (!source.marked_line) {
      append_sentence(joined.text, blank ? segment.text : text);
    } else if (!segment.copied) {
      restored.push_back(
          source.marked_line->sentences()[i].restore({text, words, hypothesis.alignment}, misses));
    }
    std::ranges::move(words, std::back_inserter(joined.tokens));
    if (!segment.copied) joined.score += hypothesis.score / static_cast<double>(translated);
    if (options_.report_align) {
      append_links(hypothesis, first_source, segment.encoded.ids.size(), joined.links);
    }
    first_source += segment.encoded.ids.size();
  }
  std::ranges::sort(joined.links);
  if (source.marked_line) {
    MarkedText marked = source.marked_line->join(std::move(restored));
    joined.text = plain_text(marked);
    if (source.is_marked) joined.marked = std::move(marked);
  }
  if (rank == 0) line.misses = std::move(misses);
  if (lacks_text && rank == 0) {
    line.warnings.emplace_back("the model gave no text, so the source stands in for it");
  }
  return joined;
}

Tokens spell(const TextCodec& codec, const TokenIds& target_ids) {
  Tokens tokens;
  for (const TokenId id : target_ids) tokens.push_back(codec.vocabulary(Side::kTarget).token(id));
  return tokens;
}

void append_links(const Hypothesis& hypothesis, std::size_t first_source, std::size_t source_tokens,
                  Links& links) {
  for (std::size_t step = 0; step < hypothesis.ids.size(); ++step) {
    links.emplace_back(first_source + most_attended(hypothesis.alignment, step, source_tokens),
                       links.size());
  }
}

}  // namespace onmt
