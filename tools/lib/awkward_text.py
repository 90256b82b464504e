"""Lines that tokenisers tend to disagree on. The text is model-written."""

import random

LINES = [
    "",
    "   ",
    "  Two  spaces\tand a tab ",
    "Café naïve Ångström São Tomé İstanbul ıi STRAẞE straße ǅungla",
    "Cafe\u0301 nai\u0308ve A\u030angstro\u0308m \u0301alone a \u0301 b Vie\u0323\u0302t",
    "ΟΔΥΣΣΕΥΣ οδυσσευς Привет, МИР! ПриветWorld",
    "今天天气很好，我们去公园吧。東京タワーは333mです。한국어 문장입니다.",
    "ｆｕｌｌｗｉｄｔｈ１２３ ﾊﾝｶｸ ｶﾞ ﬁne ™ ½ x² ㍿ Ⅻ 𠮷野家",
    "مرحبا بالعالم ١٢٣، שָׁלוֹם עולם नमस्ते दुनिया สวัสดีครับ",
    "😀 👍🏽 👨\u200d👩\u200d👧 🇩🇪🇫🇷 ❤\ufe0f 1\ufe0f\u20e3 ok😀ok 🫠",
    "no\u00a0break thin\u2009space zero\u200bwidth soft\u00adhyphen ideo\u3000graphic",
    "line\u2028separator para\u2029graph next\u0085line form\x0cfeed lone\rreturn",
    "bell\x07 escape\x1b[0m delete\x7f mark\ufeffinside \ufffd \ue000 \u202eright",
    "It's 3.14, 1,000.50 or 10-20% of e-mail_addresses... (really?!) -5 a.b.c. U.S.",
    "WiFi iPhone NASA's McDonald A B C I AM 3 YEARS OLD, OK A1B2 x86_64 ABCdef",
    "„Gänse“ «guillemets» ‘single’ — dash – … ¿qué? §5 €10 $3 a/b a\\b",
    "https://example.org/a?b=c&d=e#f user@example.org <b>bold</b> &amp; &quot;",
    "a｟ph｠b ｟ph two：value｠ ｟A｠｟B｠ 1｟n｠2 (｟x｠) ｟open",
    "joiner￭ ￭joiner ￭ spacer▁ ▁spacer ▁ percent％0020 ＃ ： at@@ @@",
    "[CLS] [MASK] [mask] a[SEP]b <s> <unk> <mask> a<pad>b ##ing",
    "Donaudampfschifffahrtsgesellschaftskapitän" * 4,
    "A very long line goes on. " * 400,
]


def shuffled_lines(count: int, seed: int = 1) -> list[str]:
    """Short fragments of LINES joined at random, which puts every kind beside every other."""
    draw = random.Random(seed)
    sources = [line for line in LINES if 0 < len(line) < 100]

    def fragment() -> str:
        line = draw.choice(sources)
        start = draw.randrange(len(line))
        return line[start : start + draw.randint(1, 6)]

    return ["".join(fragment() for _ in range(draw.randint(1, 8))) for _ in range(count)]
