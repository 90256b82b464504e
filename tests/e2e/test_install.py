"""The installed program, away from the checkout."""

import re
import subprocess
from pathlib import Path

import pytest


def output_of(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


@pytest.fixture(scope="session")
def packages(once, programs):
    config = programs.parent / "CPackConfig.cmake"
    return once("packages", lambda folder: output_of("cpack", "--config", config, "-B", folder))


def check_installation(prefix):
    assert (prefix / "share/man/man1/onmt.1").read_text().startswith(".TH ONMT 1")
    assert "complete " in (prefix / "share/bash-completion/completions/onmt_train").read_text()
    assert (prefix / "share/doc/onmt/docs/reference/options.md").exists()
    assert not (prefix / "bin/onmt-vgpu").exists()

    data = prefix / "share/onmt/data"
    train = f"""onmt-train -train_src {data}/valid.en -train_tgt {data}/valid.de
        -valid_src {data}/test.en -valid_tgt {data}/test.de -train_steps 1 -threads 1 -layers 1
        -batch_size 8 -batch_type sents -save_model run/ende -log_level ERROR"""
    translate = f"""onmt-translate -model run/ende -src {data}/test.en -output test.de
        -beam_size 1 -max_length 3 -threads 1 -log_level ERROR"""
    for command in [train, translate]:
        output_of(*command.split(), cwd=prefix, env={"PATH": str(prefix / "bin")})
    assert (prefix / "test.de").read_bytes().count(b"\n") == 100


def test_cmake_install(programs, tmp_path):
    output_of("cmake", "--install", programs.parent, "--prefix", tmp_path)
    check_installation(tmp_path)


@pytest.fixture
def unpacked(packages, tmp_path):
    (tarball,) = packages.glob("*.tar.gz")
    output_of("tar", "-xf", tarball, "-C", tmp_path, "--strip-components=1")
    return tmp_path


def system_libraries_used(prefix):
    """Those that bin/onmt starts, by the loader's own account."""
    command = [prefix / "bin/onmt-train", "-help"]
    run = subprocess.run(command, env={"LD_DEBUG": "libs"}, capture_output=True, text=True)
    assert run.stdout.startswith("Usage: onmt train")
    started = re.findall(r"calling init: (\S+)", run.stderr.rsplit("find library=libfmt")[-1])
    assert any("libfmt" in path for path in started)
    used = {path.split("/")[-1].split(".")[0] for path in started if str(prefix) not in path}
    if Path("/dev/infiniband").is_dir():
        used -= {"libibverbs", "libnl-3", "libnl-route-3"}
    return used


def test_the_tarball_uses_only_the_systems_c_library(unpacked):
    used = {name for name in system_libraries_used(unpacked) if not name.startswith("ld-linux")}
    assert {"libc"} <= used <= {"libc", "libm", "libdl", "librt", "libpthread"}
    assert (unpacked / "share/doc/onmt/licences/libc6").exists()
    check_installation(unpacked)


def test_the_tarball_runs_where_the_systems_c_library_cannot_start_it(unpacked):
    output_of("patchelf", "--set-interpreter", "/absent", unpacked / "libexec/onmt/onmt")
    assert system_libraries_used(unpacked) == set()
    check_installation(unpacked)


def test_the_debian_package(packages, tmp_path):
    (package,) = packages.glob("*.deb")
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libsentencepiece" in depends and "cuda" not in depends
    output_of("dpkg-deb", "--extract", package, tmp_path)
    check_installation(tmp_path / "usr")
