// Tests the scanner of placeholders, addresses and numbers.
#include "onmt/documents/placeholders.h"

#include <gmock/gmock.h>

#include "onmt/base/error.h"

namespace onmt {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// The text with each placeholder in brackets, and a + after those that are sequential.
std::string bracketed(std::string_view text, const Protection& protection = Protection(true)) {
  std::string shown;
  const auto* start = text.begin();
  for (const Placeholder& found : protection.find(text)) {
    shown.append(start, found.text.begin()).append("⟦").append(found.text);
    shown.append(found.sequential ? "+⟧" : "⟧");
    start = found.text.end();
  }
  return shown.append(start, text.end());
}

TEST(Placeholders, AreFoundInEachSyntax) {
  for (const std::string expected : {
           "⟦%s+⟧ of ⟦%d+⟧, ⟦%-10s+⟧ ⟦%.2f+⟧⟦%%⟧ ⟦%*.*s+⟧ ⟦%llu+⟧ 0x⟦%08lx+⟧ ⟦%@+⟧ ⟦%'d+⟧",
           "⟦%1$s⟧ of ⟦%2$*3$d⟧, ⟦%(name)s⟧ ⟦%(n)05.1f⟧ ⟦%<PRIu64>+⟧ ⟦%<n>d⟧ ⟦%1⟧ ⟦%L2⟧ ⟦%PATH%⟧.",
           "⟦%d+⟧x⟦%d+⟧ file⟦%s+⟧ ⟦%ld+⟧⟦%%⟧ ⟦%H+⟧:⟦%M+⟧",
           "⟦{}+⟧ ⟦{:>4}+⟧ ⟦{0}⟧ ⟦{name}⟧'s ⟦{0:d MMM}⟧ ⟦{n, number}⟧ ⟦{ $user }⟧ ⟦{\\an8}⟧",
           "⟦{{name}}⟧ ⟦{{ a.b | c }}⟧ ⟦{{{raw}}}⟧ ⟦${name}⟧ ⟦%{n}⟧ ⟦#{n}⟧ ⟦{% if a %}⟧",
           "⟦$HOME⟧/bin ⟦$1⟧, ⟦$(CC)⟧ ⟦$NAME$⟧ ⟦$A⟧⟦$B⟧ ⟦$t(menu.open)⟧",
           "⟦%#@files@+⟧ ⟦%1$#@n@⟧ ⟦%count+⟧ ⟦%site_name+⟧ ⟦%url+⟧ ⟦%d+⟧ms",
           "⟦%s+⟧click here⟦%s+⟧",
           "⟦{n, plural, one {⟧⟦#⟧ file⟦} other {⟧⟦#⟧ files of ⟦{who}⟧⟦}}⟧ # left",
           "See ⟦https://example.org/a_(b)?c=1&d=2⟧, (⟦www.example.org/ü⟧). ⟦ftp://h/%s+⟧",
           "Write to <⟦first.last+x@mail.example.org⟧>. ⟦mailto:a@example.org⟧!",
           "请访问⟦https://example.org/a⟧了解。",
           "⟦<b>⟧a⟦</b>⟧ ⟦<a href=\"x>y\" id=3>⟧ ⟦<br/>⟧ ⟦<0>⟧ ⟦<!-- c -->⟧ ⟦&amp;⟧ ⟦&#160;⟧",
           "50% of 100%ig, 5 %-points, 20%. 5 < 6 > 3, a<b and c>d, R&D $10 or $1.50 @home {a b}"
           "",
       }) {
    std::string text = expected;
    for (const std::string_view mark : {"+⟧", "⟧", "⟦"}) {
      for (std::size_t at = text.find(mark); at != text.npos; at = text.find(mark)) {
        text.erase(at, mark.size());
      }
    }
    EXPECT_EQ(bracketed(text), expected);
  }
}

TEST(Placeholders, PatternsAddToThemAndOverlapsJoin) {
  const Protection protection(true, {"#URL\\d#", "Größe \\S+", "x*"});
  EXPECT_EQ(bracketed("ä #URL1# Größe %s. {a}", protection), "ä ⟦#URL1#⟧ ⟦Größe %s.+⟧ ⟦{a}⟧");
  EXPECT_EQ(bracketed("a b {c d}", Protection(false, {"a b", "b \\{"})), "⟦a b {⟧c d}");
  EXPECT_THROW(Protection(true, {"(a"}), UserError);
  EXPECT_THROW(Protection(true, {"(a+)+b"}).find(std::string(60, 'a')), UserError);
}

TEST(Placeholders, MissingOnesAreCounted) {
  EXPECT_THAT(missing_placeholders("%1$s of %2$d", "%2$d von %1$s"), IsEmpty());
  EXPECT_THAT(missing_placeholders("%s, %s and {a}", "%s und {b}"), ElementsAre("%s", "{a}"));
}

TEST(Placeholders, NumbersAreComparedByTheirDigits) {
  for (const char* same : {"1.000,5", "1 000,5", "1000.5", "1’000.5", "١٠٠٠٫٥"}) {
    EXPECT_THAT(missing_numbers("about 1,000.5 m", same), IsEmpty()) << same;
  }
  EXPECT_THAT(missing_numbers("on 3/4/2020", "am 04.03.2020"), IsEmpty());
  EXPECT_THAT(missing_numbers("rooms 100 200", "Räume 100, 200"), IsEmpty());
  EXPECT_THAT(missing_numbers("%1$s costs $5", "kostet 5 $"), IsEmpty());
  EXPECT_THAT(missing_numbers("1,000 or 7", "15 oder 1 oder 0 oder 7"), ElementsAre("1,000"));
  EXPECT_THAT(missing_numbers("1.5 kg in 2019", "15 kg in 2018"), ElementsAre("1.5", "2019"));
}

}  // namespace
}  // namespace onmt
