// Compares the numbers of two texts, whatever their digits and separators are.
#include <unicode/uchar.h>

#include <algorithm>
#include <set>

#include "onmt/documents/placeholders.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Digits in ASCII, without leading zeros.
using DigitGroups = std::vector<std::string>;

struct WrittenNumber {
  std::string_view text;
  DigitGroups groups;  // between the separators: 1, 0 and 5 for "1,000.5"
  DigitGroups joined;  // with thousands put together: 1000 and 5
};

// Removes the digits at the start of `text`, and returns them in ASCII.
std::string pop_digits(std::string_view& text) {
  std::string digits;
  for (std::string_view rest = text; !rest.empty(); text = rest) {
    const auto character = static_cast<UChar32>(pop_character(rest));
    if (character < 0x80 ? character < '0' || character > '9' : u_isdigit(character) == 0) break;
    digits += static_cast<char>('0' + u_charDigitValue(character));
  }
  return digits;
}

// Removes the number at the start of `text`; it has no groups if there is none.
WrittenNumber pop_number(std::string_view& text) {
  const char* start = text.data();
  WrittenNumber number;
  const std::string first = pop_digits(text);
  if (first.empty()) return number;
  number.groups = number.joined = {first};
  while (!text.empty()) {
    std::string_view rest = text;
    const char32_t separator = pop_character(rest);
    const std::string digits = pop_digits(rest);
    const auto is_one_of = [&](std::u32string_view set) { return set.find(separator) != set.npos; };
    const bool thousands = digits.size() == 3 && is_one_of(U".,'’ \u00A0\u202F\u2009\u066C");
    if (!thousands && (digits.empty() || !is_one_of(U".,\u066B"))) break;
    number.groups.push_back(digits);
    (thousands ? number.joined.back() : number.joined.emplace_back()) += digits;
    text = rest;
  }
  for (DigitGroups* groups : {&number.groups, &number.joined}) {
    for (std::string& digits : *groups) digits.erase(0, digits.find_first_not_of('0'));
  }
  number.text = {start, text.data()};
  return number;
}

std::vector<WrittenNumber> find_numbers(std::string_view text) {
  std::vector<WrittenNumber> numbers;
  // The digits of other scripts start at U+0660, whose first byte is 0xD9.
  const auto may_be_digit = [](char byte) {
    return (byte >= '0' && byte <= '9') || (byte & 0xFF) >= 0xD9;
  };
  if (std::ranges::none_of(text, may_be_digit)) return numbers;
  const auto scan = [&numbers](std::string_view rest) {
    while (!rest.empty()) {
      WrittenNumber number = pop_number(rest);
      if (number.groups.empty()) {
        pop_character(rest);
      } else {
        numbers.push_back(std::move(number));
      }
    }
  };
  const auto* start = text.begin();
  for (const Placeholder& placeholder : find_placeholders(text)) {
    // "$5" and "%5" may as well be a price and a percentage.
    if (placeholder.text.size() == 2) continue;
    scan({start, placeholder.text.begin()});
    start = placeholder.text.end();
  }
  scan({start, text.end()});
  return numbers;
}

}  // namespace

std::vector<std::string_view> missing_numbers(std::string_view text, std::string_view other) {
  const std::vector<WrittenNumber> wanted = find_numbers(text);
  if (wanted.empty()) return {};
  std::set<std::string> available;
  for (const WrittenNumber& number : find_numbers(other)) {
    available.insert(number.groups.begin(), number.groups.end());
    available.insert(number.joined.begin(), number.joined.end());
  }
  const auto has_all = [&](const DigitGroups& groups) {
    return std::ranges::all_of(groups,
                               [&](const auto& group) { return available.contains(group); });
  };
  std::vector<std::string_view> missing;
  for (const WrittenNumber& number : wanted) {
    const bool only_split = number.text.find(' ') != std::string_view::npos;
    if (!has_all(number.joined) && !(only_split && has_all(number.groups))) {
      missing.push_back(number.text);
    }
  }
  return missing;
}

}  // namespace onmt
