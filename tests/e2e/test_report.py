"""`onmt report` as a browser sees it, and TensorBoard's view of a run."""

import json
import math
import shutil
import subprocess

import pytest
from lxml import html

MARKUP = "<script>document.title = 'ran'</script> <img src=x> &amp; </table> <!-- \"größe\""


def write_run(path, steps, restart_after=math.inf):
    with path.open("w") as file:
        for step in range(100, steps + 1, 100):
            loss = 2 + 6 / (1 + step / 500)
            common = {"step": step, "xent": loss, "seconds": step / 2}
            train = {
                "kind": "train",
                "job": 1 + (step > restart_after),
                "learning_rate": min(step / 1e6, 0.03 / math.sqrt(step)),
                "tgt_tokens_per_s": 12000,
                "compute": 0.75,
                "data_wait": 0.25,
            }
            print(json.dumps(common | train), file=file)
            if step % 1000 == 0:
                samples = [{"source": MARKUP, "translation": f"at {step}", "reference": "Haus"}]
                valid = {"kind": "valid", "bleu": 10 * (6 - loss), "samples": samples}
                print(json.dumps(common | valid), file=file)


def rows_of(page, table):
    rows = page.xpath(f"//*[@id='{table}']//tr[td]")
    return [[cell.text_content().strip() for cell in row] for row in rows]


@pytest.fixture
def browse(tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")

    def document(page):
        flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}/user"]
        # The page is a file, and the browser gets no other address.
        flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command = ["chromium", *flags, "--dump-dom", page.as_uri()]
        result = subprocess.run(command, capture_output=True, check=True, timeout=120)
        return html.fromstring(result.stdout.decode())

    return document


def test_runs_are_compared_and_their_text_stays_text(onmt, browse, tmp_path):
    write_run(tmp_path / "a_metrics.jsonl", 5000, restart_after=2000)
    write_run(tmp_path / "<b>_metrics.jsonl", 3000)
    onmt("report", "-model", "a", "<b>", "-output", "page.html")
    page = browse(tmp_path / "page.html")

    assert page.findtext(".//title") == "Training report"
    assert page.xpath("//script | //img | //b | //*[@src or @href]") == []
    assert rows_of(page, "runs") == [
        ["a", "not recorded", "5000", "41m40s", "", "1", "12k"],
        ["<b>", "not recorded", "3000", "25m00s", "", "0", "12k"],
    ]
    assert rows_of(page, "scores") == [
        ["a", "valid", "2.545 at step 5000", "34.55 at step 5000", ""],
        ["<b>", "valid", "2.857 at step 3000", "31.43 at step 3000", ""],
    ]
    assert [len(chart.findall(".//polyline")) for chart in page.iter("svg")] == [2] * 5
    assert page.xpath("//*[@class='restart']/title/text()") == ["restart after step 2000"] * 5
    assert "data wait 25.0%" in page.text_content()
    newest = page.xpath("(//details[@open])[1]//td")
    assert [cell.text_content() for cell in newest] == [MARKUP, "at 5000", "Haus"]


def test_each_validation_set_has_its_scores_and_curves(onmt, tmp_path):
    records = [
        {"kind": "valid", "set": name, "step": step, "xent": 9 / step, "chrf": chrf * step}
        | {"recipe": {MARKUP: MARKUP}, "train_steps": 8, "flop": 3.75e14 * step}
        for step in (1, 2)
        for name, chrf in (("valid", 10), (MARKUP, 20))
    ]
    (tmp_path / "m.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    page = html.fromstring(onmt("report", "-model", "m.jsonl").stdout)
    assert page.xpath("//script | //img") == []
    assert rows_of(page, "runs")[0][1:5] == ["unfinished, 25% of 8 steps", "2", "", "0.75 PFLOP"]
    scores = [(row[1], row[4]) for row in rows_of(page, "scores")]
    assert scores == [("valid", "20 at step 2"), (MARKUP, "40 at step 2")]
    assert {"Validation chrF: valid", f"Validation chrF: {MARKUP}"} <= set(
        page.xpath("//h3/text()")
    )
    assert rows_of(page, "recipe") == [[f"-{MARKUP}", MARKUP]]


def test_a_long_run_in_progress_makes_a_small_page(onmt, tmp_path):
    write_run(tmp_path / "m_metrics.jsonl", 500_000)
    with (tmp_path / "m_metrics.jsonl").open("a") as file:
        file.write('{"kind": "train", "step": 500100, "xent": null}\n{"kind": "tra')
    page = onmt("report", "-model", "m").stdout
    assert "<td>500100<" in page and "nan" not in page and len(page) < 100_000


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no record yet"), ('\n{"kind": "train"}\n', "m.jsonl:2: "), ("[1]\n", "m.jsonl:1: ")],
)
def test_a_file_that_is_not_metrics_is_refused(onmt, tmp_path, content, message):
    (tmp_path / "m.jsonl").write_text(content)
    assert message in onmt("report", "-model", "m.jsonl", "-output", "p.html", status=2).stderr
    assert not (tmp_path / "p.html").exists()


def test_a_resumed_run_in_the_report_and_in_tensorboard(onmt, root, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    line = ["-config", "data/sample.yaml", "-save_model", tmp_path / "m", "-report_every", 2]
    line += ["-valid_steps", 4, "-valid_metrics", "BLEU", "-threads", 1]
    line += ["-tensorboard", "-tensorboard_log_dir", tmp_path / "board"]
    for steps in [4, 8]:
        onmt("train", *line, "-train_steps", steps, cwd=root)

    page = html.fromstring(onmt("report", "-model", "m").stdout)
    assert set(page.xpath("//*[@class='restart']/title/text()")) == {"restart after step 4"}
    assert {"Validation BLEU", "Learning rate"} <= set(page.xpath("//h3/text()"))
    assert rows_of(page, "runs")[0][1] == "finished, by -train_steps"
    recipe = dict(rows_of(page, "recipe"))
    assert (recipe["-preset"], recipe["-train_steps"], recipe["-hidden_size"]) == (
        "tiny",
        "8",
        "64",
    )
    assert "compute 0.0%" not in page.text_content()
    assert (root / "data" / "valid.en").read_text().splitlines()[0] in page.xpath("//td/text()")

    (folder,) = {file.parent for file in (tmp_path / "board").rglob("*tfevents*")}
    board = EventAccumulator(str(folder)).Reload()
    records = map(json.loads, (tmp_path / "m_metrics.jsonl").read_text().splitlines())
    losses = {record["step"]: record["xent"] for record in records if record["kind"] == "train"}
    assert [event.step for event in board.Scalars("progress/xent")] == [2, 4, 6, 8]
    assert [event.value for event in board.Scalars("progress/xent")] == pytest.approx(
        list(losses.values())
    )
    tags = [f"progress/{name}" for name in ["ppl", "accuracy", "tgtper", "lr"]]
    assert {*tags, "valid/xent", "valid/ppl", "valid/BLEU"} <= set(board.Tags()["scalars"])
