"""Runs on a Dask cluster, whose workers need netsim installed but no disk in common."""

import dataclasses
import threading
import uuid
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from itertools import islice
from pathlib import Path
from typing import Any

from netsim.errors import InputError, NetsimError
from netsim.experiments.sweeps.local import DIED
from netsim.experiments.sweeps.worker import Job, Outcome, Task, Workshop

MAX_SHIPPED_BYTES = 1 << 30
CONNECT_SECONDS = 10

_workshops: dict[str, Workshop] = {}  # on a worker: the latest sweep's
_opening = threading.Lock()


def run_on_cluster(
    job: Job, tasks: list[Task], files: list[Path], scheduler: str
) -> Generator[Outcome]:
    """Give each task's outcome as it finishes. Dask itself moves a dead worker's runs."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'netsim[cluster]'") from None
    if (size := sum(file.stat().st_size for file in files)) > MAX_SHIPPED_BYTES:
        raise InputError(
            f"the input files hold {size:,} bytes, and the limit for a cluster is "
            f"{MAX_SHIPPED_BYTES:,}; compress the logs, or save them as Parquet"
        )
    job = dataclasses.replace(job, files={file: file.read_bytes() for file in files})
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler at {scheduler} ({error}); give the address that it printed"
        ) from None
    with client:
        name = f"netsim-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            # Scattering, as Dask advises for large data, would lose the job with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(_hold, job, key=name)

        def submit(task: Task) -> Any:
            return client.submit(_run, shared, name, *task, key=f"{name}-{uuid.uuid4().hex}")

        try:
            suspects = yield from _feed(client, submit, tasks)
            # Dask blames every run that was queued on a dying worker, so each gets a turn alone.
            for task in suspects:
                if (yield from _feed(client, submit, [task])):
                    yield Outcome(task.number, [], DIED)
        except (CancelledError, OSError, RuntimeError, ImportError) as error:
            raise NetsimError(
                f"the cluster at {scheduler} failed ({error!r}); check that the scheduler is up "
                "and that every worker has netsim, then start the sweep again"
            ) from error


def _feed(
    client: Any, submit: Callable[[Task], Any], tasks: list[Task]
) -> Generator[Outcome, None, list[Task]]:
    """Keep the workers busy, and return the tasks on which Dask gave up."""
    from distributed import KilledWorker, as_completed

    waiting, suspects = iter(tasks), []
    running: dict[Any, Task] = {}
    finishing = as_completed(loop=client.loop)

    def top_up() -> None:
        # Few runs are handed out at a time, so that a killed sweep leaves little running.
        room = 2 * max(1, sum(client.nthreads().values())) - len(running)
        for task in islice(waiting, max(0, room)):
            running[future := submit(task)] = task
            finishing.add(future)

    top_up()
    for future in finishing:
        task = running.pop(future)
        try:
            yield future.result()
        except KilledWorker:
            suspects.append(task)
        top_up()
    return suspects


def _hold(job: Job) -> Job:
    return job


def _run(job: Job, name: str, number: int, point: bytes, seed: int | None) -> Outcome:
    with _opening:
        if name not in _workshops:
            _workshops.clear()
            _workshops[name] = Workshop(job)
        workshop = _workshops[name]
    return workshop.run(Task(number, point, seed))
