// Recognises tags, character references and printf's directives at the start of a text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onmt {

struct Tag {
  enum Kind { kStart, kEnd, kEmpty };

  std::size_t size = 0;  // 0 if there is no tag
  Kind kind = kStart;
  std::string_view name;
  std::vector<std::pair<std::string_view, std::string_view>> attributes;  // values are raw
  bool has_bare_attribute = false;  // one without a value, so that it may be prose: <file name>

  // Both are given in lower case, and may be in any case in the tag.
  bool has(std::string_view attribute, std::string_view value) const;
  // By translate="no" or the like.
  bool forbids_translation() const;
};

// By the rules that XML and HTML share. A name may also be a number, as in react-i18next's <0>.
Tag leading_tag(std::string_view text);

// Changes the start tag with which `raw` begins. It gains the attribute if it lacks it.
void set_attribute(std::string& raw, std::string_view name, std::string_view value);

// The size of "&name;", "&#160;" or "&#xA0;", or 0.
std::size_t leading_reference(std::string_view text);

struct Directive {
  std::size_t size = 0;  // 0 if there is none
  bool sequential = false;
};

// Outside a known format string, a space is no flag and "-" needs a width: "50 % of", "5 %-point".
Directive leading_directive(std::string_view text, bool in_format_string);

}  // namespace onmt
