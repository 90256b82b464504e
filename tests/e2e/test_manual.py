"""The documents: generated ones are current, and written ones name what exists."""

import os
import re
import subprocess
from pathlib import Path

import pytest

STALE = "the page is stale; run tools/update-docs"


def test_the_generated_pages_are_current(onmt, root):
    options = onmt("manual", "-format", "markdown").stdout
    assert (root / "docs/reference/options.md").read_text() == options, STALE
    tables = onmt("manual", "-format", "opennmt").stdout
    assert (root / "docs/guides/migration.md").read_text().endswith("-->\n" + tables), STALE


def anchors(page):
    """Of its headings, as GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


def test_links_between_pages_lead_somewhere(root):
    broken = []
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
    readme = (root / "README.md").read_text()
    pages = [page.relative_to(root) for page in root.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_the_options_in_every_documented_command_exist(onmt, root):
    """options.md has the examples of -help too."""
    commands = []
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        for block in re.findall(r"```(?:sh|bash)\n(.*?)```", page.read_text(), re.DOTALL):
            pattern = r"(?:^|[ /])onmt(?:-vgpu |[ _-])(?!onmt)([a-z][a-z_-]+) ([^|#>;&\n]*)"
            commands += re.findall(pattern, block.replace("\\\n", " "), re.MULTILINE)
    assert len(commands) > 20
    for command, rest in commands:
        # A value that no option takes stops the program once it has looked every name up.
        names = [name + "=" for name in re.findall(r"(?:^| )(--?[a-z]\w*)", rest)]
        log = onmt(command, *names, "--", "stop", status=2).stderr
        assert "belongs to no option" in log, f"{command} {rest}"


PAGES = Path(__file__).resolve().parents[2] / "docs"
MARKED = re.compile(r"^<!-- run -->\n```sh\n(.*?)```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    sorted(str(p.relative_to(PAGES)) for p in PAGES.rglob("*.md") if MARKED.search(p.read_text())),
)
def test_the_marked_commands_run(programs, sample, tmp_path, page):
    (tmp_path / "data").symlink_to(sample)
    script = "".join(MARKED.findall((PAGES / page).read_text()))
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    subprocess.check_call(["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=environment)


def test_the_man_page_renders_without_warnings(onmt):
    result = subprocess.run(
        ["man", "--warnings", "--local-file", "-"],
        input=onmt("manual").stdout,
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr == ""
    assert "-gpuid" in result.stdout and "EXIT STATUS" in result.stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("onmt tra", ["train", "translate"]),
        ("onmt train -warmup", ["-warmup_steps"]),
        ("/opt/bin/onmt-translate --beam", ["--beam_patience", "--beam_size"]),
        ("onmt_train -model_dtype fp", ["fp16", "fp32"]),
        ("onmt_average_models -mod", ["-models"]),
        ("onmt_build_vocab -config da", []),
    ],
)
def test_bash_completion(onmt, line, expected):
    script = onmt("manual", "-format", "bash").stdout
    script += (
        f'COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}; _onmt; echo "${{COMPREPLY[@]}}"'
    )
    assert sorted(subprocess.check_output(["bash"], input=script, text=True).split()) == expected
