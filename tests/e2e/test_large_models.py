"""What makes a large model fit: sharding, the memory plan, and checkpoints that stream."""

import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from small_runs import losses, short_validation, traced, train_command, weight_distance

ADAM = {"optim": "adam", "adam_eps": 1e-4, "learning_rate": 0.01, "max_grad_norm": 1}
ADAM |= {"average_decay": 0.1, "batch_size": 2}
FOUR_CARDS = {"ONMT_VGPU_DEVICES": 4}


def assert_sharding_changes_nothing(train, folder, tolerance):
    """train(name, steps, sharded) runs or continues a job. The distance covers Adam's state too."""
    assert "is divided" not in train("whole", 2, "false")
    assert "optimiser's state is divided" in train("sharded", 2, "true")
    train("resumed", 1, "true")
    train("resumed", 2, "true")
    assert weight_distance(folder / "resumed", folder / "sharded") == 0
    for name, first, second in (("to", "false", "true"), ("from", "true", "false")):
        train(name, 1, first)
        train(name, 2, second)
    assert weight_distance(folder / "whole", folder / "sharded") < tolerance
    for name in ("sharded", "to", "from"):
        assert weight_distance(folder / name, folder / "whole") < tolerance
        for kind in ("train", "valid"):
            expected = losses(folder / "whole", kind)[-1]
            assert losses(folder / name, kind)[-1] == pytest.approx(expected, abs=tolerance)


def test_sharded_cards_agree_with_replicated_ones(vgpu, tmp_path):
    recipe = ADAM | short_validation(tmp_path, 2) | {"gpuid": "all", "model_dtype": "fp16"}
    recipe |= {"batch_size": 1, "loss_scale": 64, "valid_metrics": "none"}

    def train(name, steps, sharded):
        command = train_command(name, **recipe, train_steps=steps, shard_optimizer=sharded)
        return vgpu(*command, env=FOUR_CARDS).stderr

    assert_sharding_changes_nothing(train, tmp_path, 1e-4)


def test_sharded_processes_agree_with_replicated_ones(onmt, tmp_path):
    recipe = ADAM | short_validation(tmp_path) | {"master_ip": "127.0.0.1"}

    def train(name, steps, sharded):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        options = {"train_steps": steps, "shard_optimizer": sharded, "master_port": port}
        command = train_command(name, **recipe, **options)
        ranks = [{"RANK": rank, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": name} for rank in (0, 1)]
        with ThreadPoolExecutor(2) as pool:
            return [job.stderr for job in pool.map(lambda env: onmt(*command, env=env), ranks)][0]

    assert_sharding_changes_nothing(train, tmp_path, 1e-5)


def test_an_optimiser_of_whole_tensors_is_not_sharded(onmt):
    command = train_command("m", optim="adafactor", shard_optimizer="true")
    assert "-shard_optimizer" in onmt(*command, status=2).stderr


@pytest.mark.parametrize(
    "options",
    [
        {"optim": "adafactor"},
        {"optim": "muon", "rdrop_alpha": 3},
    ],
    ids=["adafactor", "muon-rdrop"],
)
def test_other_optimisers_and_losses_on_a_card_follow_the_cpu(onmt, vgpu, tmp_path, options):
    recipe = {"learning_rate": 0.01, "train_steps": 3, "adam_eps": 1e-4, "batch_size": 2} | options
    onmt(*train_command("cpu", **recipe))
    vgpu(*train_command("gpu", **recipe, gpuid=1, model_dtype="fp16", loss_scale=64))
    assert losses(tmp_path / "gpu") == pytest.approx(losses(tmp_path / "cpu"), abs=0.01)


def wide_model(folder, words):
    """Options for a model that is nearly all embeddings, and so large yet quick."""
    (folder / "vocab").write_text("".join(f"w{index}\t1\n" for index in range(words)))
    (folder / "text").write_text("w1 w2\n")
    recipe = {"train_src": "text", "train_tgt": "text", "src_vocab": "vocab", "vocab_size": None}
    recipe |= {"src_vocab_size": words, "tgt_vocab_size": words, "hidden_size": 128, "heads": 2}
    return recipe | ADAM | {"batch_size": 1, "train_steps": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"gpuid": 1, "optim": "adafactor"},
        {"gpuid": 1, "lora_layers": "all"},
        {"gpuid": "1,2", "shard_optimizer": "true"},
    ],
    ids=["adafactor", "lora", "sharded"],
)
def test_the_plan_covers_the_measured_peak(onmt, vgpu, tmp_path, options):
    """The plan grows with the model as the peak does, and what it adds is a fixed allowance."""
    planned, measured = [], []
    for words in (100, 4000):
        recipe = wide_model(tmp_path, words) | options | {"model_dtype": "fp16"}
        # The plan is for the largest micro-batch, and this run has no other.
        recipe |= {"max_train_length": 32, "keep_checkpoint": 0}
        command = train_command(f"m{words}", **recipe)
        planned.append(json.loads(onmt("check", *command[1:], "-json").stdout)["device_bytes"])
        vgpu(*command, env=FOUR_CARDS | {"ONMT_VGPU_TRACE": "trace.json"})
        measured.append(traced(tmp_path / "trace.json")[1]["peak_bytes"])
    assert planned[1] - planned[0] == pytest.approx(measured[1] - measured[0], rel=0.1)
    reserves = (64 if options["gpuid"] == "1,2" else 32) << 20  # the GEMMs' and the exchange's
    assert 0 < planned[1] + reserves - measured[1] < 80 << 20


def test_starting_and_saving_hold_no_copy_of_the_checkpoint(programs, tmp_path):
    """On the CPU the device's memory is the host's too."""
    words = 100_000
    recipe = wide_model(tmp_path, words)

    def peak(name, **changes):
        command = [programs / "onmt", *train_command(name, **recipe | changes)]
        job = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(job.pid, 0)
        assert status == 0
        return usage.ru_maxrss * 1024

    weights = words * 128 * 4
    # Weights, gradients, two moments, the average, and the table packed for two GEMMs.
    device = 7 * weights
    program = peak("small", src_vocab_size=8, tgt_vocab_size=8) + words * 200
    assert peak("m") < program + device + 1.5 * weights
    assert peak("m", train_steps=2) < program + device + 1.5 * weights
    assert (tmp_path / "m_step_2.safetensors").stat().st_size > 4 * weights
