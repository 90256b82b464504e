// Cuts input lines into stretches that the model can translate.
#include "infer/translator/segments.h"

#include <algorithm>

#include "onmt/text/scripts.h"
#include "onmt/text/sentences.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

struct LineSplitter {
  // Adds `text` as one segment, whose tokens are those of `spelled`, unless it needs halving.
  bool add_whole(std::string_view text, std::string_view spelled) {
    text = trim(text);
    if (text.empty()) return true;
    Segment segment{std::string(text), static_cast<std::size_t>(text.data() - line.data()),
                    codec.encode_with_tokens(Side::kSource, spelled),
                    options.copy_wordless && !has_letter_or_digit(text)};
    EncodedLine& encoded = segment.encoded;
    if (!segment.copied && std::ssize(encoded.ids) > token_limit) {
      result.overlong_tokens = std::max(result.overlong_tokens, encoded.ids.size());
      if (middle_break(text) > 0) return false;
      codec.truncate_source(encoded.ids, token_limit);
      encoded.tokens.resize(encoded.ids.size());
    }
    if (segment.copied || !encoded.ids.empty()) result.segments.push_back(std::move(segment));
    return true;
  }

  void add_halving(std::string_view sentence) {
    std::vector<std::string_view> pending = {trim(sentence)};
    while (!pending.empty()) {
      const std::string_view next = pending.back();
      pending.pop_back();
      if (add_whole(next, with_tag(tag, next))) continue;
      const std::size_t cut = middle_break(next);
      pending.push_back(trim(next.substr(cut)));
      pending.push_back(trim(next.substr(0, cut)));
    }
  }

  std::string_view line;
  std::string_view tag;
  const TextCodec& codec;
  const TranslateOptions& options;
  int token_limit;
  SegmentedLine result;
};

}  // namespace

std::string with_tag(std::string_view tag, std::string_view text) {
  return std::string(tag).append(tag.empty() ? "" : " ").append(text);
}

SegmentedLine split_line(std::string_view line, const TextCodec& codec,
                         const TranslateOptions& options, int token_limit) {
  LineSplitter splitter{line, codec.typed_prefix(line), codec, options, token_limit};
  const std::string_view text = line.substr(splitter.tag.size());
  if (options.split_sentences || !splitter.add_whole(text, line)) {
    for (const Sentence& sentence : split_sentences(text, options.split_language.c_str())) {
      splitter.add_halving(sentence.text);
    }
  }
  return std::move(splitter.result);
}

}  // namespace onmt
