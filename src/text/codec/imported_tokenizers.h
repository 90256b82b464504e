// The tokenisers of Hugging Face models.
#pragma once

#include "onmt/text/codec_contents.h"
#include "text/transforms/transform.h"

namespace onmt {

// They give the tokens that `transformers` gives.

// Null for CodecKind::kOpenNmt.
SegmenterPtr make_imported_tokenizer(const CodecContents& contents);

// Each for the text between whole tokens.
SegmenterPtr make_wordpiece_tokenizer(const CodecContents& contents);
SegmenterPtr make_unigram_tokenizer(const CodecContents& contents);

}  // namespace onmt
