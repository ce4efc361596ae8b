"""Every code block in the README and the docs runs, page by page, in an empty folder.

A block with a title is written to that file. `python` blocks share a namespace, `sh` blocks are
commands, and `pycon` blocks are docstrings, which run as doctests. A `text` block is what the last
block printed. In it `...` stands for any text, and `~12` for a number within a factor of two of 12:
mark so whatever hangs on the seed, since other library versions and processors draw otherwise.
"""

import re
import runpy
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NUMBER = r"\d++(?:,\d{3})*+(?:\.\d+)?+"
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def shows(shown, printed):
    """Tell whether a `text` block is true of what was printed, spacing aside."""
    pattern, rough = "", []
    for part in re.split(rf"( ?\.\.\. ?|~{NUMBER})", " ".join(shown.split())):
        if part.strip() == "...":
            pattern += ".*?"
        elif part.startswith("~"):
            pattern += rf"(?<![\d.])({NUMBER})"
            rough.append(part[1:])
        else:
            pattern += re.escape(part)
    found = re.fullmatch(pattern, " ".join(printed.split()))
    return bool(found) and all(
        number(about) / 2 <= number(real) <= number(about) * 2
        for about, real in zip(rough, found.groups(), strict=True)
    )


def number(text):
    return float(text.replace(",", ""))


@pytest.mark.parametrize(
    ("printed", "is_shown"),
    [
        ("9 of 9 in   1,300.5 s.\nWrote a file", True),
        ("8 of 9 in 1,000 s. Wrote", False),
        ("9 of 9 in 2,001 s. Wrote", False),
        ("9 of 9 in 499 s. Wrote", False),
        ("Warning! 9 of 9 in 1,000 s. Wrote", False),
    ],
)
def test_only_what_is_marked_may_differ(printed, is_shown):
    assert shows("9 of 9 in ~1,000 s. Wrote ...", printed) == is_shown


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_the_code_runs_and_prints_what_is_shown(page, cli, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "scenarios", "scenarios")
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    printed = ""
    for language, title, code in blocks(page):
        if title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, f"{name(page)}, the block {code[:40]!r}", "exec"), vars(module))
            printed = capsys.readouterr().out
        elif language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            printed = "".join(run_command(shlex.split(line, comments=True), cli) for line in lines)
        elif language == "text":
            if not shows(code, printed):
                pytest.fail(f"the page shows:\n{code}\nbut it prints:\n{printed}", pytrace=False)
        else:
            assert language == "pycon", f"a {language!r} block needs a title to be run"


def run_command(words, cli):
    if words[:1] != ["netsim"]:  # installing and testing are run by the script that runs this
        assert shlex.join(words) in (ROOT / ".ci" / "run").read_text()
        return ""
    result = cli(*words[1:])
    assert result.code == 0, f"{shlex.join(words)}: {result.err or result.out}"
    return result.err + result.out


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield ((page.parent / path).resolve() if path else page), anchor


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name(target)} has no #{anchor}"


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


def test_the_api_reference_is_current():
    script = runpy.run_path(ROOT / "docs" / "write_api.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "run `make docs`"


def test_the_package_table_places_every_package():
    table = (ROOT / "docs/reference/design.md").read_text(encoding="utf-8")
    packages = {path.parent.name for path in (ROOT / "netsim").glob("*/**/__init__.py")}
    loose = {path.name for path in (ROOT / "netsim").glob("*.py")}
    assert [name for name in packages | loose if f"`{name}`" not in table] == []


def test_a_class_name_has_one_meaning():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "netsim").rglob("*.py"))
    uses = Counter(re.findall(r"^class (\w+)", source, re.MULTILINE))
    # Both of these were released, in `solvers.sharing` and `solvers.pomdp`.
    assert {name: count for name, count in uses.items() if count > 1} == {"Policy": 2}
