// Finds what a translation must not change: placeholders, addresses and tags.
#include "onmt/documents/placeholders.h"

#include <fmt/core.h>
#include <unicode/regex.h>

#include <algorithm>
#include <map>
#include <optional>

#include "documents/markup/cursor.h"
#include "documents/markup/syntax.h"
#include "onmt/base/error.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Braces and comments that enclose more bytes than this are taken for prose.
constexpr std::size_t kLongestBraces = 200;

// The size of {name}, {{name}} or {% code %} at the start of `text`, or 0.
std::size_t leading_braces(std::string_view text) {
  text = text.substr(0, kLongestBraces);
  for (const auto& [start, end] : {std::pair<std::string_view, std::string_view>("{{{", "}}}"),
                                   {"{{", "}}"},
                                   {"{% ", "%}"},
                                   {"{%-", "%}"}}) {
    if (!text.starts_with(start)) continue;
    const std::size_t close = text.find(end, start.size());
    if (close < text.find('\n')) return close + end.size();
  }
  const std::size_t close = text.find_first_of("{}\n", 1);
  if (!text.starts_with('{') || close == std::string_view::npos || text[close] != '}') return 0;
  const std::string_view inside = trim(text.substr(1, close - 1));
  // A space belongs to a format ({0:d MMM}, {n, number}) or a formula ({!IF(a, b)}).
  const std::size_t space = inside.find(' ');
  return space <= inside.find_first_of(",:!") && space != std::string_view::npos ? 0 : close + 1;
}

// The size of the rest of a URL, which follows its scheme.
std::size_t url_path_size(std::string_view text) {
  std::size_t size = 0;
  int depth = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const char32_t character = pop_character(rest);
    const auto is_one_of = [&](std::u32string_view set) { return set.find(character) != set.npos; };
    if (character <= ' ' || is_one_of(U"<>\"`")) break;
    if (character >= 0x80 && (!is_letter(character) || is_unspaced_script(character))) break;
    if (is_one_of(U"([{")) ++depth;
    if (is_one_of(U")]}") && --depth < 0) break;
    if (!is_one_of(U".,;:!?'*([{")) size = text.size() - rest.size();
  }
  return size;
}

bool is_mailbox_byte(char byte) {
  return is_word_byte(byte) || byte == '.' || byte == '+' || byte == '-';
}

// The size of a URL or an e-mail address at the start of `text`, or 0.
std::size_t leading_address(std::string_view text) {
  TextCursor cursor{text};
  const std::string_view first = cursor.take_while(is_mailbox_byte);
  if (cursor.take("@")) {
    std::string_view host = cursor.take_while(is_mailbox_byte);
    while (!host.empty() && !is_ascii_letter(host.back())) host.remove_suffix(1);
    const std::size_t dot = host.rfind('.');
    const bool has_domain = dot != std::string_view::npos && dot > 0 && dot + 2 < host.size();
    return has_domain ? first.size() + 1 + host.size() : 0;
  }
  if (first.starts_with("www.")) {
    cursor.at = 4;
  } else if (!cursor.take(first == "mailto" ? ":" : "://")) {
    return 0;
  }
  const std::size_t path = url_path_size(text.substr(cursor.at));
  return path == 0 ? 0 : cursor.at + path;
}

bool is_lower_case_name_byte(char byte) {
  return (byte >= 'a' && byte <= 'z') || byte == '_';
}

// Whether `text` has a "%s" or "%d" that does not start a word.
bool has_plain_directive(std::string_view text) {
  for (std::size_t at = text.find('%'); at != text.npos; at = text.find('%', at + 1)) {
    TextCursor cursor{text, at + 1};
    if (cursor.take_one_of("sd") && !is_lower_case_name_byte(cursor.peek())) return true;
  }
  return false;
}

class PlaceholderScanner {
 public:
  explicit PlaceholderScanner(std::string_view text)
      : text_(text), has_plain_directive_(has_plain_directive(text)) {}

  std::vector<Placeholder> scan(bool with_addresses) {
    std::vector<Placeholder> found;
    while (at_ < text_.size()) {
      std::optional<Placeholder> next = at_sign();
      if (!next && with_addresses) next = at_address();
      if (next) found.push_back(*next);
      at_ += next ? next->text.size() : 1;
    }
    return found;
  }

 private:
  std::string_view rest() const { return text_.substr(at_); }
  char before() const { return at_ > 0 ? text_[at_ - 1] : ' '; }

  std::optional<Placeholder> of_size(Placeholder::Kind kind, std::size_t size,
                                     bool sequential = false) const {
    if (size == 0) return std::nullopt;
    return Placeholder{kind, text_.substr(at_, size), sequential};
  }

  std::optional<Placeholder> at_sign() {
    switch (text_[at_]) {
      case '%':
        return rest().starts_with("%{") ? at_prefixed_braces() : at_percent();
      case '$':
        return rest().starts_with("${") ? at_prefixed_braces() : at_dollar();
      case '#':
        if (rest().starts_with("#{")) return at_prefixed_braces();
        return of_size(Placeholder::kBraces, open_choices_ > 0 ? 1 : 0);
      case '{':
        return at_brace();
      case '}':
        return at_end_of_branch();
      case '&':
        return of_size(Placeholder::kEntity, leading_reference(rest()));
      case '<': {
        const std::size_t end = rest().starts_with("<!--")
                                    ? rest().substr(0, kLongestBraces).find("-->", 4)
                                    : std::string_view::npos;
        if (end != std::string_view::npos) return of_size(Placeholder::kTag, end + 3);
        const Tag tag = leading_tag(rest());
        return of_size(Placeholder::kTag, tag.has_bare_attribute ? 0 : tag.size);
      }
      default:
        return std::nullopt;
    }
  }

  std::optional<Placeholder> at_prefixed_braces() const {
    const std::size_t size = leading_braces(rest().substr(1));
    return of_size(Placeholder::kBraces, size == 0 ? 0 : size + 1);
  }

  std::optional<Placeholder> at_percent() const {
    TextCursor cursor{rest(), 1};
    const std::string_view word = cursor.take_while(is_word_byte);
    // %NAME%, unless the second sign starts a directive, as in %dx%d
    if (word.size() > 1 && !is_ascii_digit(word[0]) && cursor.take("%") && cursor.peek() != '%' &&
        leading_directive(rest().substr(cursor.at - 1), false).size == 0) {
      return of_size(Placeholder::kPrintf, cursor.at);
    }
    // Qt's %L1 is its first argument, in the format of the locale.
    if (word.size() == 2 && word[0] == 'L' && is_ascii_digit(word[1])) {
      return of_size(Placeholder::kPrintf, 1 + word.size());
    }
    const Directive directive = leading_directive(rest(), false);
    if (directive.size == 0) {
      const bool numbered = word.size() == 1 && word[0] > '0' && word[0] <= '9';
      return of_size(Placeholder::kPrintf, numbered ? 2 : 0);
    }
    const bool is_percentage = directive.sequential && is_ascii_digit(before()) &&
                               is_ascii_letter(TextCursor{rest(), directive.size}.peek());
    if (is_percentage) return std::nullopt;
    return of_size(Placeholder::kPrintf, directive.size + name_after(directive),
                   directive.sequential);
  }

  // The size of the rest of Apple's %#@files@ or Drupal's %count, which only start like directives.
  // In "%sclick here%s" and "%dms" the letters are text.
  std::size_t name_after(const Directive& directive) const {
    const std::string_view start = rest().substr(0, directive.size);
    TextCursor cursor{rest().substr(directive.size)};
    if (start.ends_with("#@")) {
      return !cursor.take_while(is_word_byte).empty() && cursor.take("@") ? cursor.at : 0;
    }
    if (has_plain_directive_ || !std::ranges::all_of(start.substr(1), is_lower_case_name_byte))
      return 0;
    const std::size_t size = cursor.take_while(is_lower_case_name_byte).size();
    return size >= (start == "%s" || start.ends_with('d') ? 3 : 2) ? size : 0;
  }

  std::optional<Placeholder> at_dollar() const {
    TextCursor cursor{rest(), 1};
    const bool enclosed = cursor.take("(");
    const std::string_view word = cursor.take_while(is_word_byte);
    if (word.empty() || (enclosed && !cursor.take(")"))) return std::nullopt;
    // Chrome's $NAME$, and i18next's $t(key)
    const bool is_capitals = !is_ascii_digit(word[0]) && to_upper(word) == word;
    if (TextCursor ahead = cursor; is_capitals && ahead.take("$") && !is_word_byte(ahead.peek()) &&
                                   ahead.peek() != '{' && ahead.peek() != '(') {
      cursor = ahead;
    } else if (word == "t" && cursor.peek() == '(') {
      cursor.at = std::max(cursor.at, rest().substr(0, kLongestBraces).find(')') + 1);
    }
    const std::size_t size = cursor.at;
    const bool is_price =
        is_ascii_digit(word[0]) &&
        (word.size() > 1 || (cursor.take_one_of(".,") && is_ascii_digit(cursor.peek())));
    return of_size(Placeholder::kVariable, is_price ? 0 : size);
  }

  // "one {" or "=0 {" in ICU's MessageFormat.
  static bool take_selector(TextCursor& cursor) {
    cursor.skip_spaces();
    if (cursor.take("offset:")) {
      cursor.take_while(is_ascii_digit);
      cursor.skip_spaces();
    }
    cursor.take("=");
    const bool named = !cursor.take_while(is_word_byte).empty();
    cursor.skip_spaces();
    return named && cursor.take("{");
  }

  std::optional<Placeholder> at_brace() {
    TextCursor cursor{rest(), 1};
    const auto take_field = [&cursor] {
      cursor.skip_spaces();
      const std::string_view field = cursor.take_while(is_word_byte);
      cursor.skip_spaces();
      return cursor.take(",") ? field : "";
    };
    const std::string_view type = take_field().empty() ? "" : take_field();
    if ((type == "plural" || type == "select" || type == "selectordinal") &&
        take_selector(cursor)) {
      ++open_choices_;
      return of_size(Placeholder::kBranch, cursor.at);
    }
    const bool unnamed = rest().starts_with("{}") || rest().starts_with("{:");
    return of_size(Placeholder::kBraces, leading_braces(rest()), unnamed);
  }

  std::optional<Placeholder> at_end_of_branch() {
    if (open_choices_ == 0) return std::nullopt;
    TextCursor cursor{rest(), 1};
    cursor.skip_spaces();
    if (cursor.take("}")) {
      --open_choices_;
    } else if (!take_selector(cursor)) {
      return std::nullopt;
    }
    return of_size(Placeholder::kBranch, cursor.at);
  }

  std::optional<Placeholder> at_address() {
    if (!is_word_byte(text_[at_]) || at_ < no_address_before_) return std::nullopt;
    const std::size_t size = leading_address(rest());
    if (size == 0) {
      no_address_before_ = at_ + TextCursor{rest()}.take_while(is_mailbox_byte).size();
      return std::nullopt;
    }
    const std::vector<Placeholder> inside = PlaceholderScanner(rest().substr(0, size)).scan(false);
    return of_size(Placeholder::kAddress, size,
                   std::ranges::any_of(inside, &Placeholder::sequential));
  }

  std::string_view text_;
  bool has_plain_directive_;
  std::size_t at_ = 0;
  std::size_t no_address_before_ = 0;
  int open_choices_ = 0;
};

}  // namespace

std::vector<Placeholder> find_placeholders(std::string_view text) {
  const bool may_have_address = text.find('@') != std::string_view::npos ||
                                text.find("://") != std::string_view::npos ||
                                text.find("www.") != std::string_view::npos;
  return PlaceholderScanner(text).scan(may_have_address);
}

std::vector<std::string_view> missing_placeholders(std::string_view text, std::string_view other) {
  const std::vector<Placeholder> wanted = find_placeholders(text);
  if (wanted.empty()) return {};
  std::map<std::string_view, int> available;
  for (const Placeholder& placeholder : find_placeholders(other)) ++available[placeholder.text];
  std::vector<std::string_view> missing;
  for (const Placeholder& placeholder : wanted) {
    if (--available[placeholder.text] < 0) missing.push_back(placeholder.text);
  }
  return missing;
}

struct Protection::Patterns {
  std::vector<std::pair<std::string, std::unique_ptr<icu::RegexPattern>>> compiled;
};

Protection::Protection(bool placeholders, const std::vector<std::string>& patterns)
    : placeholders_(placeholders) {
  if (patterns.empty()) return;
  auto made = std::make_shared<Patterns>();
  for (const std::string& pattern : patterns) {
    UErrorCode status = U_ZERO_ERROR;
    UParseError where{};
    made->compiled.emplace_back(
        pattern, icu::RegexPattern::compile(icu::UnicodeString::fromUTF8(pattern), where, status));
    if (U_FAILURE(status) != 0) {
      throw UserError(fmt::format(
          "-protect_pattern '{}' is not a regular expression: {} at character {}; a backslash "
          "makes a special character literal",
          pattern, u_errorName(status), where.offset));
    }
  }
  patterns_ = std::move(made);
}

std::vector<Placeholder> Protection::find(std::string_view text) const {
  std::vector<Placeholder> found;
  if (placeholders_) found = find_placeholders(text);
  if (!patterns_) return found;
  for (const auto& [pattern, compiled] : patterns_->compiled) {
    // ICU counts steps of its matcher in ten thousands, so the limit does not depend on the clock.
    constexpr std::int32_t kStepLimit = 500;
    UErrorCode status = U_ZERO_ERROR;
    const icu::LocalUTextPointer view(
        utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
    const std::unique_ptr<icu::RegexMatcher> matcher(compiled->matcher(status));
    require(U_SUCCESS(status) != 0, "ICU cannot make a matcher");
    matcher->reset(view.getAlias()).setTimeLimit(kStepLimit, status);
    while (matcher->find(status) != 0) {
      const std::int32_t start = matcher->start(status);
      const std::string_view match = trim(text.substr(start, matcher->end(status) - start));
      if (match.empty()) continue;
      found.push_back({Placeholder::kPattern, match,
                       std::ranges::any_of(find_placeholders(match), &Placeholder::sequential)});
    }
    if (U_FAILURE(status) != 0) {
      throw UserError(fmt::format(
          "-protect_pattern '{}' takes too long on it; avoid a repetition inside a repetition",
          pattern));
    }
  }
  std::ranges::stable_sort(found, {}, [](const Placeholder& placeholder) {
    return std::pair(placeholder.text.data(), -std::ssize(placeholder.text));
  });
  std::vector<Placeholder> kept;
  for (const Placeholder& next : found) {
    if (kept.empty() || next.text.begin() >= kept.back().text.end()) {
      kept.push_back(next);
    } else if (next.text.end() > kept.back().text.end()) {
      kept.back() = {Placeholder::kPattern,
                     {kept.back().text.begin(), next.text.end()},
                     kept.back().sequential || next.sequential};
    }
  }
  return kept;
}

}  // namespace onmt
