// The text on both sides of the search: lines become requests, and outcomes become translations.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "infer/markup/marked_line.h"
#include "onmt/infer/translator.h"

namespace onmt {

// What all calls of one translator share.
struct TextResources {
  // Reads -phrase_table. Throws UserError.
  TextResources(const InferenceModel& model, const JobOptions& job,
                const TranslateOptions& options);

  TextCodec codec;
  int segment_limit;  // in tokens
  int decoder_layers;
  std::shared_ptr<const Shortlist> shortlist;
  std::map<std::string, std::string, std::less<>> phrases;
};

// Throws UserError for options that contradict each other.
void check_order(const TranslationOrder& order);

// One call's lines.
class TextStage {
 public:
  // Throws UserError for wrong options.
  TextStage(std::shared_ptr<const TextResources> resources, const TranslationOrder& order);

  const SearchOptions& search() const { return options_.search; }
  AttentionWanted attention() const;

  std::vector<Request> encode(std::span<const SourceLine> lines);
  // `outcomes` are those of the requests, in their order.
  std::vector<Translation> decode(std::vector<SearchOutcome> outcomes);

 private:
  // What is kept of a line for the making of its translation.
  struct Source {
    std::string text;  // as a reader sees it
    bool is_marked = false;
    std::optional<MarkedLine> marked_line;  // unless it is plain text without terms or protection
  };

  SegmentedLine split(const SourceLine& given, Source& source);
  void encode(const SourceLine& given, Source& source, Translation& line,
              std::vector<Request>& requests);
  TokenIds forced_prefix(std::string_view text, Translation& line) const;
  Tokens tokens(const Segment& segment, const Hypothesis& hypothesis) const;
  Alternative join(const Source& source, Translation& line, int rank) const;

  std::shared_ptr<const TextResources> resources_;
  TextCodec codec_;
  TranslateOptions options_;
  int priority_;
  const Shortlist* shortlist_ = nullptr;  // if these lines use it
  std::shared_ptr<const Glossary> glossary_;
  MarkupContext markup_;
  std::vector<Source> sources_;
  std::vector<Translation> lines_;
};

Tokens spell(const TextCodec& codec, const TokenIds& target_ids);

using Links = decltype(Alternative::links);
// Links each token of `hypothesis` to the source token that its alignment weighs most. Targets
// count on from the links that are there, and sources from `first_source`.
void append_links(const Hypothesis& hypothesis, std::size_t first_source, std::size_t source_tokens,
                  Links& links);

}  // namespace onmt
