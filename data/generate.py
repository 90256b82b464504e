#!/usr/bin/env python3
"""Writes the sample corpus beside this script, from a small model-written grammar.

No sentence occurs twice, so validation and test sentences are held out. The German has gender,
case and number agreement, and moves its verbs, so that a model must do more than look words up.
"""

import random
from pathlib import Path

Pair = tuple[str, str]  # English, German

SIZES = {"test": 100, "valid": 100, "train": 4000}

# English singular and plural, German singular and plural, gender.
AGENTS = [
    ("man", "men", "Mann", "Männer", "m"),
    ("woman", "women", "Frau", "Frauen", "f"),
    ("child", "children", "Kind", "Kinder", "n"),
    ("doctor", "doctors", "Arzt", "Ärzte", "m"),
    ("queen", "queens", "Königin", "Königinnen", "f"),
    ("dog", "dogs", "Hund", "Hunde", "m"),
    ("cat", "cats", "Katze", "Katzen", "f"),
    ("horse", "horses", "Pferd", "Pferde", "n"),
]
THINGS = [
    ("ball", "balls", "Ball", "Bälle", "m"),
    ("hat", "hats", "Hut", "Hüte", "m"),
    ("chair", "chairs", "Stuhl", "Stühle", "m"),
    ("flower", "flowers", "Blume", "Blumen", "f"),
    ("bag", "bags", "Tasche", "Taschen", "f"),
    ("lamp", "lamps", "Lampe", "Lampen", "f"),
    ("book", "books", "Buch", "Bücher", "n"),
    ("picture", "pictures", "Bild", "Bilder", "n"),
]
AGENT_ADJECTIVES = [("young", "jung"), ("tired", "müd"), ("happy", "glücklich"), ("big", "groß")]
THING_ADJECTIVES = [("red", "rot"), ("green", "grün"), ("new", "neu"), ("small", "klein")]
# English plain and third person forms, German infinitive (also the plural) and third person.
VERBS = [
    ("see", "sees", "sehen", "sieht"),
    ("find", "finds", "finden", "findet"),
    ("carry", "carries", "tragen", "trägt"),
    ("need", "needs", "brauchen", "braucht"),
    ("hide", "hides", "verstecken", "versteckt"),
    ("bring", "brings", "bringen", "bringt"),
]
TIMES = [("today", "heute"), ("now", "jetzt"), ("sometimes", "manchmal")]

# Article and adjective ending in the nominative, by English article and gender ("p" is plural).
NOMINATIVE = {
    "the": {"m": ("der", "e"), "f": ("die", "e"), "n": ("das", "e"), "p": ("die", "en")},
    "a": {"m": ("ein", "er"), "f": ("eine", "e"), "n": ("ein", "es"), "p": ("zwei", "e")},
}
# Only the masculine singular differs in the accusative.
MASCULINE_ACCUSATIVE = {"the": ("den", "en"), "a": ("einen", "en")}


def noun_phrase(chance: random.Random, *, subject: bool, plural: bool) -> Pair:
    one, many, german_one, german_many, gender = chance.choice(AGENTS if subject else THINGS)
    article = chance.choice(["the", "a"])
    german_article, ending = NOMINATIVE[article]["p" if plural else gender]
    if gender == "m" and not subject and not plural:
        german_article, ending = MASCULINE_ACCUSATIVE[article]
    english = ["two" if plural and article == "a" else article, many if plural else one]
    german = [german_article, german_many if plural else german_one]
    if chance.random() < 0.5:
        adjective, stem = chance.choice(AGENT_ADJECTIVES if subject else THING_ADJECTIVES)
        english.insert(1, adjective)
        german.insert(1, stem + ending)
    return " ".join(english), " ".join(german)


def sentence(chance: random.Random) -> Pair:
    plural = chance.random() < 0.3
    who, wer = noun_phrase(chance, subject=True, plural=plural)
    what, was = noun_phrase(chance, subject=False, plural=chance.random() < 0.3)
    plain, third, infinitive, german_third = chance.choice(VERBS)
    verb, german_verb = (plain, infinitive) if plural else (third, german_third)
    can, kann, does = ("can", "können", "do") if plural else ("can", "kann", "does")
    when, wann = chance.choice(TIMES)
    english, german = chance.choice(
        [
            (f"{who} {verb} {what}.", f"{wer} {german_verb} {was}."),
            (f"{when} {who} {verb} {what}.", f"{wann} {german_verb} {wer} {was}."),
            (f"{who} {can} {plain} {what}.", f"{wer} {kann} {was} {infinitive}."),
            (f"{does} {who} {plain} {what}?", f"{german_verb} {wer} {was}?"),
        ]
    )
    return english[0].upper() + english[1:], german[0].upper() + german[1:]


def main() -> None:
    chance = random.Random(1)
    seen: set[str] = set()
    for name, size in SIZES.items():
        pairs: list[Pair] = []
        while len(pairs) < size:
            pair = sentence(chance)
            if pair[0] not in seen:
                seen.add(pair[0])
                pairs.append(pair)
        for side, language in enumerate(["en", "de"]):
            text = "".join(pair[side] + "\n" for pair in pairs)
            (Path(__file__).parent / f"{name}.{language}").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
