"""The steps that judge results."""

from __future__ import annotations

import json
import os
import re
import shutil
import time
from pathlib import Path

from gpu_check.layout import PACKED_CORPUS, SAMPLE, TESTS
from gpu_check.session import Ended, Failed, Session, Skipped

# Constant SGD shows a wrongly scaled gradient, which Adam would hide.
SHORT_RUN = """-preset tiny -seed 1 -vocab_size 500 -layers 1 -hidden_size 30 -heads 3
    -transformer_ff 50 -dropout 0.1 -attention_dropout 0.1 -optim sgd -decay_method none
    -learning_rate 0.5 -max_grad_norm 0 -batch_type sents -batch_size 8 -batch_size_multiple 8
    -report_every 1 -threads 1"""
SAMPLE_TEXT = ("-train_src", SAMPLE / "train.en", "-train_tgt", SAMPLE / "train.de")
LOSS_TOLERANCE = 0.02
LEAST_BLEU = 37


def losses_of(prefix: Path) -> list[float]:
    lines = Path(f"{prefix}_metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["xent"] for line in lines]


def short_run(session: Session, name: str, options: str = "") -> list[float]:
    """Its losses. A run that is already finished is not repeated."""
    run = f"-train_steps {session.short_steps} -save_model {name}"
    ended = session.onmt("train", SHORT_RUN, *SAMPLE_TEXT, run, options)
    if "-gpuid" in options and "already finished" not in ended.log:
        expect_tuned_path(session, ended, graphs="-cuda_graphs false" not in options)
    return losses_of(session.folder / name)


def expect_tuned_path(
    session: Session, training: Ended, graphs: bool = True, half: str | None = "fp16"
) -> None:
    """A run that fell back to a slower path would agree with the CPU all the same."""
    proof = re.search(r"Self-check of .* passed.*", training.log)
    session.expect(proof is not None, proof[0] if proof else "the run checks its card")
    if graphs:
        replays = "a replayed graph gives the same" in training.log
        session.expect(replays and "without CUDA graphs" not in training.log, "graphs are replayed")
    if half:
        share = re.search(rf"Tensor Cores: ([\d.]+)% of {half}", training.log)
        holds = share is not None and float(share[1]) >= 90
        session.expect(holds, f"{half} GEMMs run on Tensor Cores")


def expect_close(session: Session, ours: list[float], theirs: list[float], what: str) -> None:
    gaps = [abs(a - b) for a, b in zip(ours, theirs)]  # noqa: B905
    holds = len(ours) == len(theirs) and all(gap <= LOSS_TOLERANCE for gap in gaps)
    session.expect(holds, f"{what} within {LOSS_TOLERANCE} (the largest gap is {max(gaps):.5f})")


def devices(session: Session) -> None:
    session.quote(session.onmt("-version").out + session.onmt("devices").out)
    inventory = session.onmt_json("devices")
    if inventory["problem"]:
        raise Failed(inventory["problem"])
    session.visible_cards = inventory["devices"]
    usable = {card["gpuid"]: card for card in inventory["devices"] if not card["problem"]}
    chosen = session.options.gpuid or list(usable)
    if not chosen or not set(chosen) <= set(usable):
        raise Failed(f"the cards that can be used are {list(usable)}")
    session.cards = [usable[gpuid] for gpuid in chosen]
    tested = session.onmt_json("devices -timeout 15 -gpuid", *chosen)["self_test"]
    findings = tested.get("findings", [])
    session.quote("\n".join(findings))
    holds = len(findings) == tested["ranks"] == len(chosen)
    session.expect(holds, f"{len(chosen)} card(s) pass the self-check and sum with each other")


def cpu_training(session: Session) -> None:
    losses = short_run(session, "cpu")
    fall = f"from {losses[0]:.2f} to {losses[-1]:.2f}"
    session.expect(losses[-1] < losses[0] - 0.2, f"the loss falls on the CPU, {fall}")


def run_tests(session: Session, wrapper: list[object], only: str, quick: bool) -> Ended:
    """Runs the back end's cases on the card. A test that is skipped counts as failed."""
    program = TESTS / "real_gpu_test"
    if session.options.rehearse:
        program, only, quick = TESTS / "rehearsed_gpu_test", only.replace(".*", ".Gemm"), True
    results = session.folder / "tests.json"
    results.unlink(missing_ok=True)
    flags = f"--gtest_brief=1 --gtest_filter={only} --gtest_output=json:{results.name}"
    env = {**session.on_card(), "ONMT_CASE": "", "ONMT_SMALL_CASES": "1" if quick else ""}
    ended = session.run(*wrapper, program, flags, env=env, accept=range(256))
    if wrapper and "Device not supported" in ended.out:
        raise Skipped("this compute-sanitizer does not support the card")
    suites = json.loads(results.read_text())["testsuites"] if results.exists() else []
    tests = [test for suite in suites for test in suite["testsuite"]]
    passed = sum(test["result"] == "COMPLETED" and "failures" not in test for test in tests)
    holds = ended.status == 0 and 0 < passed == len(tests)
    if not holds:
        session.quote("\n".join((ended.out + ended.log).splitlines()[-40:]))
    session.expect(holds, f"{passed} of the {len(tests)} tests of {only} pass")
    return ended


def backend_tests(session: Session) -> None:
    for dtype in ("Fp16", "Bf16", "Fp32"):
        if dtype != "Bf16" or "bf16" in session.card["tensor_cores"]:
            run_tests(session, [], f"{dtype}*.*", quick=False)


def sanitizer(session: Session) -> None:
    session.require_gpu()
    program = os.environ.get("ONMT_SANITIZER")
    if program is None and not session.options.rehearse:
        toolkits = sorted(Path("/usr/local").glob("cuda*/bin/compute-sanitizer"))
        program = shutil.which("compute-sanitizer") or next(map(str, toolkits), None)
    if program is None:
        raise Skipped("compute-sanitizer is not installed, or has no real card to watch")
    for tool in ("memcheck", "synccheck", "racecheck"):
        # Only our own kernels: cuBLAS's would take most of the time.
        flags = f"--tool {tool} --kernel-name kns=onmt --error-exitcode 99"
        report = run_tests(session, [Path(program), flags], "Fp16.*", quick=True).out
        clean = re.search(r"SUMMARY: 0 (errors|hazards)", report) is not None
        session.expect(clean, f"compute-sanitizer's {tool} finds nothing")


def gpu_training(session: Session) -> None:
    half = f"-gpuid {session.card['gpuid']}"
    replayed = short_run(session, "replayed", half)
    session.model = session.folder / "replayed", SAMPLE / "test.en"
    expect_close(session, replayed, short_run(session, "cpu"), "fp16 follows the CPU's loss")
    eager = short_run(session, "eager", f"{half} -cuda_graphs false")
    session.expect(eager == replayed, "graph replay gives the same losses as eager execution")
    if len(session.cards) < 2:
        return
    pair = f"-gpuid {session.cards[0]['gpuid']},{session.cards[1]['gpuid']}"
    expect_close(
        session,
        short_run(session, "two", pair),
        short_run(session, "accumulated", f"{half} -accum_count 2"),
        "two cards follow one card that accumulates",
    )


def cudnn(session: Session) -> None:
    recipe = f"""-gpuid {session.card["gpuid"]} -model_dtype fp16 -attention_dropout 0
        -hidden_size 128 -heads 2 -train_steps 8 -attention_backend"""
    command = ("train", SHORT_RUN, *SAMPLE_TEXT, "-save_model cudnn", recipe, "cudnn")
    ended = session.onmt(*command, accept=(0, 2))
    if ended.status == 2:
        reason = ended.log.strip().splitlines()[-1].split("] ", 1)[-1]
        # cuDNN has a repeatable backward pass for packed sentences from Hopper on.
        excused = session.card["arch"] < 90 or "is missing" in reason or "built without" in reason
        raise Skipped(reason) if excused else Failed(reason)
    session.expect("cuDNN agrees with our kernels" in ended.log, "cuDNN's attention is used")
    native = short_run(session, "native", f"{recipe} native")
    expect_close(session, losses_of(session.folder / "cudnn"), native, "cuDNN follows our kernels")


def multi30k(session: Session) -> None:
    card = f"-gpuid {session.card['gpuid']}"
    corpus = (session.options.corpus or PACKED_CORPUS).resolve()
    if not corpus.is_dir():
        raise Skipped("no corpus was packed or given with --corpus")
    text: list[object] = []
    for option, part in (("train", "train"), ("valid", "val")):
        text += [f"-{option}_src", corpus / f"{part}.en", f"-{option}_tgt", corpus / f"{part}.de"]
    toy = (
        f"{SHORT_RUN} -train_steps 1 -valid_samples 0 -valid_metrics none"
        if session.options.rehearse
        else ""
    )
    # It pauses in time to be scored, rather than being killed.
    limit = f"-max_time {max(session.deadline - time.monotonic() - 10, 5):.0f}s"
    recipe = f"{card} -seed 1 -save_model multi30k {limit} {toy}"
    trained = session.onmt("train", *text, recipe, accept=(0, 75))
    session.quote("\n".join(trained.log.splitlines()[-8:]))
    expect_tuned_path(session, trained)
    session.model = session.folder / "multi30k", corpus / "test2016.en"
    search = "-max_length 3 -beam_size 1" if toy else ""
    session.onmt(
        "translate -model multi30k -output test.de", card, search, "-src", session.model[1]
    )
    bleu = session.onmt_json("evaluate -hyp test.de -ref", corpus / "test2016.de")["bleu"]
    session.say(f"BLEU {bleu:.2f} on test2016 after {trained.seconds:.0f} s of training in fp16.")
    session.expect(trained.status == 0, "training finishes in the time left (see --minutes)")
    if toy:
        return
    session.expect(bleu >= LEAST_BLEU, f"BLEU is at least {LEAST_BLEU}")
    if (reference := session.options.cpu_bleu) is not None:
        session.expect(bleu >= reference - 0.5, f"BLEU is at most 0.5 below the CPU's {reference}")


def unlisted_cards(session: Session) -> None:
    session.require_gpu()
    if len(session.visible_cards) < 2:
        raise Skipped("there is one card")
    # Stray contexts land on the first card, so it is the one to leave out.
    listed = [card["gpuid"] for card in session.cards if card["gpuid"] != 1][-2:] or [1]
    before = session.onmt_json("devices")["devices"]
    seen = [before]
    command = ("train", SHORT_RUN, *SAMPLE_TEXT, "-save_model unlisted -self_check false")
    steps = 1 if session.options.rehearse else 1000
    session.onmt(
        *command,
        f"-train_steps {steps} -report_every 100 -learning_rate 0.01 -gpuid",
        *listed,
        env={"ONMT_VGPU_TRACE": "trace.json"},
        meanwhile=lambda: seen.append(session.onmt_json("devices")["devices"]),
    )
    if session.options.rehearse:
        # One process cannot see another's virtual cards, so the emulator's own count stands in.
        traced = json.loads((session.folder / "trace.json").read_text())["devices"]
        opened = [card["gpuid"] for card in traced if card["contexts"]]
        session.expect(opened == sorted(listed), "only the listed cards get a context")
        return
    add_row = session.table("-gpuid", "Listed", "Most MiB added", "Most processes added")
    added = {}
    for index, card in enumerate(before):
        size, processes = (
            max(cards[index][name] for cards in seen) - card[name]
            for name in ("used_bytes", "processes")
        )
        added[card["gpuid"]] = size >> 20
        add_row(card["gpuid"], "yes" if card["gpuid"] in listed else "no", size >> 20, processes)
    # A context takes hundreds of MiB, and NVML's own bookkeeping a few.
    session.expect(all(added[gpuid] > 64 for gpuid in listed), "the listed cards show our memory")
    others = [size for gpuid, size in added.items() if gpuid not in listed]
    session.expect(max(others) < 16, "the others gain none (other users' jobs would count too)")
