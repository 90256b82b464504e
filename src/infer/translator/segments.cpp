// Cuts input lines into stretches that the model can translate.
#include "infer/translator/segments.h"

#include <algorithm>

#include "onmt/text/sentences.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// A Marian model's leading ">>de<<", which every segment of the line needs.
std::string_view language_tag(const TextCodec& codec, std::string_view line) {
  const std::size_t end = line.find("<<");
  if (codec.kind() != CodecKind::kMarian || !line.starts_with(">>") || end >= line.find(' ')) {
    return {};
  }
  return line.substr(0, end + 2);
}

// The space nearest the middle, or else the start of the character there; 0 for one character.
std::size_t middle_break(std::string_view text) {
  const std::size_t middle = text.size() / 2;
  const std::size_t before = text.rfind(' ', middle);
  const std::size_t after = text.find(' ', middle);
  const std::size_t reach = text.size() / 4;
  if (before != std::string_view::npos && middle - before <= std::min(reach, after - middle)) {
    return before;
  }
  if (after - middle <= reach) return after;
  std::size_t start = middle;
  while (start > 0 && (static_cast<unsigned char>(text[start]) & 0xC0U) == 0x80U) --start;
  return start;
}

}  // namespace

SegmentedLine LineSplitter::split(std::string_view line) const {
  SegmentedLine result;
  if (!always_split_ && add_whole({}, line, result)) return result;
  const std::string_view tag = language_tag(codec_, line);
  for (const Sentence& sentence : split_sentences(line.substr(tag.size()), language_.c_str())) {
    add_halving(tag, sentence.text, result);
  }
  return result;
}

bool LineSplitter::add_whole(std::string_view tag, std::string_view text,
                             SegmentedLine& line) const {
  if (is_blank(text)) return true;
  EncodedLine encoded = codec_.encode_with_tokens(
      Side::kSource, tag.empty() ? std::string(text) : std::string(tag) + ' ' + std::string(text));
  const std::size_t tokens = encoded.ids.size();
  if (std::ssize(encoded.ids) > token_limit_) {
    line.overlong_tokens = std::max(line.overlong_tokens, tokens);
    if (middle_break(trim(text)) > 0) return false;
    codec_.truncate_source(encoded.ids, token_limit_);
    encoded.tokens.resize(encoded.ids.size());
  }
  if (tokens > 0) line.segments.push_back({std::string(trim(text)), std::move(encoded)});
  return true;
}

void LineSplitter::add_halving(std::string_view tag, std::string_view text,
                               SegmentedLine& line) const {
  std::vector<std::string_view> pending = {trim(text)};
  while (!pending.empty()) {
    const std::string_view next = pending.back();
    pending.pop_back();
    if (add_whole(tag, next, line)) continue;
    const std::size_t cut = middle_break(next);
    pending.push_back(trim(next.substr(cut)));
    pending.push_back(trim(next.substr(0, cut)));
  }
}

}  // namespace onmt
