// The plural forms of a gettext catalogue.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

struct PluralForm {
  bool is_singular = false;  // of several forms, the one that a count of 1 takes
  bool has_one_count = false;
  int example = 0;  // a count that takes this form; above 1 if a plural has one
};

// From a header's "nplurals=2; plural=(n != 1);". Empty if that is malformed.
std::vector<PluralForm> plural_forms(std::string_view field);

// That field for a language such as "pt_BR"; empty if it is not known.
std::string usual_plural_forms(std::string_view locale);

}  // namespace onmt
