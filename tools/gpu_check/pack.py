"""Makes the archive: stripped programs, their libraries except CUDA's, and the check itself."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_check.layout import CORPUS_FILES, PACKED, PROGRAMS, ROOT, SAMPLE, TESTS, TOOLS

NAME = "onmt-gpu-check"
MOST_BYTES = 48 << 20
# These must match the node's own loader.
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|util|resolv)\.so")


def libraries_of(program: Path) -> list[Path]:
    listing = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    found = map(Path, re.findall(r"=> (/\S+)", listing))
    return [library for library in found if not C_LIBRARY.match(library.name)]


def add_program(program: Path, top: Path) -> None:
    copy = top / "bin" / program.name
    subprocess.run(["strip", "-o", copy, program], check=True)
    # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", copy], check=True)
    for library in libraries_of(program):
        shutil.copyfile(library, top / "lib" / library.name)


def stage(top: Path, corpus: Path | None) -> None:
    for folder in ("bin", "lib"):
        (top / folder).mkdir(parents=True)
    for program in (PROGRAMS / "onmt", TESTS / "real_gpu_test"):
        add_program(program, top)
    for script in ("gpu-check", "translate-benchmark", "lib/measured_process.py", "lib/served.py"):
        shutil.copy(TOOLS / script, top / script)
    shutil.copy(ROOT / "LICENSE", top)
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(TOOLS / "gpu_check", top / "gpu_check", ignore=skipped)
    shutil.copytree(SAMPLE, top / "data", ignore=skipped)
    if corpus:
        (top / "corpus").mkdir()
        for name in CORPUS_FILES:
            shutil.copyfile(corpus / name, top / "corpus" / name)


def pack(options: argparse.Namespace) -> int:
    if PACKED:
        sys.exit("gpu-check: pack needs the repository")
    if not options.no_build:
        setup = "source tools/lib/setup.sh; install_debian_packages debian-package; tools/build"
        env = {**os.environ, "ONMT_TARGETS": "onmt real_gpu_test"}
        if subprocess.run(["bash", "-ec", setup], cwd=ROOT, env=env).returncode != 0:
            sys.exit("gpu-check: the build failed. It needs a CUDA toolkit")
    if not (TESTS / "real_gpu_test").exists():
        sys.exit(f"gpu-check: {TESTS} has no real_gpu_test; building it needs a CUDA toolkit")

    output = options.output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        stage(Path(folder) / NAME, options.corpus)
        subprocess.run(
            ["tar", "--owner=0", "--group=0", "-cJf", output, "-C", folder, NAME],
            env={**os.environ, "XZ_OPT": f"-{options.level} -T0"},
            check=True,
        )
    size = output.stat().st_size
    print(f"{output}: {size / 2**20:.1f} MiB. On the GPU node:")
    print(f"  tar xf {output.name} && {NAME}/gpu-check")
    if size > MOST_BYTES:
        sys.exit(f"gpu-check: that is over {MOST_BYTES >> 20} MiB; pack fewer architectures")
    return 0
