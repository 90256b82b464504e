// The transform `normalize`: the punctuation rules of Moses, as OpenNMT-py applies them.
#include <unicode/uchar.h>

#include <algorithm>
#include <span>

#include "onmt/text/utf8.h"
#include "text/transforms/transform.h"

namespace onmt {
namespace {

// Rules work on the whole line, one after another, so their order matters.
struct Rule {
  std::u32string_view from;
  std::u32string_view to;
};

// Replaces each match from left to right. `match` gets the rest of the line, and if a match starts
// there, appends its replacement to `out` and returns its length.
template <typename Match>
void rewrite(std::u32string& text, const Match& match) {
  std::u32string out;
  out.reserve(text.size());
  for (std::u32string_view rest = text; !rest.empty();) {
    const std::size_t length = match(rest, out);
    if (length == 0) out += rest[0];
    rest.remove_prefix(std::max<std::size_t>(length, 1));
  }
  text = std::move(out);
}

void apply_rules(std::u32string& text, std::initializer_list<Rule> rules) {
  for (const Rule& rule : rules) {
    if (text.find(rule.from) == std::u32string::npos) continue;
    rewrite(text, [&](std::u32string_view rest, std::u32string& out) {
      if (!rest.starts_with(rule.from)) return std::size_t{0};
      out += rule.to;
      return rule.from.size();
    });
  }
}

void squeeze_spaces(std::u32string& text) {
  const auto both_spaces = [](char32_t left, char32_t right) {
    return left == ' ' && right == ' ';
  };
  text.erase(std::unique(text.begin(), text.end(), both_spaces), text.end());
}

// Changes `middle` to `replacement` wherever it stands between two characters that pass the tests.
template <typename Before, typename After>
void replace_between(std::u32string& text, const Before& before, char32_t middle,
                     const After& after, std::u32string_view replacement) {
  if (text.find(middle) == std::u32string::npos) return;
  rewrite(text, [&](std::u32string_view rest, std::u32string& out) -> std::size_t {
    if (rest.size() < 3 || rest[1] != middle || !before(rest[0]) || !after(rest[2])) return 0;
    out.append(1, rest[0]).append(replacement) += rest[2];
    return 3;
  });
}

auto one_of(std::u32string_view characters) {
  return [characters](char32_t character) { return characters.find(character) != characters.npos; };
}

std::size_t end_of_spaces(std::u32string_view text, std::size_t start) {
  return std::find_if_not(text.begin() + start, text.end(), is_space) - text.begin();
}

void replace_wide_punctuation(std::u32string& text) {
  constexpr std::u32string_view kWide =
      U"，、”“∶：？《》）！（；」「０１２３４５６７８９～’━〈〉【】％";
  constexpr std::u32string_view kNarrow = U",,\"\"::?\"\")!(;\"\"0123456789~'-<>[]%";
  static_assert(kWide.size() == kNarrow.size());
  rewrite(text, [&](std::u32string_view rest, std::u32string& out) -> std::size_t {
    if (rest[0] == U'。' || rest[0] == U'．') {
      out += U". ";
      return end_of_spaces(rest, 1);
    }
    const std::size_t place = kWide.find(rest[0]);
    if (place != kWide.npos) out += kNarrow[place];
    return place == kWide.npos ? 0 : 1;
  });
  apply_rules(text, {{U"…", U"..."}});
}

void normalize_spaces(std::u32string& text) {
  apply_rules(text, {{U"\r", U""}, {U"(", U" ("}, {U")", U") "}});
  squeeze_spaces(text);
  replace_between(text, one_of(U")"), ' ', one_of(U".!:?;,"), U"");
  apply_rules(text, {{U"( ", U"("}, {U" )", U")"}});
  replace_between(text, is_decimal_digit, ' ', one_of(U"%"), U"");
  apply_rules(text, {{U" :", U":"}, {U" ;", U";"}});
}

void normalize_marks(std::u32string& text) {
  apply_rules(text, {{U"„", U"\""}, {U"“", U"\""}, {U"”", U"\""}, {U"–", U"-"}, {U"—", U" - "}});
  squeeze_spaces(text);
  apply_rules(
      text,
      {{U"´", U"'"}, {U"‘", U"'"}, {U"‚", U"'"}, {U"’", U"'"}, {U"''", U"\""}, {U"…", U"..."}});
  // Guillemets, and what follows, with the no-break spaces of French.
  apply_rules(text, {{U"\u00A0«\u00A0", U"\""},
                     {U"«\u00A0", U"\""},
                     {U"«", U"\""},
                     {U"\u00A0»\u00A0", U"\""},
                     {U"\u00A0»", U"\""},
                     {U"»", U"\""}});
  apply_rules(text, {{U"\u00A0%", U"%"},
                     {U"nº\u00A0", U"nº "},
                     {U"\u00A0:", U":"},
                     {U"\u00A0ºC", U" ºC"},
                     {U"\u00A0cm", U" cm"},
                     {U"\u00A0?", U"?"},
                     {U"\u00A0!", U"!"},
                     {U"\u00A0;", U";"},
                     {U",\u00A0", U", "}});
  squeeze_spaces(text);
}

void move_stops_inside_quotes(std::u32string& text) {
  rewrite(text, [](std::u32string_view rest, std::u32string& out) -> std::size_t {
    if (rest[0] != '"') return 0;
    const std::size_t end = std::min(rest.find_first_not_of(U",.", 1), rest.size());
    out.append(rest.substr(1, end - 1)) += '"';
    return end;
  });
}

// But not at the end of the line, nor before a tag.
void move_stops_outside_quotes(std::u32string& text) {
  apply_rules(text, {{U",\"", U"\","}});
  rewrite(text, [](std::u32string_view rest, std::u32string& out) -> std::size_t {
    const std::size_t stops = std::min(rest.find_first_not_of('.'), rest.size());
    if (stops == 0) return 0;
    std::size_t end = stops;
    if (stops < rest.size() && rest[stops] == '"') {
      end = end_of_spaces(rest, stops + 1);
      if (end < rest.size() && rest[end] != '<') ++end;
    }
    if (end <= stops + 1) {
      out += rest.substr(0, stops);
      return stops;
    }
    out.append(U"\"").append(rest.substr(0, stops)).append(rest.substr(stops + 1, end - stops - 1));
    return end;
  });
}

class Normalize final : public Transform {
 public:
  explicit Normalize(const CorpusTransforms& corpus)
      : settings_(corpus.settings), languages_(corpus.language) {}

  void apply(Side side, Tokens& tokens, Random* /*random*/) const override {
    const auto is_in = [&](const char* languages) {
      return is_listed(languages_[side], languages);
    };
    std::u32string text = to_characters(join(tokens, " "));
    if (settings_.pre_replace_unicode_punct) replace_wide_punctuation(text);
    normalize_spaces(text);
    if (settings_.penn) apply_rules(text, {{U"`", U"'"}, {U"''", U" \" "}});
    normalize_marks(text);
    if (settings_.norm_quote_commas && is_in("en")) move_stops_inside_quotes(text);
    if (settings_.norm_quote_commas && is_in("de es fr")) move_stops_outside_quotes(text);
    if (settings_.norm_numbers) {
      replace_between(text, is_decimal_digit, U'\u00A0', is_decimal_digit,
                      is_in("de es cz cs fr") ? U"," : U".");
    }
    std::string line;
    for (const char32_t character : text) {
      const bool is_control = (U_GET_GC_MASK(static_cast<UChar32>(character)) & U_GC_C_MASK) != 0;
      if (!is_control || !settings_.post_remove_control_chars) append_utf8(line, character);
    }
    tokens = split_on_spaces(trim(line));
  }

  bool joins_tokens() const override { return true; }

 private:
  TransformSettings settings_;
  Sided<std::string> languages_;
};

}  // namespace

TransformPtr make_normalize_transform(const CorpusTransforms& corpus) {
  return std::make_shared<Normalize>(corpus);
}

}  // namespace onmt
