"""Cleaning a corpus as docs/guides/filtering.md shows it."""

import os
import re
import subprocess
import sys


def test_scores_find_swapped_targets_and_the_documented_lines_drop_them(
    root, programs, sample, tmp_path
):
    scorer = "-hidden_size 32 -transformer_ff 64 -layers 1 -vocab_size 500 -dropout 0"
    scorer += " -tokens_per_update 512 -learning_rate 0.01 -warmup_steps 50 -train_steps 500"
    command = [sys.executable, root / "tools" / "filter-benchmark", "--onmt", programs / "onmt"]
    command += [sample / "train.en", sample / "train.de", tmp_path, "--only", "score"]
    subprocess.check_call([*command, f"--train={scorer} -threads 1", "--infer=-threads 1"])

    (tmp_path / "noisy.en").symlink_to(sample / "train.en")
    (tmp_path / "damaged.txt").rename(tmp_path / "noisy.de")
    (tmp_path / "run").symlink_to(tmp_path)
    page = (root / "docs" / "guides" / "filtering.md").read_text()
    script = "".join(re.findall(r"```sh\n((?:half|limit)=.*?)```", page, re.DOTALL))
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    subprocess.check_call(["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=environment)

    def pairs(prefix):
        sides = [prefix.with_suffix(suffix).read_text().splitlines() for suffix in (".en", ".de")]
        return list(zip(*sides, strict=True))

    sound, kept = set(pairs(sample / "train")), pairs(tmp_path / "clean")
    assert 2990 <= len(kept) <= 3000
    assert sum(pair not in sound for pair in kept) <= 40
