// The pyonmttok arguments that onmt_tokenize honours.
#include "text/onmt_tokenizer/settings.h"

#include <unicode/uchar.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/base/options.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxKwargsBytes = 4096;

void declare_kwargs(OptionTable& table, OnmtTokSettings& settings, Words& alphabets) {
  table.add_enum("mode", &settings.mode, {"none", "space", "conservative", "aggressive", "char"},
                 "");
  table.add("joiner", &settings.joiner, "");
  table.add("joiner_annotate", &settings.joiner_annotate, "");
  table.add("joiner_new", &settings.joiner_new, "");
  table.add("spacer_annotate", &settings.spacer_annotate, "");
  table.add("spacer_new", &settings.spacer_new, "");
  table.add("case_markup", &settings.case_markup, "");
  table.add("soft_case_regions", &settings.soft_case_regions, "");
  table.add("no_substitution", &settings.no_substitution, "");
  table.add("preserve_placeholders", &settings.preserve_placeholders, "");
  table.add("preserve_segmented_tokens", &settings.preserve_segmented_tokens, "");
  table.add("segment_case", &settings.segment_case, "");
  table.add("segment_numbers", &settings.segment_numbers, "");
  table.add("segment_alphabet_change", &settings.segment_alphabet_change, "");
  table.add("segment_alphabet", &alphabets, "");
}

// A Python dict of strings, numbers, booleans and lists is also a YAML mapping.
OptionValues read_mapping(const std::string& text) {
  const std::string expected = "expected a mapping such as {'mode': 'aggressive'}";
  if (text.size() > kMaxKwargsBytes) throw UserError("too long; " + expected);
  try {
    const YAML::Node mapping = YAML::Load(text);
    if (!mapping.IsMap()) throw UserError(expected);
    OptionValues values;
    for (const auto& entry : mapping) {
      const YAML::Node& value = entry.second;
      values[entry.first.as<std::string>()] =
          value.IsSequence() ? value.as<Words>() : Words{value.as<std::string>()};
    }
    return values;
  } catch (const YAML::Exception& error) {
    throw UserError(error.msg + "; " + expected);
  }
}

void set_kwarg(OptionTable& table, const std::string& name, const Words& words) {
  if (words == Words{"None"} && name != "mode") return;
  if (table.find(name) != nullptr) {
    table.set(name, words);
    return;
  }
  const Words off_by_default{"case_feature", "with_separators", "allow_isolated_marks",
                             "support_prior_joiners"};
  const bool off = words == Words{"False"} || words == Words{"false"};
  if (off && std::ranges::count(off_by_default, name) > 0) return;
  std::string known;
  for (const Option& option : table.options()) known += (known.empty() ? "" : ", ") + option.name();
  throw UserError("the setting '" + name + "' is not supported; the settings are " + known);
}

int script_code(const std::string& alphabet) {
  const int code = u_getPropertyValueEnum(UCHAR_SCRIPT, alphabet.c_str());
  if (code == UCHAR_INVALID_CODE) {
    throw UserError("segment_alphabet: '" + alphabet + "' is not the name of a Unicode script");
  }
  return code;
}

void check_combinations(const OnmtTokSettings& settings) {
  using Mode = OnmtTokSettings::Mode;
  if (settings.joiner_annotate && settings.spacer_annotate) {
    throw UserError("joiner_annotate and spacer_annotate exclude each other");
  }
  if (settings.joiner_new && !settings.joiner_annotate) {
    throw UserError("joiner_new needs joiner_annotate");
  }
  if (settings.spacer_new && !settings.spacer_annotate) {
    throw UserError("spacer_new needs spacer_annotate");
  }
  if (settings.case_markup && (settings.mode == Mode::kNone || settings.mode == Mode::kSpace)) {
    throw UserError("case_markup needs the mode conservative or aggressive");
  }
}

}  // namespace

OnmtTokSettings OnmtTokSettings::parse(const std::string& text, const std::string& option) {
  OnmtTokSettings settings;
  Words alphabets;
  OptionTable table;
  declare_kwargs(table, settings, alphabets);
  try {
    for (const auto& [name, words] : read_mapping(text)) set_kwarg(table, name, words);
    if (!table.given("mode")) throw UserError("'mode' is missing");
    for (const std::string& name : alphabets)
      settings.segment_alphabet.push_back(script_code(name));
    check_combinations(settings);
  } catch (const UserError& error) {
    const std::string_view message = error.what();
    throw UserError("-" + option + ": " + std::string(message.substr(message[0] == '-' ? 1 : 0)));
  }
  if (settings.joiner.empty()) settings.joiner = kDefaultJoiner;
  settings.segment_case |= settings.case_markup;
  return settings;
}

}  // namespace onmt
