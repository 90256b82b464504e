// A line with tags, protected spans or terms, as sentences to translate and what stays around them.
#pragma once

#include <string>
#include <vector>

#include "infer/markup/marked_sentence.h"
#include "infer/translator/segments.h"

namespace onmt {

class MarkedLine {
 public:
  // With `keeps_layout`, its outer white space, its tabs and the symbols that the model cannot
  // spell stay as they are. `context` must outlive it. Throws UserError as Protection::find does.
  MarkedLine(MarkedText source, bool keeps_layout, MarkupContext& context,
             const TranslateOptions& options, int token_limit);

  // One for each sentence; none is copied. Call it once.
  SegmentedLine take_segments() { return std::move(segments_); }
  const std::vector<MarkedSentence>& sentences() const { return sentences_; }

  // From a translation of each sentence.
  MarkedText join(std::vector<MarkedText> translations) const;
  // Names the terms of the line that `translation` lacks.
  void check_terms(std::string_view translation, std::vector<std::string>& misses) const;

 private:
  void add_run(MarkedText run);
  void add_sentence(MarkedText pieces, Segment segment);

  MarkupContext* context_;
  const TranslateOptions* options_;
  int token_limit_;
  std::string tag_;  // a language tag or task prefix that was typed at its start
  SegmentedLine segments_;
  std::vector<MarkedSentence> sentences_;
  std::vector<MarkedText> around_{1};  // what precedes each sentence, and what follows the last
  std::vector<const Term*> terms_;
};

// Names the placeholders and numbers of `source` that `translation` lacks.
void check_literals(std::string_view source, std::string_view translation,
                    std::vector<std::string>& misses);

}  // namespace onmt
