// Encodes sentence pairs for scoring.
#pragma once

#include <vector>

#include "infer/jobs/job_log.h"

namespace onmt {

// A request to score each pair of `part`. Sides over `limit` tokens are cut, with a warning. The
// encoder needs at least one token, so it reads an empty source as the unknown one.
std::vector<Request> encode_pairs(const TextCodec& codec, const Part& part, int limit,
                                  PartNotes& notes);

}  // namespace onmt
