// Applies subword-nmt's byte-pair codes.
#include "text/subword/bpe.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "onmt/base/error.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/onmt_tokenizer/word.h"
#include "text/subword/spm_spec.h"

namespace onmt {
namespace {

constexpr int kNoMerge = std::numeric_limits<int>::max();

std::vector<int> unit_ends(std::string_view word, BpeUnits units) {
  std::vector<int> ends;
  int escaped = 0;  // characters still to come of an escape
  for (std::string_view rest = word; !rest.empty();) {
    const bool escapes = escaped == 0 && rest.starts_with(onmttok::kEscape);
    const bool joins = is_mark(pop_character(rest)) || escaped > 0;
    if (joins && units == BpeUnits::kCharactersWithMarks && !ends.empty()) ends.pop_back();
    escaped = escapes ? onmttok::kEscapeDigits : std::max(escaped - 1, 0);
    ends.push_back(static_cast<int>(word.size() - rest.size()));
  }
  return ends;
}

}  // namespace

Bpe::Bpe(std::string_view codes, const std::string& name, const Tokens& allowed, BpeUnits units)
    : allowed_(allowed), units_(units) {
  if (SpmSpec().parse(codes)) {
    throw UserError(name + " is a SentencePiece model, not BPE codes; use sentencepiece for it");
  }
  int line_number = 0;
  for (const std::string_view line : split(codes, "\n")) {
    if (++line_number == 1 && (line == kBpeCodesHeader || line == "#version: 0.1")) {
      end_is_symbol_ = line != kBpeCodesHeader;
      continue;
    }
    std::vector<std::string_view> fields = split(line, " ");
    std::erase(fields, "");
    if (fields.empty()) continue;
    // fastBPE adds a count. It has no header, though it merges as version 0.2 does.
    if (fields.size() == 3 && fields[2].find_first_not_of("0123456789") == std::string::npos) {
      fields.pop_back();
      if (ranks_.empty()) end_is_symbol_ = false;
    }
    if (fields.size() != 2 || (line_number == 1 && fields[0] == "#version:")) {
      throw UserError(
          fmt::format("{}: line {} is not a BPE merge as subword-nmt or fastBPE writes it: "
                      "two symbols, and perhaps a count",
                      name, line_number));
    }
    ranks_.try_emplace(fmt::format("{} {}", fields[0], fields[1]), line_number);
    left_bytes_.try_emplace(fmt::format("{}{}", fields[0], fields[1]), fields[0].size());
  }
}

Bpe::Pieces Bpe::segment(std::string_view word, double dropout, Random* random,
                         const Spelling& spelling) const {
  std::vector<int> ends;
  if (random != nullptr && dropout > 0) {
    ends = merge(word, dropout, random);
  } else if (!cache_.find(word, ends)) {
    ends = merge(word, 0, nullptr);
    cache_.store(word, ends);
  }
  Pieces pieces;
  int start = 0;
  for (const int end : ends) {
    pieces.push_back(word.substr(start, end - start));
    start = end;
  }
  return allowed_.size() == 0 ? pieces : restrict(word, pieces, spelling);
}

std::vector<int> Bpe::merge(std::string_view word, double dropout, Random* random) const {
  const std::string text = std::string(word).append(kEndOfWord);
  std::vector<int> ends = unit_ends(word, units_);
  if (!end_is_symbol_) ends.pop_back();
  ends.push_back(static_cast<int>(text.size()));
  std::string key;
  std::vector<int> ranks;  // of merging each symbol with the next
  while (ends.size() > 1) {
    ranks.assign(ends.size(), kNoMerge);
    for (std::size_t at = 0; at + 1 < ends.size(); ++at) {
      const int start = at == 0 ? 0 : ends[at - 1];
      key.assign(text, start, ends[at + 1] - start).insert(ends[at] - start, " ");
      const auto found = ranks_.find(key);
      if (found != ranks_.end() && (random == nullptr || random->uniform() >= dropout)) {
        ranks[at] = found->second;
      }
    }
    const int best = std::ranges::min(ranks);
    if (best == kNoMerge) break;
    std::size_t kept = 0;
    for (std::size_t at = 0; at < ends.size(); ++at) {
      if (ranks[at] == best) ++at;
      ends[kept++] = ends[at];
    }
    ends.resize(kept);
  }
  ends.back() = static_cast<int>(word.size());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return ends;
}

Bpe::Pieces Bpe::restrict(std::string_view word, const Pieces& pieces,
                          const Spelling& spelling) const {
  const auto left_part = [&](std::string_view piece, std::string_view suffix) {
    const auto found = left_bytes_.find(std::string(piece).append(suffix));
    return found == left_bytes_.end() ? piece : piece.substr(0, found->second);
  };
  Pieces accepted;
  Pieces waiting(pieces.rbegin(), pieces.rend());
  while (!waiting.empty()) {
    const std::string_view piece = waiting.back();
    waiting.pop_back();
    const bool last = piece.end() == word.end();
    const std::string_view left = left_part(piece, last ? kEndOfWord : "");
    if (left == piece || allowed_.find(spelling(piece, accepted.empty(), last)) != kNoToken) {
      accepted.push_back(piece);
    } else {
      waiting.push_back(piece.substr(left.size()));
      waiting.push_back(left);
    }
  }
  return accepted;
}

}  // namespace onmt
