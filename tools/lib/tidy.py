"""Runs clang-tidy over the folders of the given files, with the flags of build/.

Parsing the standard library dominates clang-tidy's time, so a folder's sources are read as one
unit. A clean unit is remembered by the hash of its flags and of every project file it includes.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "onmt" / "tidy"

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
ENTRY_POINT = re.compile(r"\bint (main|LLVMFuzzerTestOneInput)\(")
# Highway would otherwise repeat its code for every instruction set.
COMMON_FLAGS = ["-xc++", "-std=c++20", "-w", "-DHWY_COMPILE_ONLY_STATIC"]

Flag = tuple[str, ...]


def files_included_by(file: Path, flags: list[Flag]) -> list[Path]:
    folders = [file.parent, *(Path(flag[0][2:]) for flag in flags if flag[0].startswith("-I"))]
    paths = [folder / name for name in INCLUDE.findall(file.read_text()) for folder in folders]
    return [path.resolve() for path in paths if path.is_file()]


@dataclass
class Unit:
    name: str
    sources: set[Path] = field(default_factory=set)
    flags: dict[Flag, None] = field(default_factory=dict)  # an ordered set

    def arguments(self) -> list[str]:
        return COMMON_FLAGS + [word for flag in self.flags for word in flag]

    def project_files(self) -> set[Path]:
        found: set[Path] = set()
        pending = [*self.sources, *(Path(flag[1]) for flag in self.flags if flag[0] == "-include")]
        while pending:
            file = pending.pop().resolve()
            if file not in found and file.is_relative_to(ROOT):
                found.add(file)
                pending += files_included_by(file, list(self.flags))
        return found

    def fingerprint(self) -> str:
        digest = hashlib.sha256(" ".join(self.arguments()).replace(str(ROOT), "").encode())
        for file in sorted(self.project_files() | {ROOT / ".clang-tidy", Path(__file__).resolve()}):
            digest.update(str(file.relative_to(ROOT)).encode() + file.read_bytes())
        return digest.hexdigest()


def preprocessor_flags(command: list[str]) -> list[Flag]:
    flags: list[Flag] = []
    for word, following in zip(command, command[1:], strict=False):
        if word in ("-isystem", "-include"):
            flags.append((word, following))
        elif word.startswith(("-I", "-D", "-fopenmp")) and word != "-DNDEBUG":
            flags.append((word,))
    return flags


def written_sources(compiled: Path, flags: list[Flag]) -> list[Path]:
    """The file itself or, if the build generated it, the sources that it includes."""
    if not compiled.is_relative_to(BUILD):
        return [compiled]
    included = files_included_by(compiled, flags) if compiled.exists() else []
    return [file for file in included if file.suffix in (".cpp", ".cu")]


def units_for(files: list[Path]) -> list[Unit]:
    flags_of: dict[Path, list[Flag]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        # Kernels are checked as the host C++ that the virtual GPU compiles.
        if "nvcc" not in Path(command[0]).name:
            flags = preprocessor_flags(command)
            for source in written_sources(Path(entry["file"]).resolve(), flags):
                flags_of.setdefault(source, flags)
    folders = {file.resolve().parent for file in files}
    units: dict[str, Unit] = {}
    for source, flags in flags_of.items():
        if source.parent in folders:
            alone = ENTRY_POINT.search(source.read_text())
            name = str((source if alone else source.parent).relative_to(ROOT))
            unit = units.setdefault(name, Unit(name))
            unit.sources.add(source)
            unit.flags.update(dict.fromkeys(flags))
    return sorted(units.values(), key=lambda unit: -len(unit.sources))


def is_clean(unit: Unit) -> bool:
    stamp = CACHE / unit.fingerprint()
    if stamp.exists():
        return True
    joined = BUILD / "tidy" / (unit.name.replace("/", "-") + ".cpp")
    joined.write_text("".join(f'#include "{path}"  // NOLINT\n' for path in sorted(unit.sources)))
    options = ["--quiet", f"--config-file={ROOT}/.clang-tidy", f"--header-filter=^{ROOT}/"]
    command = ["clang-tidy-14", *options, str(joined), "--", *unit.arguments()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(f"clang-tidy: {unit.name}\n{result.stdout or result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    (BUILD / "tidy").mkdir(exist_ok=True)
    units = units_for([Path(name) for name in sys.argv[1:]])
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(is_clean, units))
    print(f"clang-tidy: {sum(results)} of {len(units)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
