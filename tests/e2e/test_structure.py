"""Rules about the source tree and the binary."""

import re
import subprocess

LAYERS = [
    ["base"],
    ["backend", "text"],
    ["data", "comm", "nn"],
    ["model"],
    ["checkpoint", "infer"],
    ["train"],
    ["cli"],
]
LAYER_OF = {module: index for index, layer in enumerate(LAYERS) for module in layer}


def includes(folder):
    """Yields (file, its module, the name that it includes)."""
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".h", ".cpp"):
            for name in re.findall(r'^#include ["<](.+?)[">]', file.read_text(), re.MULTILINE):
                yield file, file.relative_to(folder).parts[0], name


def test_modules_include_only_the_shared_headers_of_lower_layers(root):
    uses, wrong = set(), []
    for file, module, name in [*includes(root / "src"), *includes(root / "include" / "onmt")]:
        used = name.removeprefix("onmt/").split("/")[0]
        if used in LAYER_OF and used != module:
            uses.add((module, used))
            if LAYER_OF[used] >= LAYER_OF[module] or not name.startswith("onmt/"):
                wrong.append(f"{file}: {name}")
    assert ("cli", "base") in uses
    assert wrong == []


def test_shared_headers_include_no_third_party_or_private_header(root):
    names = {name for _, _, name in includes(root / "include" / "onmt")}
    assert "onmt/base/error.h" in names
    assert [name for name in names if not re.fullmatch(r"onmt/.*|[a-z_]+", name)] == []


def test_the_program_starts_without_any_gpu_library(programs):
    dynamic = subprocess.check_output(["readelf", "--dynamic", programs / "onmt"], text=True)
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic)
    assert "libc.so.6" in needed
    assert [name for name in needed if re.match(r"lib(cu|nccl|nv)", name)] == []
