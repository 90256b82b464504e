"""Fixtures for the tests that run the built programs.

ONMT_BIN names the folder of programs; the default is build/bin.
"""

import fcntl
import json
import os
import re
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("ONMT_BIN", ROOT / "build" / "bin")).resolve()
SAMPLE = ROOT / "data"
# What a CI machine may lack.
MAY_SKIP = re.compile("real GPU|CUDA toolkit|ONMT_LARGE_TESTS")

# Tests run side by side, and spinning threads would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# No time limit: a test that imitates a Slurm job must not make `train` ask a real squeue.
os.environ["SLURM_JOB_END_TIME"] = "0"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a comparison with a peer or with reference data must run, so skipping it fails."""
    report = yield
    if os.environ.get("CI") and report.skipped and not MAY_SKIP.search(str(report.longrepr)):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


class Program:
    """Runs a program in `folder` and checks its exit status, unless `status` is None.

    Arguments may be paths or numbers. Text goes in and out as UTF-8, with line ends untouched;
    if `stdin` is bytes, the output is bytes too.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.path = PROGRAMS / name
        self.folder = folder

    def __call__(
        self,
        *arguments: object,
        status: int | None = 0,
        stdin: str | bytes = "",
        env: Mapping[str, object] | None = None,
        cwd: Path | None = None,
        timeout: float = 300,
    ) -> subprocess.CompletedProcess:
        result = subprocess.run(
            [self.path, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            cwd=cwd or self.folder,
            timeout=timeout,
            check=False,
        )
        log = result.stderr.decode(errors="replace")
        assert status in (None, result.returncode), f"exit status {result.returncode}:\n{log}"
        if isinstance(stdin, str):
            result.stdout, result.stderr = result.stdout.decode(errors="replace"), log
        return result


def downloaded(name: str, *wanted: str) -> Path:
    """The folder of a published model, with the files that match the `wanted` patterns."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(wanted)))
    except OSError as fault:
        pytest.skip(f"{name} cannot be downloaded: {fault}")


@pytest.fixture(scope="session")
def root() -> Path:
    """The top of the repository."""
    return ROOT


@pytest.fixture(scope="session")
def programs() -> Path:
    """The folder that holds onmt, its links and onmt-vgpu."""
    return PROGRAMS


@pytest.fixture(scope="session")
def sample() -> Path:
    """The folder of the sample corpus: {train,valid,test}.{en,de}."""
    return SAMPLE


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of reference data beside the repository, or ONMT_SHARED."""
    folder = Path(os.environ.get("ONMT_SHARED", ROOT.parent / "shared"))
    if not folder.is_dir():
        pytest.skip(f"no reference data in {folder}")
    return folder.resolve()


@pytest.fixture
def program(tmp_path: Path) -> Callable[[str], Program]:
    """Any program or link by name, run in the test's own folder."""
    return lambda name: Program(name, tmp_path)


@pytest.fixture
def onmt(tmp_path: Path) -> Program:
    return Program("onmt", tmp_path)


@pytest.fixture
def vgpu(tmp_path: Path) -> Program:
    if not (PROGRAMS / "onmt-vgpu").exists():
        pytest.skip("the virtual GPU is built only where there is a CUDA toolkit")
    return Program("onmt-vgpu", tmp_path)


@pytest.fixture(scope="session")
def once(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """once(name, make) calls make(folder) once per test run, in whichever worker asks first."""
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent

    def made(name: str, make: Callable[[Path], object]) -> Path:
        folder, done = base / name, base / f"{name}.done"
        with (base / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                folder.mkdir(exist_ok=True)
                make(folder)
                done.touch()
        return folder

    return made


@pytest.fixture(scope="session")
def sample_model(once: Callable[..., Path]) -> Path:
    """The prefix of a finished run of data/sample.yaml. Tests must not change its files."""

    def train(folder: Path) -> None:
        options = ["-config", "data/sample.yaml", "-save_model", folder / "m", "-threads", 1]
        Program("onmt", ROOT)("train", *options)

    return once("sample_model", train) / "m"


@pytest.fixture(scope="session")
def family_folder(once: Callable[..., Path]) -> Callable[[str], Path]:
    """A small Hugging Face folder, by a name in family_folders.DIRECTIONS. Do not change it."""
    from family_folders import build_family_folder

    return lambda name: once(f"family-{name}", lambda f: build_family_folder(f, SAMPLE, name))


@pytest.fixture(scope="session")
def marian_folder(once: Callable[..., Path]) -> Callable[[bool], Path]:
    """A small MarianMT folder, with separate vocabularies or not. Do not change it."""
    from marian_folder import build_marian_folder

    return lambda apart: once(f"marian-{apart}", lambda f: build_marian_folder(f, SAMPLE, apart))


@pytest.fixture(scope="session")
def model_with_nan(once: Callable[..., Path], sample_model: Path) -> Path:
    """The sample model, which yields NaN for a source with the word "cat"."""
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    def damage(folder: Path) -> None:
        path = f"{sample_model}_last.safetensors"
        tensors = {name: t for name, t in load_file(path).items() if "training/" not in name}
        metadata = safe_open(path, "np").metadata()
        metadata = {key: text for key, text in metadata.items() if not key.startswith("checksum")}
        metadata["model"] = json.dumps(
            json.loads(metadata["model"]) | {"share_embeddings": ["false"]}
        )
        table = "embeddings.make_embedding.emb_luts.0.weight"
        tensors[f"decoder.{table}"] = tensors[f"encoder.{table}"].copy()
        tokens = tensors["text/src_tokens"].tobytes().decode().split("\n")
        tensors[f"encoder.{table}"][tokens.index("6:▁cat"), 0] = float("nan")
        save_file(tensors, folder / "m.safetensors", metadata)

    return once("model_with_nan", damage) / "m.safetensors"


@pytest.fixture(scope="session")
def shortlisted_model(once: Callable[..., Path], sample_model: Path) -> Path:
    """The sample model with a shortlist of a few words for each token."""

    def learn(folder: Path) -> None:
        text = ["-src", SAMPLE / "train.en", "-tgt", SAMPLE / "train.de"]
        sizes = ["-common_words", 20, "-translations", 6, "-threads", 1]
        Program("onmt", folder)(
            "shortlist", "-model", sample_model, *text, *sizes, "-output", "m.safetensors"
        )

    return once("shortlisted_model", learn) / "m.safetensors"
