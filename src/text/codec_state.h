#pragma once

#include <memory>
#include <optional>

#include "onmt/text/codec.h"
#include "text/segmenters.h"

namespace onmt {

// What an imported tokeniser needs beyond its vocabulary and subword models.
struct ImportedSettings {
  Tokens whole_tokens;  // matched in raw text and never split, such as [MASK]
  bool lowercase = false;
  bool strip_accents = false;
  bool split_ideographs = false;
};

// All that is stored of a codec.
struct CodecContents {
  CodecKind kind = CodecKind::kOpenNmt;
  Sided<Vocabulary> vocabularies;
  SpecialIds ids;
  TextRecipe recipe;
  ImportedSettings imported;
};

struct TextCodec::State {
  // Throws UserError if the contents are inconsistent.
  explicit State(CodecContents given);

  // The transforms of `corpus`, as this model applies them.
  Pipeline pipeline_for(const CorpusTransforms& corpus) const;
  void look_up(Side side, const Tokens& tokens, TokenIds& ids) const;

  CodecContents contents;
  std::unique_ptr<Segmenters> segmenters;
  Pipeline pipeline;
  Pipeline pipeline_without_suffix;
};

}  // namespace onmt
