"""Rules about the source tree and the binary."""

import collections
import re
import subprocess

LAYERS = [
    ["base"],
    ["backend", "text"],
    ["documents"],
    ["data", "comm", "nn"],
    ["model"],
    ["checkpoint"],
    ["infer"],
    ["train", "serve"],
    ["cli"],
]
LAYER_OF = {module: index for index, layer in enumerate(LAYERS) for module in layer}
# Shared, but not in include/onmt, because they name the JSON library's types.
JSON_HEADERS = {"base/json.h", "text/codec/model_folder.h", "text/codec/tokenizer_reader.h"}
TYPE_DEFINITION = r"(?:struct|class|union|enum(?: class)?) (?:alignas\(\w+\) )?([\w:]+) [^;]*?\{"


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
            shared = name.startswith("onmt/") or name in JSON_HEADERS
            if LAYER_OF[used] >= LAYER_OF[module] or not shared:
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


def sources(root, *folders):
    suffixes = (".h", ".cpp", ".cu", ".cuh")
    return [f for name in folders for f in sorted((root / name).rglob("*")) if f.suffix in suffixes]


def test_no_folder_is_crowded(root):
    counts = collections.Counter(file.parent for file in sources(root, "src"))
    assert len(counts) > 20
    assert {str(folder): count for folder, count in counts.items() if count > 20} == {}


def test_every_source_file_begins_by_saying_what_it_is_for(root):
    files = sources(root, "src", "include", "kernels")
    assert [str(file) for file in files if not file.read_text().startswith("// ")] == []


def types_defined_twice(files):
    """Linkers do not notice two types of one name, and then mix up their inline functions."""
    places = collections.defaultdict(list)
    for file in files:
        namespaces = []
        for line in file.read_text().splitlines():
            if opened := re.match(r"namespace ?([\w:]*) \{|ONMT_SIMD_BEGIN", line):
                namespaces.append("simd" if opened[1] is None else opened[1])
            elif re.match(r"\}  // namespace|ONMT_SIMD_END", line):
                namespaces.pop()
            elif found := re.match(TYPE_DEFINITION, line):
                # An unnamed namespace belongs to its unit, which is the folder.
                names = [name or str(file.parent) for name in namespaces]
                places["::".join([*names, found[1]])].append(file.name)
    return {name: found for name, found in places.items() if len(found) > 1}


def test_no_type_is_defined_twice(root, tmp_path):
    files = sources(root, "src", "include")
    assert types_defined_twice(files) == {}
    twin = tmp_path / "twin.h"
    twin.write_text("namespace onmt {\nstruct Matrix {\n};\n}  // namespace onmt\n")
    assert types_defined_twice([*files, twin]) == {"onmt::Matrix": ["matrix.h", "twin.h"]}
