"""Choosing cards, and what is said when one cannot be used."""

import json

import pytest
from small_runs import losses, traced, train_command

FOUR_CARDS = {"ONMT_VGPU_DEVICES": 4, "ONMT_VGPU_TRACE": "trace.json"}
# Prefixes of the virtual cards' UUIDs.
SECOND, THIRD = "GPU-3c6ef372", "GPU-daa66d2b"


def opened(folder):
    return [gpuid for gpuid, card in traced(folder / "trace.json").items() if card["contexts"]]


def test_listing_opens_no_card(vgpu, tmp_path):
    env = FOUR_CARDS | {"ONMT_VGPU_FAULTS": "full", "ONMT_VGPU_ARCH": 75}
    cards = json.loads(vgpu("devices", "-json", env=env).stdout)["devices"]
    assert opened(tmp_path) == []
    assert [card["gpuid"] for card in cards] == [1, 2, 3, 4]
    assert [card["processes"] for card in cards] == [1, 0, 0, 0]
    assert cards[0]["used_bytes"] > 0.9 * cards[0]["total_bytes"]
    assert cards[1]["tensor_cores"] == ["fp16"]
    table = vgpu("devices", env=env).stdout
    assert all(card["uuid"] in table for card in cards)


@pytest.mark.parametrize(
    ("options", "visible", "physical"),
    [
        ("-gpuid 3", None, [3]),
        ("-gpuid 2 4", None, [2, 4]),
        ("--gpuid=4,2", None, [2, 4]),
        ("-gpuid all", None, [1, 2, 3, 4]),
        (f"-gpuid {THIRD},{SECOND}", None, [2, 3]),
        ("-gpuid 0", None, []),
        ("-world_size 2 -gpu_ranks 0 1", None, [1, 2]),
        ("-gpuid 1", "3,1", [4]),
        ("-gpuid 2", f"{THIRD},{SECOND}", [2]),
        ("-gpuid all", "2,9,1", [3]),
        ("-gpuid 1", "MIG-daa66d2b-0000-4000-8000-000000000003", [3]),
    ],
)
def test_the_self_test_runs_on_exactly_the_chosen_cards(vgpu, tmp_path, options, visible, physical):
    env = FOUR_CARDS | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    report = vgpu("devices", *options.split(), env=env).stdout
    assert opened(tmp_path) == physical
    assert report.count("), GEMM") == len(physical)
    assert ("passed: all-reduce" in report) == (len(physical) > 1)
    assert ("nvidia-smi's GPU 0" in report) == (visible is None)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-gpuid 0,1", 2, "Valid ids here: 1, 2, 3, 4"),
        ("-gpuid 1,1", 2, "listed twice"),
        (f"-gpuid 2,{SECOND}", 2, "listed twice"),
        ("-gpuid 1,", 2, "counts from 1"),
        ("-gpuid -1", 2, "counts from 1"),
        ("-gpuid one", 2, "not a GPU id"),
        ("-gpuid 5", 3, "Valid ids here: 1, 2, 3, 4"),
        ("-gpuid GPU-ffff", 3, "there is no GPU GPU-ffff"),
        ("-gpuid 1 -world_size 1 -gpu_ranks 0", 2, "cannot be combined"),
        ("-gpuid 1 -world_size 1", 2, "cannot be combined"),
        ("-world_size 2 -gpu_ranks 2 3", 2, "They do not choose cards"),
        ("-gpuid 1 -gpu_memory 6", 2, "a share of the card up to 1"),
        ("-gpuid 1 -gpu_memory 0.001", 3, "for the CUDA context"),
    ],
)
def test_a_wrong_choice_is_refused(vgpu, tmp_path, options, status, message):
    log = vgpu(*train_command("run/m"), *options.split(), status=status, env=FOUR_CARDS).stderr
    assert message in log
    assert not (tmp_path / "run").exists()


def faults(names):
    return {"ONMT_VGPU_FAULTS": names}


@pytest.mark.parametrize(
    ("env", "cause", "cure"),
    [
        (faults("no_driver"), "no NVIDIA driver", "install the driver"),
        (faults("old_driver"), "driver is too old: it supports CUDA 11.4", "Update the driver"),
        (faults("container"), "container was started without GPUs", "--gpus all"),
        ({"ONMT_VGPU_DEVICES": 0}, "started without GPUs", "srun --gpus"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "set but empty", "Ray"),
        ({"CUDA_VISIBLE_DEVICES": "7"}, "names none of the 2 cards", "unset it"),
        (faults("no_cublaslt"), "cuBLASLt is missing", "pip install nvidia-cublas"),
        (faults("no_nccl"), "NCCL is missing", "pip install nvidia-nccl"),
        (faults("no_nvml"), "NVML is missing", "NVIDIA_DRIVER_CAPABILITIES"),
        (faults("mismatched_driver"), "differ in version", "Reboot"),
        ({"ONMT_VGPU_ARCH": 61}, "card is too old", "Choose another card"),
        (faults("exclusive"), "card is busy", "Choose another card"),
    ],
)
def test_each_cause_is_named_with_its_cure(vgpu, tmp_path, env, cause, cure):
    env = {"ONMT_VGPU_DEVICES": 2} | env
    listing = vgpu("devices", env=env).stdout
    refusal = vgpu(*train_command("m", gpuid="1,2"), status=3, env=env).stderr
    for text in (listing, refusal):
        assert cause in text and cure in text
    assert refusal.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("full", "GPU 1 is busy: other processes leave"),
        ("stub_driver", "Remove the 'stubs' folder"),
        ("wrong_sum", "wrong result in the self-test of the all-reduce"),
    ],
)
def test_the_self_test_finds_what_a_listing_cannot(vgpu, fault, cause):
    env = FOUR_CARDS | faults(fault)
    assert cause in vgpu("devices", "-gpuid", "1,2", status=3, env=env).stderr


def test_a_v100_works_with_cuda_12_and_is_told_so_otherwise(onmt, vgpu, tmp_path):
    """tools/cuda12-check runs this on such a build."""
    env = {"ONMT_VGPU_ARCH": 70, "ONMT_VGPU_TRACE": "trace.json"}
    train = train_command("gpu", gpuid=1, model_dtype=None, self_check="true")
    if "CUDA 12." not in onmt("-version").stdout:
        for text in (vgpu("devices", env=env).stdout, vgpu(*train, status=3, env=env).stderr):
            assert "card is too old" in text and "with a CUDA 12 toolkit" in text
        return

    def assert_fp16():
        card = traced(tmp_path / "trace.json")[1]
        assert card["gemms"] == card["gemms_half"] > card["gemms_unaligned"] == 0

    assert "decoding agrees" in vgpu("devices", "-gpuid", 1, env=env).stdout
    assert "Self-check of GPU 1" in vgpu(*train, env=env).stderr
    assert_fp16()
    onmt(*train_command("cpu"))
    assert losses(tmp_path / "gpu") == pytest.approx(losses(tmp_path / "cpu"), abs=0.005)
    translate = ["translate", "-model", "gpu", "-max_length", 6, "-beam_size", 2]
    lines = "The cat sleeps.\nTwo dogs see a red hat.\n"
    expected = onmt(*translate, "-threads", 1, stdin=lines).stdout
    assert vgpu(*translate, "-gpuid", 1, stdin=lines, env=env).stdout == expected
    assert_fp16()


def test_bf16_needs_a_card_that_has_it(vgpu):
    command = train_command("m", gpuid=1, model_dtype="bf16")
    assert "has no bf16" in vgpu(*command, status=3, env={"ONMT_VGPU_ARCH": 75}).stderr


def test_the_cpu_is_never_used_silently(vgpu):
    log = vgpu(*train_command("a", train_steps=1)).stderr
    assert "WARNING] Running on the CPU although a GPU is visible. -gpuid counts from 1" in log
    command = train_command("b", train_steps=1, gpuid=1, model_dtype="fp16")
    log = vgpu(*command, "-fallback_to_cpu", env=faults("no_driver")).stderr
    assert "Using the CPU instead" in log and "the CPU computes in fp32" in log


def test_the_real_program_explains_hidden_cards(onmt, tmp_path):
    env = {"CUDA_VISIBLE_DEVICES": ""}
    problem = json.loads(onmt("devices", "-json", env=env).stdout)["problem"]
    assert problem in onmt(*train_command("m", gpuid=1), status=3, env=env).stderr
    assert not list(tmp_path.iterdir())


def test_a_trainer_and_five_workers_fit_one_card(vgpu, tmp_path):
    card = 15 << 30
    env = {"ONMT_VGPU_ARCH": 75, "ONMT_VGPU_TRACE": "trace.json"}
    translate = ["translate", "-model", "m", "-gpuid", 1, "-max_length", 2]
    for command, share in ((train_command("m", gpuid=1, train_steps=1), 0.5), (translate, 0.1)):
        vgpu(*command, "-gpu_memory", share, stdin="The cat.\n", env=env)
        assert 0 < traced(tmp_path / "trace.json")[1]["peak_bytes"] <= share * card - (384 << 20)
