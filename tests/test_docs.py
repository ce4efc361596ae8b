"""Every code block in the README and the docs runs, page by page, in an empty folder.

A block with a title is written to that file. `python` blocks share a namespace, `sh` blocks are
commands, and `text` blocks are output. `pycon` blocks are docstrings, which run as doctests.
"""

import re
import runpy
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_the_code_runs(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    for language, title, code in blocks(page):
        if title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, f"{name(page)}, the block {code[:40]!r}", "exec"), vars(module))
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_command(shlex.split(line, comments=True), cli)
        else:
            assert language in ("text", "pycon"), f"a {language!r} block needs a title to be run"


def run_command(words, cli):
    if words[:1] == ["netsim"]:
        result = cli(*words[1:])
        assert result.code == 0, f"{shlex.join(words)}: {result.err}"
    else:  # installing and testing are run by the script that runs these tests
        assert shlex.join(words) in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    script = runpy.run_path(ROOT / "docs" / "write_api.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "run `make docs`"
