"""A checkpoint of each format version, as the first release that wrote it did. Never remake one."""

import json
import shutil
from pathlib import Path

import pytest

FOLDERS = sorted(Path(__file__).parent.glob("format_*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_still_scores_translates_and_resumes(folder, onmt, tmp_path):
    """expected.json is from that release too; after_step_6 is of a run that was never stopped."""
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    expected = json.loads((folder / "expected.json").read_text("utf-8"))

    def scores(model: str) -> list[float]:
        lines = onmt("score", "-model", model, "-src", "train.en", "-tgt", "train.de").stdout
        return [float(line.split()[0]) for line in lines.splitlines()]

    assert scores("m_step_3.safetensors") == pytest.approx(expected["scores"], abs=1e-3)
    search = ["-beam_size", 1, "-max_length", 4, "-src", "train.en"]
    assert onmt("translate", "-model", "m", *search).stdout.splitlines() == expected["greedy"]
    log = onmt("train", "-config", "train.yaml", "-train_steps", 6, "-threads", 1).stderr
    assert "Resuming the run m after step 3" in log
    assert scores("m_step_6.safetensors") == pytest.approx(expected["after_step_6"], abs=0.01)
