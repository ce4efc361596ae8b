"""The files that runs read: found among their arguments, watched, and hashed by content."""

from pathlib import Path
from types import ModuleType
from typing import Any

from netsim.base.files import file_digest
from netsim.base.nested import converted
from netsim.errors import InputError
from netsim.experiments.sweeps import code
from netsim.experiments.sweeps.worker import InputFile


class InputFiles:
    """Every `Path` among the arguments that names a file."""

    def __init__(self) -> None:
        self._stamps: dict[str, tuple[int, int]] = {}
        self._digests: dict[str, str] = {}

    @property
    def paths(self) -> list[str]:
        return list(self._stamps)

    def mark(self, arguments: Any) -> Any:
        """Give the arguments with an `InputFile` in place of each file, which is then watched."""
        return converted(arguments, Path, self._mark)

    def _mark(self, path: Path) -> Path | InputFile:
        if not path.is_file():
            return path
        name = str(path.parent.resolve() / path.name)  # a link keeps its own name and folder
        self._stamps.setdefault(name, _stamp(name))
        return InputFile(name)

    def check_unchanged(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise InputError(
                    f"{path} changed while the sweep was running; restore it and resume, "
                    "or start again in another folder"
                )

    def digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = file_digest(Path(path))
        return self._digests[path]

    def fingerprint(self, marked: Any, modules: list[ModuleType]) -> str:
        """Hash marked arguments. Files count by content, so that a project can be moved."""

        def by_content(file: InputFile) -> str:
            return Path(file.path).name + self.digest(file.path)

        return code.fingerprint(converted(marked, InputFile, by_content), modules)


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns
