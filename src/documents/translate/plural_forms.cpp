// The plural forms of a gettext catalogue.
#include "documents/translate/plural_forms.h"

#include <algorithm>
#include <charconv>

#include "documents/markup/cursor.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// Computes the C expression of a header for one count.
class PluralExpression {
 public:
  PluralExpression(std::string_view text, unsigned long count) : cursor_{text}, count_(count) {}

  std::optional<unsigned long> value() {
    const unsigned long result = choice();
    return sound_ && (cursor_.peek() == ';' || cursor_.peek() == '\0') ? std::optional(result)
                                                                       : std::nullopt;
  }

 private:
  unsigned long choice() {
    const unsigned long condition = binary(0);
    if (!cursor_.take("?")) return condition;
    const unsigned long when_true = choice();
    sound_ &= cursor_.take(":");
    const unsigned long when_false = choice();
    return condition != 0 ? when_true : when_false;
  }

  unsigned long binary(int lowest_level) {
    using N = unsigned long;
    struct Operator {
      std::string_view sign;
      int level;
      N (*apply)(N, N);
    };
    static constexpr Operator kOperators[] = {
        {"||", 0, [](N a, N b) { return N(a != 0 || b != 0); }},
        {"&&", 1, [](N a, N b) { return N(a != 0 && b != 0); }},
        {"==", 2, [](N a, N b) { return N(a == b); }},
        {"!=", 2, [](N a, N b) { return N(a != b); }},
        {"<=", 3, [](N a, N b) { return N(a <= b); }},
        {">=", 3, [](N a, N b) { return N(a >= b); }},
        {"<", 3, [](N a, N b) { return N(a < b); }},
        {">", 3, [](N a, N b) { return N(a > b); }},
        {"+", 4, [](N a, N b) { return a + b; }},
        {"-", 4, [](N a, N b) { return a - b; }},
        {"*", 5, [](N a, N b) { return a * b; }},
        {"/", 5, [](N a, N b) { return b == 0 ? 0 : a / b; }},
        {"%", 5, [](N a, N b) { return b == 0 ? 0 : a % b; }}};
    for (N left = operand();;) {
      const auto* found = std::ranges::find_if(kOperators, [&](const Operator& it) {
        return it.level >= lowest_level && cursor_.take(it.sign);
      });
      if (found == std::end(kOperators)) return left;
      left = found->apply(left, binary(found->level + 1));
    }
  }

  unsigned long operand() {
    if (cursor_.take("n")) return count_;
    if (cursor_.take("!")) return operand() == 0 ? 1 : 0;
    unsigned long number = 0;
    if (cursor_.take("(")) {
      number = choice();
      sound_ &= cursor_.take(")");
      return number;
    }
    const std::string_view digits = cursor_.take_while(is_ascii_digit);
    sound_ &= std::from_chars(digits.begin(), digits.end(), number).ec == std::errc();
    return number;
  }

  TextCursor cursor_;
  unsigned long count_;
  bool sound_ = true;
};

}  // namespace

std::vector<PluralForm> plural_forms(std::string_view field) {
  constexpr std::size_t kLongestField = 1000;  // which bounds the depth of the recursion
  constexpr std::size_t kMostForms = 10;
  constexpr int kHighestCount = 200;
  std::string text(field.substr(0, kLongestField));
  std::erase_if(text, is_ascii_space);
  const auto after = [&](std::string_view key) {
    const std::size_t at = text.find(key);
    return at == std::string::npos ? "" : std::string_view(text).substr(at + key.size());
  };
  std::size_t count = 0;
  std::from_chars(after("nplurals=").begin(), after("nplurals=").end(), count);
  if (count > kMostForms) return {};
  std::vector<PluralForm> forms(count);
  std::vector<int> uses(count);
  // Zero comes last, since it makes the worst example.
  for (int step = 1; step <= kHighestCount + 1; ++step) {
    const int number = step % (kHighestCount + 1);
    const std::optional<unsigned long> index = PluralExpression(after("plural="), number).value();
    if (!index || *index >= count) return {};
    PluralForm& form = forms[*index];
    form.is_singular |= number == 1 && count > 1;
    if (form.example == 0 || (form.example == 1 && !form.is_singular)) form.example = number;
    if (number > 0 || uses[*index] == 0) form.has_one_count = ++uses[*index] == 1;
  }
  return forms;
}

std::string usual_plural_forms(std::string_view locale) {
  constexpr std::pair<std::string_view, std::string_view> kRules[] = {
      {"bo dz id ig ja jv km ko lo ms my su th vi wo yo yue zh", "1; plural=0"},
      {"af az bg bn ca da de el en eo es et eu fi fo fy gl gu ha he hi hu it ka kk kn ku ky lb ml "
       "mn mr nb ne nl nn no or pa ps pt so sq sv sw ta te tk tr ur uz xh zu",
       "2; plural=(n != 1)"},
      {"ak am fa fil fr hy ln mg oc pt_BR ti tl wa", "2; plural=(n > 1)"},
      {"is mk", "2; plural=(n%10!=1 || n%100==11)"},
      {"be bs hr ru sr uk",
       "3; plural=(n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : "
       "2)"},
      {"cs sk", "3; plural=(n==1 ? 0 : n>=2 && n<=4 ? 1 : 2)"},
      {"pl", "3; plural=(n==1 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2)"},
      {"lt", "3; plural=(n%10==1 && n%100!=11 ? 0 : n%10>=2 && (n%100<10 || n%100>=20) ? 1 : 2)"},
      {"lv", "3; plural=(n%10==1 && n%100!=11 ? 0 : n != 0 ? 1 : 2)"},
      {"ro", "3; plural=(n==1 ? 0 : n==0 || (n%100>0 && n%100<20) ? 1 : 2)"},
      {"ga", "3; plural=(n==1 ? 0 : n==2 ? 1 : 2)"},
      {"sl", "4; plural=(n%100==1 ? 0 : n%100==2 ? 1 : n%100==3 || n%100==4 ? 2 : 3)"},
      {"ar",
       "6; plural=(n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : "
       "5)"}};
  for (const std::string_view code : {locale, locale.substr(0, locale.find_first_of("_-@."))}) {
    for (const auto& [languages, rule] : kRules) {
      if (is_listed(code, languages)) return std::string("nplurals=").append(rule).append(";");
    }
  }
  return "";
}

}  // namespace onmt
