"""Which architectures a build compiles the kernels for."""

import os
import subprocess
from pathlib import Path

import pytest

MODULE = Path(__file__).resolve().parents[2] / "cmake/CudaArchitectures.cmake"
CUDA_12_4 = "sm_50 sm_61 sm_70 sm_72 sm_75 sm_80 sm_86 sm_87 sm_89 sm_90"
CUDA_13 = "sm_75 sm_80 sm_86 sm_87 sm_88 sm_89 sm_90 sm_100 sm_110 sm_103 sm_120 sm_121"
NO_DRIVER = "echo 'NVIDIA-SMI has failed with error 100'; exit 9"


@pytest.mark.parametrize(
    ("wanted", "toolkit", "nvidia_smi", "expected"),
    [
        ("all", CUDA_13, "", "75;80;86;90;100;120"),
        ("all", CUDA_12_4, "", "70;75;80;86;90"),
        ("native", CUDA_13, "echo 9.0; echo 9.0; echo 8.9", "89;90"),
        ("native", CUDA_13, "echo 12.0", "120"),
        ("native", CUDA_12_4, "echo 12.0", "80"),
        ("native", CUDA_12_4, "echo 7.0; echo 6.1", "70;75"),
        ("native", CUDA_13, NO_DRIVER, "80"),
        ("86", CUDA_13, "", "86"),
        ("70;90", CUDA_13, "", "sm_70 needs CUDA 12"),
    ],
)
def test_the_list_follows_the_toolkit_and_the_cards(
    tmp_path: Path, wanted: str, toolkit: str, nvidia_smi: str, expected: str
) -> None:
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "choose.cmake").write_text(
        f"""cmake_minimum_required(VERSION 3.25)
        include("{MODULE}")
        onmt_choose_architectures(chosen "{wanted}" "{toolkit}")
        message("<${{chosen}}>")"""
    )
    result = subprocess.run(
        ["cmake", "-P", tmp_path / "choose.cmake"],
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        assert result.stderr == f"<{expected}>\n"
    else:
        assert expected in " ".join(result.stderr.split())
