"""Tokens and ids equal those of pyonmttok, subword-nmt, SentencePiece and Hugging Face."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("part", ["onmt_tokenize", "bpe", "sentencepiece", "marian", "encoders"])
def test_tokens_equal_the_peers(part, root, programs, sample):
    probe = programs.parent / "test-bin" / "text-probe"
    command = [sys.executable, root / "tools" / "tokenizer-parity", "--probe", probe]
    command += ["--only", part, "--lines", "20", "--mixtures", "300"]
    result = subprocess.run(
        [*command, sample / "train.en", sample / "train.de"], capture_output=True, text=True
    )
    if part == "encoders" and "LocalEntryNotFoundError" in result.stderr:
        pytest.skip("the tokenisers cannot be downloaded")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "same: " in result.stdout
