// Encodes sentence pairs for scoring.
#include "infer/jobs/pairs.h"

#include <fmt/core.h>

namespace onmt {

std::string cut_warning(const std::string& where, std::size_t tokens, int limit) {
  return fmt::format("{}: only the first {} of its {} tokens are used; see -max_input_length",
                     where, limit, tokens);
}

std::vector<Request> encode_pairs(const TextCodec& codec, const LineBlocks& blocks,
                                  const Part& part, int limit, std::vector<std::string>& warnings) {
  std::vector<Request> requests;
  for (std::size_t i = 0; i < part.sources.size(); ++i) {
    Request& request = requests.emplace_back(Request{codec.encode(Side::kSource, part.sources[i]),
                                                     codec.encode(Side::kTarget, part.targets[i])});
    const auto is_too_long = [&](Side side, const TokenIds& ids) {
      if (std::ssize(ids) <= limit) return false;
      warnings.push_back(cut_warning(blocks.where(side, part.first_line + i), ids.size(), limit));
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
