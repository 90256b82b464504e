// Terms with the translations that they must get.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/text/text_options.h"

namespace onmt {

struct Term {
  std::string source;
  std::vector<std::string> targets;  // any of them will do; the first is preferred
};

// Immutable once it is filled, and then thread-safe.
class Glossary {
 public:
  // By its extension, a .tbx or .csv file, or else lines of source TAB target. `languages` choose
  // among a termbase's languages or a header's columns, and may be empty. Throws UserError.
  static Glossary read(const std::string& path, const Sided<std::string>& languages);

  // Valid UTF-8. Throws UserError if either is blank or longer than kMaxTermBytes.
  void add(std::string_view source, std::string_view target);
  const std::vector<Term>& terms() const { return terms_; }

  struct Match {
    std::string_view text;  // a view into the text that was searched
    const Term* term;
  };
  // Whole words, from left to right, the longest first. Case matters only to a term that has
  // capitals inside a word, such as "IT", and between terms that differ in nothing else.
  std::vector<Match> find(std::string_view text) const;

  static constexpr std::size_t kMaxTermBytes = 512;

 private:
  // Among terms that differ only in case, the one for `text`; may be null.
  const Term* choose(const std::vector<std::size_t>& alike, std::string_view text) const;

  std::vector<Term> terms_;
  std::map<std::string, std::vector<std::size_t>, std::less<>> by_folded_source_;
};

// Where a translation has the term `target`: at the start of a word, in any case. A term of four
// letters or more may have an ending of one or two, which the views leave out.
std::vector<std::string_view> find_target_term(std::string_view translation,
                                               std::string_view target);

}  // namespace onmt
