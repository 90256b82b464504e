// The transform `clean`, which drops the pairs that OpenNMT-py's does.
#include <fmt/core.h>
#include <unicode/uniset.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "text/transforms/transform.h"

namespace onmt {
namespace {

// OpenNMT-py has no such limit, and takes cubic time.
constexpr std::size_t kLongestRepeatedWords = 200;

icu::UnicodeSet characters_of(const Words& scripts, const char* option) {
  icu::UnicodeSet all;
  for (const std::string& script : scripts) {
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeSet one;
    one.applyPropertyAlias(icu::UnicodeString::fromUTF8(script), "", status);
    if (U_FAILURE(status) != 0) {
      throw UserError(fmt::format(
          "-{}: '{}' is not a script of Unicode, such as Latin, Han or Common", option, script));
    }
    all.addAll(one);
  }
  return all;
}

// Four times in a row, unless it is a digit.
bool repeats_a_character(std::u32string_view text) {
  int run = 0;
  for (std::size_t at = 0; at < text.size() && run < 4; ++at) {
    const bool is_digit = text[at] >= '0' && text[at] <= '9';
    run = at > 0 && text[at] == text[at - 1] && !is_digit ? run + 1 : 1;
  }
  return run == 4;
}

// Whether a stretch that starts or ends with a space comes three times in a row.
bool repeats_words(std::u32string_view text) {
  std::vector<std::size_t> spaces;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ' ') spaces.push_back(at);
  }
  const auto is_thrice = [&](std::size_t start, std::size_t period) {
    return start + 3 * period <= text.size() &&
           text.substr(start, 2 * period) == text.substr(start + period, 2 * period);
  };
  for (std::size_t first = 0; first < spaces.size(); ++first) {
    const std::size_t space = spaces[first];
    const std::size_t end = std::min(spaces.size(), first + 1 + kLongestRepeatedWords);
    for (std::size_t second = first + 1; second < end; ++second) {
      const std::size_t period = spaces[second] - space;
      if (is_thrice(space, period) ||
          (period <= space + 1 && is_thrice(space + 1 - period, period))) {
        return true;
      }
    }
  }
  return false;
}

class Clean final : public Transform {
 public:
  explicit Clean(const TransformSettings& settings)
      : settings_(settings), forbidden_(characters_of(settings.scripts_nok, "scripts_nok")) {
    if (!settings.langid.empty()) {
      throw UserError("-langid is not supported, since there is no language identifier; remove it");
    }
    if (!settings.scripts_ok.empty()) {
      forbidden_.addAll(characters_of(settings.scripts_ok, "scripts_ok").complement());
    }
    forbidden_.freeze();
  }

  Drop apply_to_pair(Sided<Tokens>& tokens, Random* /*random*/) const override {
    if (tokens.source.empty() || tokens.target.empty()) return Drop::kNone;  // the pipeline's case
    if (settings_.src_eq_tgt && tokens.source == tokens.target) return Drop::kCopy;
    const double ratio = static_cast<double>(tokens.source.size() + 1) /
                         static_cast<double>(tokens.target.size() + 1);
    if (ratio > settings_.src_tgt_ratio || ratio < 1 / settings_.src_tgt_ratio) {
      return Drop::kLengthRatio;
    }
    const Drop source = judge(tokens.source);
    return source != Drop::kNone ? source : judge(tokens.target);
  }

 private:
  Drop judge(const Tokens& tokens) const {
    const std::u32string text = to_characters(join(tokens, " "));
    const auto is_forbidden = [&](char32_t character) {
      return forbidden_.contains(static_cast<UChar32>(character)) != 0;
    };
    if (std::ranges::any_of(text, is_forbidden)) return Drop::kScript;
    const double mean = static_cast<double>(text.size()) / static_cast<double>(tokens.size());
    if (mean < settings_.avg_tok_min || mean > settings_.avg_tok_max) return Drop::kTokenLength;
    const bool repeats = (settings_.same_char && repeats_a_character(text)) ||
                         (settings_.same_word && repeats_words(text));
    return repeats ? Drop::kRepetition : Drop::kNone;
  }

  TransformSettings settings_;
  icu::UnicodeSet forbidden_;
};

}  // namespace

TransformPtr make_clean_transform(const TransformSettings& settings) {
  return std::make_shared<Clean>(settings);
}

}  // namespace onmt
