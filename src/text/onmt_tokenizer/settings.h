// The pyonmttok arguments that onmt_tokenize honours.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onmt {

inline constexpr std::string_view kDefaultJoiner = "￭";

// The keyword arguments of pyonmttok.Tokenizer that onmt_tokenize honours, under their own names.
struct OnmtTokSettings {
  enum class Mode { kNone, kSpace, kConservative, kAggressive, kChar };

  Mode mode = Mode::kNone;
  std::string joiner{kDefaultJoiner};
  bool joiner_annotate = false;
  bool joiner_new = false;
  bool spacer_annotate = false;
  bool spacer_new = false;
  bool case_markup = false;
  bool soft_case_regions = false;
  bool no_substitution = false;
  bool preserve_placeholders = false;
  bool preserve_segmented_tokens = false;
  bool segment_case = false;
  bool segment_numbers = false;
  bool segment_alphabet_change = false;
  std::vector<int> segment_alphabet;  // ICU's script codes

  // From a Python dict literal or a YAML mapping. Throws UserError, naming `option`, for anything
  // malformed, unsupported or contradictory.
  static OnmtTokSettings parse(const std::string& text, const std::string& option);
};

}  // namespace onmt
