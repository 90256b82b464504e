// Finds what a translation must not change: placeholders, addresses, tags and numbers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// All text is valid UTF-8, and all functions are thread-safe.
namespace onmt {

struct Placeholder {
  enum Kind : std::uint8_t {
    kPrintf,    // %s  %1$d  %.2f  %(name)s  %@  %%  %1  %NAME%
    kBraces,    // {}  {0}  {name}  {0:.2f}  {{name}}  ${name}  %{name}  #{name}
    kVariable,  // $NAME  $1  $(NAME)
    kBranch,    // the syntax around a message's variants: "{n, plural, one {", "} other {", "}}"
    kAddress,   // a URL or an e-mail address
    kTag,       // <b>  </b>  <a href="x">  <br/>
    kEntity,    // &amp;  &#160;
    kPattern,   // a match of the user's pattern
  };

  Kind kind;
  std::string_view text;    // a view into the text that was searched
  bool sequential = false;  // it takes the next argument, as "%s" and "{}" do
};

// From left to right, without overlaps. "50% of" and "5 < 6" have none. It takes linear time.
std::vector<Placeholder> find_placeholders(std::string_view text);

// Those of `text` that `other` lacks or has fewer of, in the order of `text`.
std::vector<std::string_view> missing_placeholders(std::string_view text, std::string_view other);

// The numbers of `text` that `other` lacks, outside placeholders. Digits of any script and any
// separators will do, so 1,000.5 equals 1.000,5 and 1 000,5, and 3/4/2020 equals 04.03.2020.
std::vector<std::string_view> missing_numbers(std::string_view text, std::string_view other);

// What -protect and -protect_pattern ask for. Copies share their patterns.
class Protection {
 public:
  // Protects nothing.
  Protection() = default;
  // With `placeholders`, all that find_placeholders finds. Patterns are ICU's regular expressions.
  // Throws UserError for a malformed one.
  explicit Protection(bool placeholders, const std::vector<std::string>& patterns = {});

  bool empty() const { return !placeholders_ && !patterns_; }
  bool has_placeholders() const { return placeholders_; }
  // As find_placeholders. Those that overlap become one.
  // Throws UserError if a pattern takes too long on this text.
  std::vector<Placeholder> find(std::string_view text) const;

 private:
  struct Patterns;

  bool placeholders_ = false;
  std::shared_ptr<const Patterns> patterns_;
};

}  // namespace onmt
