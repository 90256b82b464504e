// Encodes sentence pairs for scoring.
#pragma once

#include <string>
#include <vector>

#include "infer/jobs/line_blocks.h"

namespace onmt {

// A request to score each pair of `part`. Sides over `limit` tokens are cut, with a warning. The
// encoder needs at least one token, so it reads an empty source as the unknown one.
std::vector<Request> encode_pairs(const TextCodec& codec, const LineBlocks& blocks,
                                  const Part& part, int limit, std::vector<std::string>& warnings);

std::string cut_warning(const std::string& where, std::size_t tokens, int limit);

}  // namespace onmt
