// Tells what an existing file is, from its first bytes and its neighbours.
#pragma once

#include <optional>
#include <string>

#include "onmt/base/options.h"

namespace onmt {

// As `onmt manual -format json` spells it, and as a message does ("a config").
const char* key_of(FileKind kind);
const char* noun_of(FileKind kind);

// What a regular file holds. Text that could be anything is kText, and unknown bytes are kOther.
FileKind kind_of_contents(const std::string& path);

// Whether a regular file whose contents say nothing may be an earlier or damaged output of `kind`.
bool passes_for(const std::string& path, FileKind kind);

// The prefix, if `path` is named as a file of a run is. The run need not exist.
std::optional<std::string> run_prefix_in(const std::string& path);

}  // namespace onmt
