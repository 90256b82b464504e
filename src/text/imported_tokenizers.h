#pragma once

#include "text/codec_contents.h"
#include "text/transform.h"

namespace onmt {

// The tokenisers of Hugging Face models. They give the tokens that `transformers` gives.

// Null for CodecKind::kOpenNmt.
SegmenterPtr make_imported_tokenizer(const CodecContents& contents);

// Each for the text between whole tokens.
SegmenterPtr make_wordpiece_tokenizer(const CodecContents& contents);
SegmenterPtr make_unigram_tokenizer(const CodecContents& contents);

}  // namespace onmt
