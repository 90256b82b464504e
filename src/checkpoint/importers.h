// The readers of other programs' models.
#pragma once

#include <string>

#include "onmt/checkpoint/checkpoint.h"

namespace onmt {

// These two throw UserError, naming the path and what is missing or unsupported.
Checkpoint load_opennmt_py(const std::string& path, LoadScope scope);
Checkpoint load_hugging_face(const std::string& folder);

}  // namespace onmt
