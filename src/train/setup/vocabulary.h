// The vocabulary and languages of a run: made for a new model, or changed from that of -train_from.
#pragma once

#include "train/setup/continuation.h"

namespace onmt {

// Whether the options name no vocabulary, so that a new model learns one from its corpora.
bool learns_vocabulary(const TrainOptions& options);

// Whether -train_from's model gains tokens, and whether its vocabulary changes in any way.
bool adds_tokens(const RunOptions& run);
bool changes_vocabulary(const RunOptions& run);

// The codec that the options give a new model, with the tags of `languages`.
TextCodec fresh_codec(const TrainSetup& setup, const Languages& languages);

// Sets the codec and the multilingual defaults of a new model.
void make_vocabulary(SetupDraft& setup);
// The same for a run that begins from `origin`, whose rows in the starting point follow the codec.
void take_over_vocabulary(SetupDraft& setup, const Checkpoint& origin);

}  // namespace onmt
