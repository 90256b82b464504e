"""Damages a share of a sound corpus in the ways that `onmt clean` should notice."""

import random

Pair = tuple[str, str]
KINDS = ("duplicates", "copies", "length", "script", "numbers", "placeholders", "overlap")
PLACEHOLDERS = ("%s", "%d", "%1$s", "{name}", "{{count}}", "${user}", "%(file)s")
LATIN = "abcdefghijklmnopqrstuvwxyzäöüß"
OTHER_SCRIPTS = ("абцдефгхийклмнопярстувшхызэёюж", "αβψδεφγηιξκλμνοπϊρστθωςχυζάόύϋ")


def with_word(text: str, word: str, chance: random.Random) -> str:
    words = text.split()
    words.insert(chance.randrange(len(words) + 1), word)
    return " ".join(words)


def damaged(kind: str, pair: Pair, others: list[Pair], chance: random.Random) -> Pair:
    """`others` are earlier pairs for a duplicate, and else those of the validation set."""
    if kind in ("duplicates", "overlap"):
        return chance.choice(others)
    sides, side = list(pair), chance.randrange(2)
    if kind == "copies":
        sides[side] = sides[1 - side]
    elif kind == "length" and chance.random() < 0.5:
        words = sides[side].split()
        sides[side] = " ".join(words[: max(1, len(words) // chance.choice((3, 4)))])
    elif kind == "length":
        sides[side] = " ".join([sides[side], *(other[side] for other in chance.sample(others, 2))])
    elif kind == "script":
        letters = str.maketrans(LATIN, chance.choice(OTHER_SCRIPTS))
        sides[side] = sides[side].lower().translate(letters)
    else:
        numbers = [str(number) for number in chance.sample(range(1, 2000), 2)]
        first, second = numbers if kind == "numbers" else chance.sample(PLACEHOLDERS, 2)
        sides[side] = with_word(sides[side], first, chance)
        if chance.random() < 0.5:
            sides[1 - side] = with_word(sides[1 - side], second, chance)
    return sides[0], sides[1]


def damage_corpus(
    pairs: list[Pair], validation: list[Pair], share: float, seed: int = 1
) -> list[tuple[Pair, str]]:
    """Each pair, with its kind of damage or "sound"."""
    chance = random.Random(seed)
    chosen = set(chance.sample(range(1, len(pairs)), round(share * len(pairs))))
    sound: list[Pair] = []
    result = []
    for number, pair in enumerate(pairs):
        if number in chosen:
            kind = chance.choice(KINDS)
            others = sound if kind == "duplicates" else validation
            result.append((damaged(kind, pair, others, chance), kind))
        else:
            sound.append(pair)
            result.append((pair, "sound"))
    return result
