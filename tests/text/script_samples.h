// Random text in many writing systems, built from known graphemes.
#pragma once

#include <string>
#include <string_view>

#include "onmt/base/random.h"
#include "onmt/text/vocabulary.h"

namespace onmt::testing {

// Each is one grapheme, whatever stands beside it. None has a capital or is one.
inline constexpr std::string_view kCaselessGraphemes[] = {"京",
                                                          "𠮷",
                                                          "。",
                                                          "が",
                                                          "か\u3099",
                                                          "パ",
                                                          "한",
                                                          "\u1112\u1161\u11AB",  // East Asia
                                                          "น้ำ",
                                                          "ดื่",
                                                          "ก",
                                                          "ນ້ຳ",
                                                          "ញុំ",
                                                          "ကို",
                                                          "སློ",  // Southeast Asia, Tibet
                                                          "कि",
                                                          "च्छी",
                                                          "है",
                                                          "ज\u093C",
                                                          "।",
                                                          "কো",
                                                          "ক\u09C7\u09BE",
                                                          "தி",
                                                          "කි",  // South Asia
                                                          "بِ",
                                                          "شَ",
                                                          "أ",
                                                          "ا\u0654",
                                                          "؟",
                                                          "שָׁ",
                                                          "ሰ",
                                                          "ⴰ",  // West Asia, Africa
                                                          "👩\u200D👩\u200D👧",
                                                          "👍🏽",
                                                          "🇰🇪",
                                                          "❤\uFE0F",
                                                          "1\uFE0F\u20E3",
                                                          "▁",
                                                          "7",
                                                          "."};

inline constexpr std::string_view kCasedGraphemes[] = {
    "a", "Z", "é", "e\u0301", "e\u0323\u0302", "ệ", "ß", "İ", "й", "и\u0306", "ά", "ա", "Ꭰ"};

// One to 24 graphemes, with single spaces between some of them.
inline Tokens random_graphemes(Random& random, bool with_cased = true) {
  Tokens graphemes;
  for (std::uint64_t left = 1 + random.below(24); left > 0; --left) {
    graphemes.emplace_back(with_cased && random.below(4) == 0
                               ? kCasedGraphemes[random.below(std::size(kCasedGraphemes))]
                               : kCaselessGraphemes[random.below(std::size(kCaselessGraphemes))]);
    if (left > 1 && random.below(6) == 0) graphemes.emplace_back(" ");
  }
  return graphemes;
}

}  // namespace onmt::testing
