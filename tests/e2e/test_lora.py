"""LoRA against PEFT, and Adafactor against transformers, on a small MarianMT model."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

pytestmark = pytest.mark.filterwarnings("ignore:.*sacremoses")

PAIRS, STEPS, RATE = 8, 3, 0.01
# Every update is the whole text, at a constant rate, with nothing random.
RECIPE = f"""-preset none -train_src src -train_tgt tgt -threads 1 -seed 1 -batch_type sents
    -batch_size {PAIRS} -normalization sents -dropout 0 -attention_dropout 0 -activation_dropout 0
    -learning_rate {RATE} -max_grad_norm 1 -weight_decay 0.1 -train_steps {STEPS}""".split()  # noqa: SIM905


@pytest.fixture
def base(once, sample) -> Path:
    from marian_folder import build_marian_folder

    return once("marian-shared", lambda folder: build_marian_folder(folder, sample))


@pytest.fixture
def batch(base, sample, tmp_path):
    """The pairs, which are also in the files src and tgt."""
    from transformers import AutoTokenizer

    sides = [(sample / f"test.{side}").read_text().splitlines()[:PAIRS] for side in ("en", "de")]
    for name, lines in zip(("src", "tgt"), sides, strict=True):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    tokenizer = AutoTokenizer.from_pretrained(base)
    pairs = tokenizer(sides[0], text_target=sides[1], padding=True, return_tensors="pt")
    pairs["labels"][pairs["labels"] == tokenizer.pad_token_id] = -100
    return pairs


def their_model(folder: Path):
    from transformers import AutoModelForSeq2SeqLM

    return AutoModelForSeq2SeqLM.from_pretrained(folder)


def their_scores(model, batch):
    labels = batch["labels"]
    scores = model.eval()(**batch).logits.log_softmax(-1).gather(-1, labels.clamp(min=0)[..., None])
    return (scores[..., 0] * (labels >= 0)).sum(-1)


def our_scores(program, *model) -> list[float]:
    lines = program("score", "-model", *model, "-src", "src", "-tgt", "tgt").stdout.splitlines()
    return [float(line.split()[0]) for line in lines]


def train_theirs(model, batch, optimizer) -> None:
    import torch

    for _ in range(STEPS):
        optimizer.zero_grad()
        (-their_scores(model, batch).mean()).backward()
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1)
        optimizer.step()


def random_adapter(base: Path, folder: Path, **settings):
    import torch
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(2)
    config = LoraConfig(r=3, lora_alpha=5, init_lora_weights=False, **settings)
    model = get_peft_model(their_model(base), config)
    model.save_pretrained(folder)
    return model


def assert_same_changes(ours: dict, theirs: dict, start: dict) -> None:
    assert ours.keys() == theirs.keys() == start.keys()
    for name, before in start.items():
        change = abs(theirs[name] - before).max()
        assert change > RATE / 10, name
        assert abs(ours[name] - theirs[name]).max() < 0.01 * change, name


def test_updates_equal_pefts_and_adapters_load_in_both_directions(onmt, base, batch, tmp_path):
    import torch
    from peft import PeftModel

    targets = ["q_proj", "encoder_attn.v_proj", "out_proj", "fc1", "fc2"]
    model = random_adapter(base, tmp_path / "start", target_modules=targets)
    before = their_scores(model, batch).tolist()
    assert our_scores(onmt, base, "-adapter", "start") == pytest.approx(before, abs=1e-3)
    assert our_scores(onmt, base) != pytest.approx(before, abs=0.1)

    trained = [weight for weight in model.parameters() if weight.requires_grad]
    train_theirs(model, batch, torch.optim.AdamW(trained, RATE, eps=1e-4, weight_decay=0.1))
    model.save_pretrained(tmp_path / "theirs")
    adam = ["-optim", "adam", "-adam_eps", 1e-4, "-save_model", "m"]
    log = onmt("train", "-train_from", base, "-adapter", "start", *RECIPE, *adam).stderr
    assert f"trains {sum(weight.numel() for weight in trained)} of the parameters" in log
    onmt("convert", "-model", "m", "-format", "peft", "-output", "ours")
    folders = ("ours", "theirs", "start")
    assert_same_changes(*(load_file(tmp_path / f / "adapter_model.safetensors") for f in folders))

    onmt("convert", "-model", "m", "-format", "huggingface", "-output", "merged")
    after = pytest.approx(our_scores(onmt, "m"), abs=2e-3)
    reloaded = PeftModel.from_pretrained(their_model(base), tmp_path / "ours")
    assert their_scores(reloaded, batch).tolist() == after
    assert their_scores(their_model(tmp_path / "merged"), batch).tolist() == after
    assert before != after


def test_rank_stabilised_adapters_load_and_other_kinds_are_refused(onmt, base, batch, tmp_path):
    model = random_adapter(base, tmp_path / "rs", target_modules=["v_proj"], use_rslora=True)
    expected = their_scores(model, batch).tolist()
    assert our_scores(onmt, base, "-adapter", "rs") == pytest.approx(expected, abs=1e-3)

    config = json.loads((tmp_path / "rs" / "adapter_config.json").read_text())
    tensors = load_file(tmp_path / "rs" / "adapter_model.safetensors")
    first = min(tensors)
    for settings, changed, reason in (
        ({"use_dora": True}, {}, "use_dora"),
        ({"alpha_pattern": {"v_proj": 2}}, {}, "alpha_pattern"),
        ({"peft_type": "IA3"}, {}, "IA3"),
        ({}, {"base_model.model.lm_head.weight": tensors[first]}, "lm_head.weight"),
        ({}, {first: tensors[first][:, :-1].copy()}, "has shape"),
    ):
        shutil.copytree(tmp_path / "rs", tmp_path / "bad", dirs_exist_ok=True)
        (tmp_path / "bad" / "adapter_config.json").write_text(json.dumps(config | settings))
        save_file(tensors | changed, tmp_path / "bad" / "adapter_model.safetensors")
        message = onmt("translate", "-model", base, "-adapter", "bad", status=2).stderr
        assert "-adapter bad" in message and reason in message
    assert "-adapter" in onmt("translate", "-model", "rs", status=2).stderr
    refusal = onmt("convert", "-model", base, "-format", "peft", "-output", "none", status=2)
    assert "-lora_layers" in refusal.stderr and not (tmp_path / "none").exists()


@pytest.mark.usefixtures("batch")
def test_a_lora_run_resumes_exactly_and_keeps_its_base(onmt, base, tmp_path):
    def train(name: str, *options: object, status: int = 0) -> str:
        common = [
            "-train_src",
            "src",
            "-train_tgt",
            "tgt",
            "-valid_src",
            "src",
            "-valid_tgt",
            "tgt",
        ]
        common += ["-threads", 1, "-seed", 1, "-warmup_steps", 1, "-valid_samples", 1]
        common += ["-valid_metrics", "none"]
        return onmt("train", *common, "-save_model", name, *options, status=status).stderr

    lora = ["-train_from", base, "-lora_layers", "all", "-lora_dropout", 0.1]
    assert "LoRA of rank 16 and alpha 32" in train("whole", *lora, "-train_steps", 4)
    train("parts", *lora, "-train_steps", 2)
    train("parts", *lora, "-train_steps", 4)
    whole, parts = (load_file(tmp_path / f"{run}_last.safetensors") for run in ("whole", "parts"))
    assert whole.keys() == parts.keys() and all((whole[n] == parts[n]).all() for n in whole)
    assert all(".lora_" in name for name in whole if name.startswith("training/"))
    assert safe_open(tmp_path / "whole_last.safetensors", "np").metadata()["format_version"] == "2"
    onmt("convert", "-model", base, "-output", "base.safetensors")
    assert all((whole[n] == v).all() for n, v in load_file(tmp_path / "base.safetensors").items())

    assert "cannot change" in train("parts", *lora, "-lora_rank", 4, status=2)
    assert "names no layer" in train("typo", "-train_from", base, "-lora_layers", "qq", status=2)
    again = ["-train_from", "whole", "-reset_optim", "all", "-train_steps", 1, "-learning_rate", 0]
    assert "goes on with the model's adapter" in train("same", *again)
    assert "is merged" in train("other", *again, "-lora_rank", 2)
    for run in ("same", "other"):
        assert our_scores(onmt, run) == pytest.approx(our_scores(onmt, "whole"), abs=1e-3)

    # An export names the model that its adapter belongs on.
    label = ["-src_lang", "en"]
    for run, expected in (("same", str(base)), ("other", "whole")):
        log = onmt("convert", "-model", run, "-format", "peft", "-output", f"{run}.peft", *label)
        config = json.loads((tmp_path / f"{run}.peft/adapter_config.json").read_text())
        assert config["base_model_name_or_path"] == expected
        assert "-src_lang has no effect with -format peft" in log.stderr
    for model in ("whole", base):
        log = onmt("translate", "-model", model, "-adapter", "same.peft").stderr
        assert ("has an adapter of its own" in log) == (model == "whole")
    log = train("parts", *lora, "-adapter", "same.peft", "-trim_text", "src", "-update_vocab")
    for name in ("adapter", "trim_text", "update_vocab"):
        assert f"-{name} has no effect once a run has begun" in log


@pytest.mark.usefixtures("batch")
def test_a_base_that_is_overwritten_is_never_saved(onmt, base, tmp_path):
    onmt("convert", "-model", base, "-output", "base.safetensors")
    command = [onmt.path, "train", "-train_from", "base.safetensors", *RECIPE, "-save_model", "m"]
    command += ["-lora_layers", "all", "-train_steps", "1000000", "-report_every", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as job:
        assert any("Step " in line for line in job.stderr)
        size = (tmp_path / "base.safetensors").stat().st_size
        with (tmp_path / "base.safetensors").open("r+b") as file:
            file.seek(size // 2)
            file.write(bytes(size // 4))
        job.terminate()
        log = job.stderr.read()
    assert job.returncode == 1 and "base.safetensors was overwritten" in log
    assert not list(tmp_path.glob("m_*.safetensors"))


@pytest.mark.usefixtures("batch")
def test_lora_on_a_virtual_card_follows_the_cpu(onmt, vgpu, base):
    options = ["train", "-train_from", base, *RECIPE, "-learning_rate", 0.3, "-train_steps", 2]
    options += ["-lora_layers", "q", "v", "fc1", "-lora_dropout", 0.1, "-batch_size_multiple", 1]
    onmt(*options, "-save_model", "cpu")
    vgpu(*options, "-save_model", "gpu", "-gpuid", 1, "-model_dtype", "fp16", "-loss_scale", 8)
    assert our_scores(onmt, "gpu") == pytest.approx(our_scores(onmt, "cpu"), abs=0.1)
    assert our_scores(onmt, "gpu") != pytest.approx(our_scores(onmt, base), abs=0.5)


def test_adafactor_equals_that_of_transformers(onmt, base, batch, tmp_path):
    from transformers.optimization import Adafactor

    def layers_of(model) -> dict:
        # A key's bias has no gradient but rounding noise, which Adafactor scales up.
        return {
            name: weight.detach().numpy().copy()
            for name, weight in model.named_parameters()
            if ".layers." in name and "k_proj.bias" not in name
        }

    model = their_model(base)
    start = layers_of(model)
    trained = [weight for name, weight in model.named_parameters() if ".layers." in name]
    trained.append(model.final_logits_bias.requires_grad_())
    settings = {"scale_parameter": False, "relative_step": False, "weight_decay": 0.1}
    train_theirs(model, batch, Adafactor(trained, RATE, **settings))

    options = ["-optim", "adafactor", "-freeze_word_vecs_enc", "-save_model", "m"]
    onmt("train", "-train_from", base, *RECIPE, *options, "-train_steps", STEPS - 1)
    onmt("train", "-train_from", base, *RECIPE, *options)
    onmt("convert", "-model", "m", "-format", "huggingface", "-output", "ours")
    assert_same_changes(layers_of(their_model(tmp_path / "ours")), layers_of(model), start)
