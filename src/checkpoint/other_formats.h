// The readers and writers of other programs' models.
#pragma once

#include <string>

#include "onmt/checkpoint/checkpoint.h"
#include "onmt/checkpoint/export.h"
#include "onmt/text/codec.h"

namespace onmt {

// These two throw UserError, naming the path and what is missing or unsupported.
Checkpoint load_opennmt_py(const std::string& path, LoadScope scope);
Checkpoint load_hugging_face(const std::string& folder);

// Each export refuses a model that the other program cannot run, and only then makes the folder.
void export_ctranslate2(const Checkpoint& checkpoint, const ExportOptions& options);
void export_hugging_face(const Checkpoint& checkpoint, const std::string& folder);

// Writes source.spm and target.spm, or the BPE codes as source.bpe and target.bpe. Returns whether
// the codec has any.
bool write_subword_models(const TextCodec& codec, const std::string& folder);

}  // namespace onmt
