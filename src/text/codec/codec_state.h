// A codec's contents with its loaded pipelines.
#pragma once

#include <memory>

#include "onmt/text/codec.h"
#include "onmt/text/codec_contents.h"
#include "text/transforms/segmenters.h"

namespace onmt {

// What surrounds a line's own tokens, given one corpus's transforms and languages.
struct Frame {
  CorpusTransforms transforms;  // with the prefixes and suffixes as this model's tokens
  LanguageChoice languages;
  Sided<Tokens> before, after;
  bool has_source_prefix = false;  // from the languages or from the prefix transform
};

struct TextCodec::State {
  // Throws UserError if the contents are inconsistent. `loaded` are the segmenters of contents that
  // differ at most in their transforms.
  explicit State(CodecContents given, std::shared_ptr<Segmenters> loaded = nullptr);

  Frame frame_for(const CorpusTransforms& corpus) const;
  // Puts the frame around the `tokens` of `line`, and overwrites `ids` with theirs. Throws
  // UserError if the side's language is missing.
  void frame_and_look_up(const Frame& around, Side side, std::string_view line, Tokens& tokens,
                         TokenIds& ids) const;

  class Encoder;

  CodecContents contents;
  std::shared_ptr<Segmenters> segmenters;
  Frame frame;
  Pipeline pipeline;
  Pipeline pipeline_without_suffix;
  Sided<TokenIds> reserved;  // sorted: ids that mean something other than their spelling
};

}  // namespace onmt
