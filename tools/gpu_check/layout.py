"""Where things are, in the repository and in an unpacked archive."""

import os
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1]
PACKED = (TOOLS / "bin" / "onmt").exists()
ROOT = TOOLS if PACKED else TOOLS.parent
PROGRAMS = (
    ROOT / "bin" if PACKED else Path(os.environ.get("ONMT_BIN", ROOT / "build/bin")).resolve()
)
TESTS = PROGRAMS if PACKED else PROGRAMS.parent / "test-bin"
SAMPLE = ROOT / "data"
PACKED_CORPUS = ROOT / "corpus"
CORPUS_FILES = [f"{part}.{side}" for part in ("train", "val", "test2016") for side in ("en", "de")]
