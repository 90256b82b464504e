"""NLLB, M2M-100, mBART-50 and the T5 family against transformers and CTranslate2."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import Program, downloaded
from family_folders import DIRECTIONS, Direction

LENGTH = 12


@pytest.fixture
def pairs(sample: Path, tmp_path: Path) -> tuple[list[str], list[str]]:
    """The last is long enough to use every position bucket."""
    sides = []
    for name, language in (("src", "en"), ("tgt", "de")):
        lines = (sample / f"test.{language}").read_text("utf-8").splitlines()[:12]
        lines[1] += " ☃ naïve"
        lines[-1] = " ".join(lines[2:5])
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
        sides.append(lines)
    return sides[0], sides[1]


def our_scores(program: Program, model: object, *options: object) -> list[float]:
    output = program("score", "-model", model, "-src", "src", "-tgt", "tgt", *options).stdout
    return [float(line.split()[0]) for line in output.splitlines()]


def our_ids(onmt: Program, model: object, side: str, *options: object) -> list[list[int]]:
    output = onmt("tokenize", "-model", model, "-src", side, "-side", side, "-ids", *options).stdout
    return [list(map(int, line.split())) for line in output.splitlines()]


def assert_same_tokens(onmt: Program, ours: object, options: tuple, peer, pairs: tuple) -> None:
    assert our_ids(onmt, ours, "src", *options) == peer.source_ids(pairs[0])
    assert our_ids(onmt, ours, "tgt", *options) == [ids[:-1] for ids in peer.target_ids(pairs[1])]


def assert_agreement(onmt: Program, ours: object, options: tuple, peer, pairs: tuple) -> list[str]:
    """Returns the greedy translations."""
    assert_same_tokens(onmt, ours, options, peer, pairs)
    options += ("-threads", 1)
    assert our_scores(onmt, ours, *options) == pytest.approx(peer.scores(*pairs), abs=1e-3)
    greedy = peer.greedy(pairs[0], LENGTH)
    search = ["-beam_size", 1, "-max_length", LENGTH]
    output = onmt("translate", "-model", ours, "-src", "src", *search, *options).stdout
    # Where a model yields no text at all, we search on. Spaces differ around dropped tokens.
    compared = [(a, b) for a, b in zip(output.splitlines(), greedy, strict=True) if b.strip()]
    assert [a.replace(" ", "") for a, _ in compared] == [b.replace(" ", "") for _, b in compared]
    assert len(set(greedy)) > 3
    return greedy


def assert_same_updates(
    onmt: Program, folder: Path, direction: Direction, peer, pairs: tuple, rate: float
):
    """Trains both for three updates. Returns a peer for our export, `back`, of the run `tuned`."""
    from lib.transformers_peer import update_options

    before = {name: tensor.clone() for name, tensor in peer.model.state_dict().items()}
    losses = peer.train(*pairs, steps=3, rate=rate)
    options = ["-train_src", "src", "-train_tgt", "tgt", "-save_model", "tuned", "-threads", 1]
    options += update_options(len(pairs[0]), steps=3, rate=rate)
    onmt("train", "-train_from", folder, *direction.options, *options)
    records = (onmt.folder / "tuned_metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["xent"] for line in records] == pytest.approx(losses, abs=2e-4)

    onmt("convert", "-model", "tuned", "-output", "back", "-format", "huggingface")
    exported = direction.peer(onmt.folder / "back")
    ours = exported.model.state_dict()
    for name, theirs in peer.model.state_dict().items():
        unread = 2 if "embed_positions" in name else 0
        gap, update = ((theirs - other[name])[unread:].norm() for other in (ours, before))
        # A key's bias has no gradient but rounding errors.
        assert gap <= 0.01 * update or name.endswith("k_proj.bias"), name
    return exported


@pytest.mark.parametrize("family", DIRECTIONS)
def test_a_family_translates_scores_trains_and_exports(
    family, family_folder, onmt, pairs, tmp_path
):
    folder, direction = family_folder(family), DIRECTIONS[family]
    peer = direction.peer(folder)
    assert_agreement(onmt, folder, direction.options, peer, pairs)
    described = onmt("info", "-model", folder, "-json")
    unread = 2 * 2 * peer.model.config.d_model if family == "mbart" else 0  # rows of its positions
    assert json.loads(described.stdout)["parameters"] == peer.model.num_parameters() - unread
    assert "WARNING" not in described.stderr

    exported = assert_same_updates(onmt, folder, direction, peer, pairs, rate=1e-3)
    # The run remembers its languages.
    greedy = assert_agreement(onmt, "tuned", (), exported, pairs)
    assert our_scores(onmt, "back", *direction.options) == our_scores(onmt, "tuned")

    onmt("convert", "-model", "tuned", "-output", "ct2", "-format", "ctranslate2")
    assert exported.ctranslate2_greedy(tmp_path / "ct2", pairs[0], LENGTH) == greedy
    assert "pytorch" in onmt("convert", "-model", "tuned", "-output", "m.pt", status=2).stderr


@pytest.mark.parametrize("family", ["nllb", "mbart", "madlad"])
def test_a_family_trains_and_scores_on_the_virtual_gpu(family, family_folder, onmt, vgpu, pairs):
    folder, languages = family_folder(family), DIRECTIONS[family].options
    for name, lines in zip(("src", "tgt"), pairs, strict=True):
        (onmt.folder / name).write_text("\n".join(lines[:3]) + "\n", "utf-8")
    options = ["-train_from", folder, "-train_src", "src", "-train_tgt", "tgt", *languages]
    options += ["-train_steps", 2, "-learning_rate", 1e-3, "-model_dtype", "fp32", "-seed", 1]
    onmt("train", *options, "-save_model", "cpu", "-threads", 1)
    vgpu("train", *options, "-save_model", "gpu", "-gpuid", 1, "-self_check", "false")
    expected = our_scores(onmt, "cpu")
    assert expected != pytest.approx(our_scores(onmt, folder, *languages), abs=0.1)
    assert our_scores(vgpu, "gpu", "-gpuid", 1) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("family", ["nllb", "mbart", "t5"])
def test_a_folder_with_tokenizer_json_alone(family, family_folder, onmt, pairs, tmp_path):
    """As transformers 5 saves it."""
    direction = DIRECTIONS[family]
    folder = shutil.copytree(family_folder(family), tmp_path / "folder")
    for path in folder.glob("*.model"):
        path.unlink()
    assert_same_tokens(
        onmt, folder, direction.options, direction.peer(family_folder(family)), pairs
    )
    onmt("convert", "-model", folder, "-output", "back", "-format", "huggingface")
    assert_same_tokens(onmt, folder, direction.options, direction.peer(tmp_path / "back"), pairs)


def test_the_fine_tuning_defaults_fit_the_family(family_folder, onmt, pairs, tmp_path):
    from safetensors import safe_open

    def recipe(family: str, *options: object) -> list[float]:
        data = ["-train_src", "src", "-train_tgt", "tgt", *DIRECTIONS[family].options, *options]
        run = ["-save_model", "m", "-resume", "never", "-threads", 1]
        onmt("train", "-train_from", family_folder(family), *data, *run)
        stored = json.loads(safe_open(tmp_path / "m_last.safetensors", "np").metadata()["options"])
        return [float(stored[name][0]) for name in ("label_smoothing", "cooldown", "average_decay")]

    assert recipe("t5", "-train_steps", 1) == [0, 1, 0]
    # Without a last update, there is nothing to cool down to.
    assert recipe("nllb", "-single_pass") == [0.1, 0, 0.0005]


def test_a_pair_longer_than_mbarts_positions_is_left_out(family_folder, onmt, pairs, tmp_path):
    for name in ("src", "tgt"):
        with (tmp_path / name).open("a") as side:
            side.write("a dog " * 150 + "\n")
    options = ["-train_from", family_folder("mbart"), *DIRECTIONS["mbart"].options, "-threads", 1]
    options += ["-train_src", "src", "-train_tgt", "tgt", "-train_steps", 2, "-save_model", "m"]
    assert "at most 110" in onmt("train", *options, "-max_train_length", 500, status=2).stderr
    assert "longer than -max_train_length" in onmt("train", *options).stderr


def test_mbart_with_its_real_tokeniser(onmt, sample, pairs, tmp_path):
    """XLM-R's SentencePiece model is mBART's, and the published folder adds no list of tokens."""
    import transformers

    pieces = downloaded("FacebookAI/xlm-roberta-base", "*.model") / "sentencepiece.bpe.model"
    folder = tmp_path / "mbart"
    folder.mkdir()
    shutil.copy(pieces, folder)
    sizes = {"d_model": 4, "vocab_size": 250054, "tokenizer_class": "MBart50Tokenizer"}
    for stack in ("encoder", "decoder"):
        sizes |= {f"{stack}_layers": 1, f"{stack}_attention_heads": 1, f"{stack}_ffn_dim": 4}
    transformers.MBartForConditionalGeneration(transformers.MBartConfig(**sizes)).save_pretrained(
        folder
    )
    lines = [
        *pairs[0],
        "नमस्ते दुनिया",
        "你好，世界！",
        "مرحبا  بالعالم",
        "Re\u0301sume\u0301 ﬁnal 🙂",
    ]
    (tmp_path / "src").write_text("\n".join(lines) + "\n", "utf-8")
    expected = transformers.MBart50Tokenizer.from_pretrained(folder, src_lang="de_DE")(lines)
    assert our_ids(onmt, folder, "src", "-src_lang", "de") == expected.input_ids
    assert expected.input_ids[0][0] == 250003


HOUSE = "The house is wonderful.\n"


@pytest.fixture
def t5_small() -> Path:
    return downloaded("google-t5/t5-small", "*.json", "*.model", "model.safetensors")


def test_t5_small(t5_small, onmt, pairs, tmp_path):
    direction = DIRECTIONS["t5"]
    pairs = (pairs[0][:6], pairs[1][:6])
    for name, lines in zip(("src", "tgt"), pairs, strict=True):
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
    peer = direction.peer(t5_small)
    assert_agreement(onmt, t5_small, direction.options, peer, pairs)
    for precision in ("fp32", "int8"):
        options = ["-tgt_lang", "de", "-precision", precision, "-threads", 1]
        output = onmt("translate", "-model", t5_small, *options, stdin=HOUSE).stdout
        assert output == "Das Haus ist wunderbar.\n"

    exported = assert_same_updates(onmt, t5_small, direction, peer, pairs, rate=1e-4)
    greedy = assert_agreement(onmt, "tuned", (), exported, pairs)
    onmt("convert", "-model", "tuned", "-output", "ct2", "-format", "ctranslate2")
    assert exported.ctranslate2_greedy(tmp_path / "ct2", pairs[0], LENGTH) == greedy


def test_t5_small_on_the_virtual_gpu(t5_small, vgpu):
    options = ["-tgt_lang", "de", "-gpuid", 1, "-beam_size", 1, "-max_length", 3]
    assert vgpu("translate", "-model", t5_small, *options, stdin=HOUSE).stdout == "Das Haus ist\n"
