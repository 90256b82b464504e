// The text on both sides of the search: lines become requests, and outcomes become translations.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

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

// One call's lines.
class TextStage {
 public:
  // Throws UserError for wrong options.
  TextStage(std::shared_ptr<const TextResources> resources, TranslationOrder order);

  const SearchOptions& search() const { return options_.search; }
  AttentionWanted attention() const;

  std::vector<Request> encode(std::span<const SourceLine> lines);
  // `outcomes` are those of the requests, in their order.
  std::vector<Translation> decode(std::vector<SearchOutcome> outcomes);

 private:
  void encode(const SourceLine& source, Translation& line, std::vector<Request>& requests) const;
  TokenIds forced_prefix(std::string_view text, Translation& line) const;
  Tokens tokens(const Segment& segment, const Hypothesis& hypothesis) const;
  Alternative join(Translation& line, int rank) const;

  std::shared_ptr<const TextResources> resources_;
  TextCodec codec_;
  TranslateOptions options_;
  int priority_;
  const Shortlist* shortlist_ = nullptr;  // if these lines use it
  std::vector<Translation> lines_;
};

Tokens spell(const TextCodec& codec, const TokenIds& target_ids);

using Links = decltype(Alternative::links);
// Links each token of `hypothesis` to the source token that its alignment weighs most. Targets
// count on from the links that are there, and sources from `first_source`.
void append_links(const Hypothesis& hypothesis, std::size_t first_source, std::size_t source_tokens,
                  Links& links);

}  // namespace onmt
