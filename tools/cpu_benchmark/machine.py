"""The processor, the GEMM libraries that a peer can be given, and the GEMM ceiling."""

import os
import platform
import re
import statistics
import subprocess
from pathlib import Path

from lib.measured_process import ONMT

# What holds onmt, PyTorch, MKL, oneDNN, OpenBLAS and CTranslate2 to AVX2.
AVX2_ONLY = {
    "ONMT_INSTRUCTIONS": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "CT2_FORCE_CPU_ISA": "AVX2",
}
AS_SHIPPED = "its own"


def cpu_info(field: str) -> str:
    found = re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def has_instructions(flag: str) -> bool:
    return flag in cpu_info("flags").split() and os.environ.get("ONMT_INSTRUCTIONS") != "avx2"


def describe_processor() -> str:
    name = f"{cpu_info('model name')} (family {cpu_info('cpu family')}, model {cpu_info('model')})"
    return f"{name}, {'AVX-512' if has_instructions('avx512f') else 'AVX2'}"


def gemm_libraries() -> dict[str, str]:
    """What to preload into a peer for each library."""
    found = {
        "oneDNN": ONMT.parent / "sgemm_by_onednn.so",
        "OpenBLAS": Path(
            f"/usr/lib/{platform.machine()}-linux-gnu/openblas-openmp/libopenblas.so.0"
        ),
    }
    if cpu_info("vendor_id") != "GenuineIntel":
        found["MKL as on Intel"] = ONMT.parent / "mkl_as_on_intel.so"
    return {AS_SHIPPED: ""} | {name: str(path) for name, path in found.items() if path.exists()}


def measure_ceiling(threads: int) -> float:
    """GFLOP/s: the threads times one core's mean fp32 rate, by the better of oneDNN's two ways."""
    table = subprocess.check_output([ONMT.parent / "gemm_benchmark", "ceiling"], text=True)
    rows = [line.split("|") for line in table.splitlines()[2:]]
    return threads * statistics.mean(max(float(row[4]), float(row[5])) for row in rows)
