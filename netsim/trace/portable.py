"""The paths in a saved scenario, spelled so that they tell nothing of the author's disk."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from netsim.base.nested import converted


def relative_paths(scenario: Any, folder: Path) -> Any:
    """Spell each file from the run's `folder`, as in ../mail.csv, if the two are in one project.

    Any other is spelled from the current folder if it lies there, or else by its name alone.
    """
    # Path.home() would raise where there is no home.
    folder, home = folder.resolve(), Path(os.path.expanduser("~"))  # noqa: PTH111

    def spell(text: str) -> str:
        path = Path(text)
        if not path.is_absolute() or not (path.suffix or path.is_file()):
            return text
        path = path.parent.resolve() / path.name
        with suppress(ValueError):  # on another drive
            common = Path(os.path.commonpath([path, folder]))
            if common != common.parent and common not in home.parents:
                relative = Path(os.path.relpath(path, folder)).as_posix()
                return relative if relative.startswith("../") else f"./{relative}"
        here = Path.cwd()
        is_here = path.is_relative_to(here) and here != here.parent and here not in home.parents
        return path.relative_to(here).as_posix() if is_here else path.name

    return converted(scenario, str, spell)


def absolute_paths(scenario: Any, folder: Path) -> Any:
    """Find again the files that `relative_paths` spelled from the run's folder."""

    def find(text: str) -> str:
        is_file = text.startswith(("./", "../")) and (folder / text).is_file()
        return os.path.normpath(folder.resolve() / text) if is_file else text

    return converted(scenario, str, find)
