"""`onmt clean`, its filters in training, and OpenNMT-py's transforms `clean` and `normalize`."""

import itertools
import json
import random
import subprocess

import pytest
from lib.damaged_corpus import damage_corpus
from lib.training_runs import tensor_hashes
from option_tables import SHAPE, UPDATES

RECIPE = f"{SHAPE} {UPDATES} -vocab_size 400 -valid_samples 0".split()


def write_table(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs))


def rows_of(text):
    return [tuple(line.split("\t")) for line in text.split("\n")[:-1]]


def sample_pairs(sample, part):
    sides = [(sample / f"{part}.{language}").read_text().splitlines() for language in ("en", "de")]
    return list(dict.fromkeys(zip(*sides, strict=True)))


@pytest.fixture
def damaged(sample, tmp_path):
    validation = sample_pairs(sample, "valid")[:20]
    corpus = damage_corpus(sample_pairs(sample, "train")[:700], validation, 0.2)
    write_table(tmp_path / "train", [pair for pair, _ in corpus])
    write_table(tmp_path / "valid", validation)
    return corpus


def test_every_pair_is_kept_or_dropped_with_its_reason_and_line(onmt, tmp_path, damaged):
    result = onmt("clean", "-train_tsv", "train", "-valid_tsv", "valid", "-dropped", "out/bad")
    bad = {int(row[3].split()[-1]) - 1: row for row in rows_of((tmp_path / "out/bad").read_text())}
    assert rows_of(result.stdout) == [pair for n, (pair, _) in enumerate(damaged) if n not in bad]
    assert all(row[:2] == damaged[n][0] for n, row in bad.items())
    assert sum(row[2] == damaged[n][1] for n, row in bad.items()) >= 0.9 * 140
    assert sum(damaged[n][1] == "sound" for n in bad) <= 0.02 * 560
    copies = sum(row[2] == "copies" for row in bad.values())
    assert f"dropped {copies} copy of the source (as in train line" in result.stderr
    assert f"Kept {700 - len(bad)} of 700 pairs" in result.stderr


SOUND = [
    ("Two dogs, 2 cats and 30 birds", "2 Hunde, zwei Katzen und dreißig Vögel"),
    ("It costs 1,234.50 dollars", "Es kostet 1.234,50 Dollar"),
    ("Copy %s to %d folders", "In %2$d Ordner %1$s kopieren"),
    ('Click <a title="Help">here</a>', 'Klicke <a title="Hilfe">hier</a>'),
    ("The man &apos;s dog", "Der Hund des Mannes"),
    ("They read Война и мир", "Sie lesen Война и мир"),
    ("Usage: copy <file> <folder>", "Aufruf: copy <Datei> <neuer Ordner>"),
    ("Pay $5 for 2% more", "Zahle 5 $ für %2 mehr"),
    ("Undo", "Rückgängig machen"),
]
UNSOUND = {
    "duplicates": (" Undo", "Rückgängig machen "),
    "copies": ("A red house.", "a red house"),
    "length": ("A dog runs across the wide green field to its owner.", "Ein Hund"),
    "script": ("A red house.", "Красный дом."),
    "numbers": ("Room 12 is free", "Raum 21 ist frei"),
    "placeholders": ("Hello, {name} and %s", "Hallo, {Name} und %s"),
    "overlap": ("A held-out line", "Eine andere Zeile"),
}


@pytest.mark.parametrize("chosen", ["all", "none", *UNSOUND])
def test_each_filter_drops_its_own_kind_alone(onmt, tmp_path, chosen):
    write_table(tmp_path / "train", [*SOUND, *UNSOUND.values()])
    write_table(tmp_path / "valid", [("A held-out line", "Eine Zeile")])
    result = onmt("clean", "-train_tsv", "train", "-valid_tsv", "valid", "-filters", chosen)
    left = [pair for kind, pair in UNSOUND.items() if chosen not in ("all", kind)]
    assert rows_of(result.stdout) == SOUND + left


def test_lengths_and_scripts_are_those_of_the_corpus(onmt, tmp_path):
    pairs = [
        ("Open the file in Microsoft Word.", "在 Microsoft Word 中打开文件。"),
        ("The weather is very nice today.", "今天天气很好。"),
        ("I would like to drink a cup of tea.", "お茶を一杯飲みたいです。"),
    ]
    write_table(tmp_path / "train", [*pairs, ("The dog is here.", "Der Hund ist hier.")])
    result = onmt("clean", "-train_tsv", "train")
    assert rows_of(result.stdout) == pairs and "Latin to Han script" in result.stderr
    assert rows_of(onmt("clean", "-train_tsv", "train", "-length_ratio", 1.01).stdout) != pairs


def test_duplicates_are_found_across_corpora_and_a_blank_corpus_is_cleaned(onmt, tmp_path):
    write_table(tmp_path / "a", [("one", "eins"), ("", ""), ("two", ""), ("", "drei")])
    write_table(tmp_path / "b", [("one", "eins"), ("OK", "OK")])
    data = "{a: {path_tsv: a}, b: {path_tsv: b, filters: [duplicates]}}"
    assert onmt("clean", "-data", data).stdout == "one\teins\nOK\tOK\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-output train", "train"),
        ("-output kept -dropped kept", "the same file"),
        ("-output kept.tmx", "name the file .tsv"),
        ("-filters none,copies", "cannot be combined"),
        ("-filters overlap", "needs a validation set"),
        ("-length_ratio 0.5", "above 1"),
        ("-output kept -tsv_columns 1 3", "line 1"),
    ],
)
def test_a_refusal_changes_no_file(onmt, tmp_path, options, message):
    write_table(tmp_path / "train", SOUND)
    (tmp_path / "kept").write_text("earlier")
    assert message in onmt("clean", "-train_tsv", "train", *options.split(), status=2).stderr
    assert (tmp_path / "kept").read_text() == "earlier"
    assert rows_of((tmp_path / "train").read_text()) == SOUND


def test_training_with_filters_gives_the_model_of_the_cleaned_corpus(onmt, tmp_path, damaged):
    onmt("clean", "-train_tsv", "train", "-valid_tsv", "valid", "-output", "kept")
    train = ["train", *RECIPE, "-valid_tsv", "valid", "-teach_terms", 0.3]
    onmt(*train, "-train_tsv", "kept", "-save_model", "a")
    filtered = [*train, "-train_tsv", "train", "-save_model", "b"]
    assert "wrong script" in onmt(*filtered, "-filters", "all", "-train_steps", 2).stderr
    assert "-filters keeps" in onmt(*filtered, "-filters", "copies", status=2).stderr
    onmt(*filtered, "-filters", "all")
    hashes = [tensor_hashes(tmp_path / f"{run}_last.safetensors") for run in "ab"]
    assert hashes[0] == hashes[1]


@pytest.mark.parametrize(
    "arguments",
    [
        "damaged multi30k/raw/train.en multi30k/raw/train.de"
        " --valid multi30k/raw/val.en multi30k/raw/val.de",
        "sound cherokee/train.chr.gz cherokee/train.en.gz",
    ],
)
def test_real_corpora_lose_their_damage_and_little_else(root, shared, arguments):
    subprocess.run(
        [root / "tools/clean-benchmark", *arguments.split()], cwd=shared / "data", check=True
    )


def transformed(onmt, folder, pairs, corpora):
    """What each corpus's transforms make of `pairs`, as `build-vocab` dumps it."""
    write_table(folder / "train", pairs)
    data = json.dumps({name: keys | {"path_tsv": "train"} for name, keys in corpora.items()})
    options = "-share_vocab -src_vocab vocab -n_sample -1 -dump_samples -save_data x"
    onmt("build-vocab", "-data", data, *options.split())
    for name in corpora:
        sides = [
            (folder / f"sample/{name}.sample.{s}").read_bytes().decode() for s in ("src", "tgt")
        ]
        yield name, list(zip(*(side.split("\n")[:-1] for side in sides), strict=True))


def random_line(chance, pieces, most):
    return "".join(chance.choices(pieces, k=chance.randint(1, most)))


def test_normalize_equals_opennmt_pys(onmt, tmp_path):
    from onmt.transforms.normalize import MosesPunctNormalizer

    pieces = [
        *'ab1٣   \xa0\xa0""..,,()%:;?!`\'´‘‚’„“”–—…«»<\r\u200b\x07。．，《０～\u3000',
        "nº",
        "ºC",
        "cm",
    ]
    chance = random.Random(1)
    pairs = [
        tuple(f"x{random_line(chance, pieces, 12)}".strip() for _ in "st") for _ in range(1500)
    ]
    switches = (
        "penn norm_quote_commas norm_numbers pre_replace_unicode_punct post_remove_control_chars"
    )
    corpora = {
        f"c{number}": {"transforms": ["normalize"], "src_lang": source, "tgt_lang": target}
        | dict(zip(switches.split(), values, strict=True))
        for number, ((source, target), values) in enumerate(
            itertools.product(
                [("en", "de"), ("cs", "zh")],
                [(True, True, True, False, False), (False, False, False, True, True)],
            )
        )
    }
    for name, got in transformed(onmt, tmp_path, pairs, corpora):
        _, source, target, *values = corpora[name].values()
        normalize = MosesPunctNormalizer().normalize
        assert got == [
            (normalize(s, source, *values), normalize(t, target, *values)) for s, t in pairs
        ]


def test_clean_equals_opennmt_pys(onmt, tmp_path):
    from onmt.transforms.clean import CleanTransform

    usual = ["house ", "dog ", "über ", "a ", "1111 ", "garden "]
    chance = random.Random(1)
    pieces = usual * 30 + [
        "дом ",
        "猫",
        "aaaa",
        " ",
        "x" * 3,
        "Donaudampfschifffahrtskapitän",
        "e\u0301",
    ]
    pairs = [
        tuple(random_line(chance, pieces, 4).strip() or "b" for _ in "st") for _ in range(1500)
    ]
    defaults = {"src_eq_tgt": True, "same_char": True, "same_word": True, "src_tgt_ratio": 2}
    defaults |= {"scripts_ok": ["Latin", "Common"], "scripts_nok": [], "langid": []}
    defaults |= {"avg_tok_min": 3, "avg_tok_max": 20}
    corpora = {
        "usual": {},
        "other": {"scripts_ok": [], "scripts_nok": ["Han"], "src_tgt_ratio": 2.5, "avg_tok_max": 9},
        "lax": {"src_eq_tgt": False, "same_char": False, "same_word": False, "avg_tok_min": 1},
    }
    listed = {name: keys | {"transforms": ["clean"]} for name, keys in corpora.items()}
    # Its warm_up would download a language identifier.
    peer = CleanTransform.__new__(CleanTransform)
    for name, got in transformed(onmt, tmp_path, pairs, listed):
        for key, value in (defaults | corpora[name]).items():
            setattr(peer, f"{key}_dict", {name: value})
        batch = [({"src": s.split(" "), "tgt": t.split(" ")}, peer, name) for s, t in pairs]
        kept = [(" ".join(e["src"]), " ".join(e["tgt"])) for e, _, _ in peer.batch_apply(batch)]
        assert got == kept and len(kept) < len(pairs)


def test_a_model_normalizes_what_it_translates_and_langid_is_refused(onmt, tmp_path, damaged):
    train = ["train", *RECIPE, "-train_tsv", "train", "-save_model", "m", "-src_lang", "en"]
    onmt(*train, "-transforms", "normalize,clean")
    tokens = onmt("tokenize", "-model", "m", stdin='“A dog”.\n"A dog."\n').stdout.splitlines()
    assert tokens[0] == tokens[1]
    options = ["-save_model", "n", "-transforms", "clean"]
    assert "-langid is not supported" in onmt(*train, *options, "-langid", "en", status=2).stderr
    assert "'Klingon' is not" in onmt(*train, *options, "-scripts_ok", "Klingon", status=2).stderr


def test_a_big_corpus_is_filtered_once_for_all_jobs(onmt, tmp_path):
    pairs = [(f"a dog {n}", f"ein Hund {n}") for n in range(50)] + [("x" * 500_000,) * 2] * 35
    write_table(tmp_path / "train", pairs)
    train = ["train", *RECIPE, "-train_tsv", "train", "-filters", "copies", "-save_model", "m"]
    first, second = (onmt(*train, "-train_steps", steps).stderr for steps in (1, 2))
    assert "Filtering" in first and "Filtering" not in second
    assert "35 of 85 pairs are dropped: 35 copy of the source (as in train line 51)" in second
    [saved] = tmp_path.glob("m_cache/*kept*.index")
    saved.write_bytes(saved.read_bytes()[::-1])
    assert "Filtering" in onmt(*train).stderr
