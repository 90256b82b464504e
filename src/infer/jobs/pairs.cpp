// Encodes sentence pairs for scoring.
#include "infer/jobs/pairs.h"

#include <algorithm>

#include "infer/translator/quality.h"

namespace onmt {

std::vector<Request> encode_pairs(const TextCodec& codec, const Part& part, int limit,
                                  PartNotes& notes) {
  std::vector<Request> requests;
  for (std::size_t i = 0; i < part.sources.size(); ++i) {
    Request& request = requests.emplace_back(Request{codec.encode(Side::kSource, part.sources[i]),
                                                     codec.encode(Side::kTarget, part.targets[i])});
    const auto is_too_long = [&](Side side, const TokenIds& ids) {
      const std::string& text = (side == Side::kSource ? part.sources : part.targets)[i];
      notes.doubt(side, part.first_line + i, codec.doubts(side, text, ids));
      if (std::ssize(ids) <= limit) return false;
      notes.warn(side, part.first_line + i, cut_warning(ids.size(), limit));
      return true;
    };
    if (is_too_long(Side::kSource, request.source)) codec.truncate_source(request.source, limit);
    if (is_too_long(Side::kTarget, request.target)) request.target.resize(limit);
    if (request.source.empty()) {
      request.source.push_back(std::max(codec.special_ids().unknown.source, 0));
    }
  }
  return requests;
}

}  // namespace onmt
