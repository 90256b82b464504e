"""translate, score and embed on the virtual GPU, against the CPU."""

import json
import re

import pytest

SEARCHES = {
    "greedy": "-beam_size 1",
    "beams": "-beam_size 3 -n_best 2 -min_length 6 -max_length 10",
    "prefixes": "-beam_size 2 -tgt prefixes -tgt_file_prefix",
    "samples": "-beam_size 3 -n_best 3 -random_sampling_topp 0.9 -random_sampling_temp 2 -seed 3 "
    "-max_length 7",
    "one_step_at_a_time": "-beam_size 2 -block_ngram_repeat 2 -report_align -max_length 5",
}


@pytest.fixture
def compare(onmt, vgpu, sample_model, sample, tmp_path):
    """Checks that both back ends print the same words and close numbers. Returns the trace."""
    for name, language in (("src", "en"), ("tgt", "de")):
        lines = (sample / f"test.{language}").read_text().splitlines()[:6]
        (tmp_path / name).write_text("\n".join(lines))
    (tmp_path / "prefixes").write_text("Der\n\nDie Katze und der\nx\n\nEin\n")
    number = re.compile(r"-?\d+\.\d+(?:e-\d+)?")

    def run(command, options, devices, tolerance=1e-4, precision="fp32") -> list[dict]:
        arguments = [command, "-model", sample_model, "-src", "src", *options.split()]
        cpu = onmt(*arguments, "-threads", 1).stdout
        env = {"ONMT_VGPU_DEVICES": 4, "ONMT_VGPU_TRACE": "trace.json"}
        gpu = vgpu(*arguments, "-precision", precision, *devices.split(), env=env).stdout
        assert cpu.count("\n") >= 6
        assert number.sub("", gpu) == number.sub("", cpu)
        ours, expected = (list(map(float, number.findall(text))) for text in (gpu, cpu))
        assert ours == pytest.approx(expected, abs=tolerance)
        return json.loads((tmp_path / "trace.json").read_text())["devices"]

    return run


@pytest.mark.parametrize("search", SEARCHES)
def test_searches_match_the_cpu(compare, search):
    compare("translate", f"-with_score {SEARCHES[search]}", "-gpuid 1 -batch_size 2")


@pytest.mark.parametrize("beam", [1, 4])
def test_the_device_takes_four_steps_for_each_look_by_the_host(compare, beam):
    short, long = (
        compare("translate", f"-beam_size {beam} -min_length {n} -max_length {n}", "-gpuid 1")[0]
        for n in (4, 12)
    )
    assert long["graph_launches"] - short["graph_launches"] == 2
    assert long["host_syncs"] - short["host_syncs"] == 2
    assert long["kernel_launches"] == short["kernel_launches"]


def test_three_cards_share_the_input_in_order(compare):
    trace = compare("translate", "-beam_size 2 -with_score", "-gpuid 1,2,4")
    assert [card["graph_launches"] > 0 for card in trace] == [True, True, False, True]
    assert trace[2]["contexts"] == 0


def test_by_default_translation_runs_on_aligned_half_gemms(compare):
    card = compare("translate", "-beam_size 2 -with_score", "-gpuid 1", 0.01, precision="")[0]
    assert card["gemms_half"] == card["gemms"] > 0
    assert card["gemms_unaligned"] == 0


@pytest.mark.parametrize("search", ["beams", "prefixes", "samples"])
def test_a_shortlist_matches_the_cpu(compare, shortlisted_model, search):
    options = f"-model {shortlisted_model} -with_score {SEARCHES[search]}"
    compare("translate", options, "-gpuid 1 -batch_size 2")


def test_a_model_that_yields_nan_fails(vgpu, model_with_nan):
    result = vgpu("translate", "-model", model_with_nan, "-gpuid", 1, "-beam_size", 2,
                  stdin="The dog sleeps.\nThe cat sleeps.\n", status=1)  # fmt: skip
    assert "line 2: the model's scores are not finite" in result.stderr
    assert result.stdout.count("\n") == 1


def test_scores_match_the_cpu_in_fp32_by_default(compare):
    trace = compare("score", "-tgt tgt", "-gpuid 2,3", precision="")
    assert trace[1]["gemms"] > trace[1]["gemms_half"] == 0


def test_translation_keeps_within_its_share_of_the_card(compare):
    trace = compare("translate", "-beam_size 2", "-gpuid 1 -gpu_memory 600M")
    assert 0 < trace[0]["peak_bytes"] <= 600 << 20


def test_embedding_keeps_within_its_share_of_the_card(compare):
    trace = compare("embed", "", "-gpuid 2 -gpu_memory 600M -precision fp16", 0.02)
    assert 0 < trace[1]["peak_bytes"] <= 600 << 20
    compare("embed", "-tgt tgt -similarity", "-gpuid 1,2")
