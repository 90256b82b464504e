// The writers of other programs' folders.
#pragma once

#include <string>

#include "onmt/checkpoint/export.h"
#include "onmt/text/codec.h"

// Each export refuses a model that the other program cannot run, and only then makes the folder.
namespace onmt {

void export_ctranslate2(const Checkpoint& checkpoint, const ExportOptions& options);
void export_hugging_face(const Checkpoint& checkpoint, const std::string& folder);

// Writes source.spm and target.spm, or the BPE codes as source.bpe and target.bpe. Returns whether
// the codec has any.
bool write_subword_models(const TextCodec& codec, const std::string& folder);

}  // namespace onmt
