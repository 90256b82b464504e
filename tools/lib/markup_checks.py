"""Measures of translated markup, placeholders and terms. They share no code with the product."""

import html
import re
from collections import Counter
from xml.etree import ElementTree

PLACEHOLDER = re.compile(
    r"%(?:\d+\$|\(\w+\))?[-+#0]*\d*(?:\.\d+)?(?:ll|l|z)?[sdiufx]|\{\{\w+\}\}|\$?\{\w+\}"
)
# The name of a pair of tags, and where its text starts and ends.
Span = tuple[str, int, int]


def structure(line: str) -> list[str]:
    """Each element's path from the top. Raises ParseError if the line is not well formed."""

    def paths(element: ElementTree.Element, above: str) -> list[str]:
        path = f"{above}/{element.tag}{sorted(element.attrib.items())}"
        return [path, *(below for child in element for below in paths(child, path))]

    return sorted(paths(ElementTree.fromstring(f"<line>{line}</line>"), ""))


def text_and_spans(line: str) -> tuple[str, list[Span]]:
    text, spans = "", []
    opened: list[tuple[str, int]] = []
    for part in re.split(r"(<[^>]*>)", line):
        if part.startswith("</"):
            spans.append((*opened.pop(), len(text)))
        elif not part.startswith("<"):
            text += html.unescape(part)
        elif not part.endswith("/>"):
            opened.append((part, len(text)))
    return text, spans


def at_relative_positions(source: str, translation: str) -> tuple[str, list[Span]]:
    """Each tag of `source` at the word boundary that is as far into `translation`."""
    text, spans = text_and_spans(source)
    words = [match.span() for match in re.finditer(r"\w+|\S", translation)] or [(0, 0)]

    def nearest(offset: int, edge: int) -> int:
        wanted = offset * len(translation) / len(text)
        return min((word[edge] for word in words), key=lambda at: abs(at - wanted))

    return translation, [(name, nearest(start, 0), nearest(end, 1)) for name, start, end in spans]


def tagged_words(text: str, spans: list[Span]) -> Counter[tuple[str, str]]:
    """A word counts once for each pair of tags around it."""
    return Counter(
        (name, word)
        for name, start, end in spans
        for word in re.findall(r"\w+", text[start:end].lower())
    )


def tag_f1(outputs: list[tuple[str, list[Span]]], references: list[str]) -> tuple[float, float]:
    """F1 of the words inside tags: the mean over lines, and over all words pooled."""
    counts = []
    for output, reference in zip(outputs, references, strict=True):
        found, wanted = tagged_words(*output), tagged_words(*text_and_spans(reference))
        counts.append((200 * (found & wanted).total(), max(1, found.total() + wanted.total())))
    mean = sum(shared / size for shared, size in counts) / len(counts)
    return mean, sum(shared for shared, _ in counts) / sum(size for _, size in counts)


def draw_glossary(sources: list[str], references: list[str], agreement: float) -> dict[str, str]:
    """Source words with the capitalised reference word that goes with them in most lines.

    In German those are nouns and names. A pair needs two lines and a Dice coefficient of 0.6,
    and the references must use it in the share `agreement` of the lines with the source word.
    """
    left = [set(re.findall(r"\b[^\W\d_]{4,}\b", line.lower())) for line in sources]
    right = [set(re.findall(r"(?<=\w )[A-ZÄÖÜ][^\W\d_]{3,}\b", line)) for line in references]
    left_count, right_count = (Counter(w for line in side for w in line) for side in (left, right))
    both = Counter((s, t) for ss, ts in zip(left, right, strict=True) for s in ss for t in ts)
    dice = {(s, t): 2 * n / (left_count[s] + right_count[t]) for (s, t), n in both.items() if n > 1}
    glossary: dict[str, str] = {}
    for (source, target), score in sorted(dice.items(), key=lambda item: (-item[1], item[0])):
        agrees = both[source, target] >= agreement * left_count[source]
        if score >= 0.6 and agrees and source not in glossary and target not in glossary.values():
            glossary[source] = target
    return glossary


def term_use(
    glossary: dict[str, str], sources: list[str], outputs: list[str]
) -> tuple[int, int, int]:
    """How many terms the lines have, how many start a word of the output, and how many are one."""
    terms = starts = whole = 0
    for source, output in zip(sources, outputs, strict=True):
        for word in set(re.findall(r"\w+", source.lower())) & glossary.keys():
            terms += 1
            pattern = rf"(?<![^\W_]){re.escape(glossary[word])}"
            starts += bool(re.search(pattern, output))
            whole += bool(re.search(pattern + r"(?![^\W_])", output))
    return terms, starts, whole
