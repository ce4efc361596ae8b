import gc
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from netsim.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

gc.set_threshold(100_000)  # or sifting the libraries' objects takes a tenth of the time

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture
def shared():
    """Find a public data file kept beside the checkout, or skip the test."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of the project")
        return SHARED / name

    return find


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. Gives `code`, `out`, `err` and `json()`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        code = stopped.value.code or 0
        return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))

    return run
