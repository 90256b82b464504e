// A codec's contents with its loaded pipelines.
#pragma once

#include <memory>

#include "onmt/text/codec.h"
#include "text/codec/codec_contents.h"
#include "text/transforms/segmenters.h"

namespace onmt {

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
