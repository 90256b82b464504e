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

std::size_t most_attended(const std::vector<float>& weights, std::size_t step, std::size_t tokens) {
  const auto row = std::span(weights).subspan(step * tokens, tokens);
  return std::ranges::max_element(row) - row.begin();
}

// Empty for a line that can be read.
std::string refusal_of(const SourceLine& source) {
  for (const std::string* text : {&source.text, &source.prefix}) {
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

TextStage::TextStage(std::shared_ptr<const TextResources> resources, TranslationOrder order)
    : resources_(std::move(resources)),
      codec_(order.codec.value_or(resources_->codec)),
      options_(std::move(order.options)),
      priority_(order.priority) {
  options_.search.validate();
  if (options_.report_align && options_.alignment_layer >= resources_->decoder_layers) {
    throw UserError(fmt::format("-alignment_layer {}: the decoder's layers are 0 to {}",
                                options_.alignment_layer, resources_->decoder_layers - 1));
  }
  if (options_.search.samples() && options_.search.seed < 1) {
    options_.search.seed = std::int64_t{std::random_device()()} + 1;
  }
}

AttentionWanted TextStage::attention() const {
  return {options_.replace_unk || options_.attn_debug, options_.report_align,
          options_.alignment_layer, options_.alignment_heads};
}

std::vector<Request> TextStage::encode(std::span<const SourceLine> lines) {
  std::vector<Request> requests;
  codec_.require_languages();
  if (options_.shortlist && resources_->shortlist && resources_->shortlist->suits(codec_)) {
    shortlist_ = resources_->shortlist.get();
  }
  lines_.resize(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    lines_[i].failure = refusal_of(lines[i]);
    if (lines_[i].failure.empty()) encode(lines[i], lines_[i], requests);
  }
  return requests;
}

void TextStage::encode(const SourceLine& source, Translation& line,
                       std::vector<Request>& requests) const {
  SegmentedLine split = split_line(source.text, codec_, options_, resources_->segment_limit);
  line.segments = std::move(split.segments);
  if (split.overlong_tokens > 0) {
    line.warnings.push_back(fmt::format(
        "{} tokens are more than -max_input_length {}, so it is translated in {} pieces",
        split.overlong_tokens, resources_->segment_limit, line.segments.size()));
  }
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    Segment& segment = line.segments[i];
    // The line's prefix starts its first segment. The others get only the one that transforms add.
    const std::string_view prefix = i == 0 ? std::string_view(source.prefix) : "";
    if (options_.tgt_file_prefix && !is_blank(prefix) && !segment.encoded.ids.empty()) {
      codec_.truncate_source(segment.encoded.ids, resources_->segment_limit);
      segment.encoded.tokens.resize(segment.encoded.ids.size());
      segment.copied = false;
    }
    if (segment.copied) continue;
    Constraints constraints = source.constrain ? source.constrain(segment) : Constraints();
    if (line.doubts.empty()) {
      const std::string tagged = with_tag(codec_.typed_prefix(source.text), segment.text);
      line.doubts = codec_.doubts(Side::kSource, tagged, segment.encoded.ids);
    }
    requests.push_back(
        {segment.encoded.ids, forced_prefix(prefix, line), source.number * kMostSegments + i,
         priority_, std::move(constraints),
         shortlist_ != nullptr ? shortlist_->words_for(segment.encoded.ids) : TokenIds()});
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
  for (Translation& line : lines_) {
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
    for (int rank = 0; rank < options_.search.n_best; ++rank) {
      line.alternatives.push_back(join(line, rank));
    }
  }
  return std::move(lines_);
}

Tokens TextStage::tokens(const Segment& segment, const Hypothesis& hypothesis) const {
  Tokens tokens = spell(codec_, hypothesis.ids);
  const Tokens& sources = segment.encoded.tokens;
  const auto& weights = hypothesis.alignment.empty() ? hypothesis.attention : hypothesis.alignment;
  for (std::size_t i = 0; options_.replace_unk && i < tokens.size(); ++i) {
    if (hypothesis.ids[i] != codec_.special_ids().unknown.target) continue;
    const std::string& source = sources[most_attended(weights, i, sources.size())];
    const auto phrase = resources_->phrases.find(source);
    tokens[i] = phrase != resources_->phrases.end() ? phrase->second : source;
  }
  return tokens;
}

// A segment that the model found no text for is copied, so that nothing vanishes.
Alternative TextStage::join(Translation& line, int rank) const {
  const bool spelled =
      options_.replace_unk || options_.report_align || options_.verbose || options_.attn_debug;
  const auto translated = std::ranges::count(line.segments, false, &Segment::copied);
  Alternative joined;
  std::size_t first_source = 0;
  bool lacks_text = false;
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    const Segment& segment = line.segments[i];
    const Hypothesis& hypothesis = line.hypotheses[i][rank];
    Tokens words = spelled ? tokens(segment, hypothesis) : Tokens();
    const std::string text =
        options_.replace_unk ? codec_.decode_tokens(words) : codec_.decode(hypothesis.ids);
    const bool blank = is_blank(text);
    lacks_text = lacks_text || (blank && !segment.copied);
    append_sentence(joined.text, blank ? segment.text : text);
    std::ranges::move(words, std::back_inserter(joined.tokens));
    if (!segment.copied) joined.score += hypothesis.score / static_cast<double>(translated);
    if (options_.report_align) {
      append_links(hypothesis, first_source, segment.encoded.ids.size(), joined.links);
    }
    first_source += segment.encoded.ids.size();
  }
  std::ranges::sort(joined.links);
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
