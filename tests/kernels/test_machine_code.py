"""What nvcc made of the kernels, and our matrix instructions against CUTLASS's.

ONMT_NVIDIA_TOOLS names the folder into which tools/test puts tools/packages/python-nvidia.txt.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
ROW_KERNELS = (
    "add_norm",
    "add_norm_backward",
    "activation",
    "activation_backward",
    "relu",
    "relu_backward",
    "cross_entropy",
    "twin_loss",
    "column_sums",
    "embed",
    "embed_segments",
    "apply_update",
    "gradient_squares",
    "cached_attention",
    "shared_source_attention",
    "shortlist_logits",
    "top_k",
    "sample",
)
ATTENTION_KERNELS = ("mma_attention", "mma_attention_backward")
FP16_HEAD_64 = "DTypeE1ELi2E"  # the template arguments, mangled


def output_of(*command: object, tools: Path | None = None) -> str:
    env = os.environ | ({"NVDISASM_PATH": str(next(tools.glob("nvidia/*/bin")))} if tools else {})
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=env, cwd=ROOT, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def cuobjdump(tools: Path, *arguments: object) -> str:
    return output_of(next(tools.glob("nvidia/*/bin/cuobjdump")), *arguments, tools=tools)


def cached(name: str) -> str:
    found = re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    assert found, name
    return found[1]


def by_function(listing: str) -> dict[tuple[int, str], str]:
    """A listing's parts, by architecture and mangled name."""
    parts = {}
    for section in listing.split("arch = sm_")[1:]:
        pieces = re.split(r"Function :? ?(\w+)", section)
        for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
            parts[int(section.split(maxsplit=1)[0]), name] = text
    return parts


def is_kernel(mangled: str, name: str) -> bool:
    return f"{len(name + '_kernel')}{name}_kernel" in mangled


@pytest.fixture(scope="module")
def tools() -> Path:
    if "ONMT_NVIDIA_TOOLS" not in os.environ:
        pytest.skip("ONMT_NVIDIA_TOOLS is not set; tools/test sets it")
    return Path(os.environ["ONMT_NVIDIA_TOOLS"])


@pytest.fixture(scope="module")
def library() -> Path:
    path = BUILD / "kernels" / "libonmt_kernels.a"
    if not path.exists():
        pytest.skip("the kernels are built only where there is a CUDA toolkit")
    return path


@pytest.fixture(scope="module")
def architectures(library: Path) -> set[int]:
    return set(map(int, re.findall(r"\d+", cached("ONMT_KERNEL_ARCHITECTURES"))))


@pytest.fixture(scope="module")
def usage(tools: Path, library: Path) -> dict[tuple[int, str], str]:
    return by_function(cuobjdump(tools, "--dump-resource-usage", library))


@pytest.fixture(scope="module")
def includes(tools: Path, library: Path) -> list[str]:
    return ["-I.", "-Iinclude", "-Itests", f"-I{tools}/cutlass_library/source/include"]


def test_no_kernel_spills(usage: dict[tuple[int, str], str], architectures: set[int]) -> None:
    assert {architecture for architecture, _ in usage} == architectures
    assert [key for key, text in usage.items() if not re.search("STACK:0 .*LOCAL:0 ", text)] == []


def test_hot_kernels_use_wide_accesses_and_tensor_cores(
    tools: Path, library: Path, usage: dict[tuple[int, str], str], architectures: set[int]
) -> None:
    # Disassembly is slow, so it covers the fp16 instances on the oldest and the newest card.
    wanted = {
        mangled: name
        for _, mangled in usage
        for name in ROW_KERNELS + ATTENTION_KERNELS
        if is_kernel(mangled, name) and re.search(f"_kernelE|DTypeE1EE|{FP16_HEAD_64}", mangled)
    }
    assert set(wanted.values()) == {*ROW_KERNELS, *ATTENTION_KERNELS}
    for architecture in {min(architectures - {70}), max(architectures)}:
        choice = ("-arch", f"sm_{architecture}", "--function", ",".join(wanted))
        code = by_function(cuobjdump(tools, "--dump-sass", *choice, library))
        for mangled, name in wanted.items():
            text, place = code[architecture, mangled], f"{name} on sm_{architecture}"
            assert re.search(r"\bLDG\.E\.128", text), place
            # Sampling counts in integers, whose sums do not depend on their order.
            atomics = set(re.findall(r"\b(?:ATOM[GS]?|REDG?)\b(?:\.\w+)?", text))
            assert atomics <= ({"ATOMS.ADD", "ATOMS.POPC"} if name == "sample" else set()), place
            if name in ATTENTION_KERNELS:
                assert ("HMMA.1688.F32" if architecture == 75 else "HMMA.16816.F32") in text, place
                assert "STG.E.128" in text, place
                assert set(re.findall(r"\b(?:LDS|STS)(?:\.U)?(\S*)", text)) == {".128"}, place


def test_the_emulated_instructions_have_the_layouts_of_cutlass(
    includes: list[str], tmp_path: Path
) -> None:
    toolkit = Path(cached("CMAKE_CUDA_COMPILER")).resolve().parents[1] / "include"
    output_of(
        cached("CMAKE_CXX_COMPILER"),
        *("-std=c++20", *includes, f"-I{toolkit}", f"-I{toolkit}/cccl", "-o", tmp_path / "check"),
        "tests/kernels/cutlass/layouts.cpp",
        BUILD / "tests/support/emulator/device/libonmt_virtual_device.a",
        *(BUILD / "src/base/libonmt_base.a", "-lspdlog", "-lfmt"),
    )
    assert output_of(tmp_path / "check").count("agrees") == 4


@pytest.mark.parametrize("architecture", [75, 90])
def test_our_ptx_compiles_to_the_same_code_as_that_of_nvidia(
    tools: Path, includes: list[str], tmp_path: Path, architecture: int
) -> None:
    cubin = tmp_path / "instructions.cubin"
    output_of(
        cached("CMAKE_CUDA_COMPILER"),
        *("-std=c++20", "--expt-relaxed-constexpr", *includes, f"-arch=sm_{architecture}"),
        *("-cubin", "-o", cubin, "tests/kernels/cutlass/instructions.cu"),
    )
    pieces = re.split(r"Function : (\w+)", cuobjdump(tools, "--dump-sass", cubin))
    code = {
        name: re.findall(r"/\*[0-9a-f]{4}\*/ +(.*?);", text)
        for name, text in zip(pieces[1::2], pieces[2::2], strict=True)
    }
    ours = [name for name in code if "ILb0E" in name]
    assert len(ours) == 6
    for name in ours:
        assert code[name]
        assert code[name] == code[name.replace("ILb0E", "ILb1E")], name
