"""Runs on this machine's cores, in joblib's worker processes."""

import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from netsim.experiments.sweeps.worker import Job, Outcome, Task, Workshop

MAX_DEATHS = 3  # of workers on one run, after which the run itself is blamed
DIED = "its worker died each time, perhaps for lack of memory; try fewer jobs or a smaller run"

# Threads would fight the other workers for cores, and change the last bits of sums.
_ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
    ],
    "1",
)
_workshop: Workshop


def run_locally(job: Job, tasks: list[Task], jobs: int | None) -> Generator[Outcome]:
    """Give each task's outcome as it finishes.

    Each worker has a pool to itself, because a pool that loses one member kills the rest.
    """
    waiting, deaths = deque(tasks), Counter[int]()
    running: dict[Future[Outcome], Task] = {}
    pools: dict[int, ProcessPoolExecutor] = {}  # by the number of the task that each is running
    idle: list[ProcessPoolExecutor] = []

    def start_next() -> None:
        pool = idle.pop() if idle else _pool(job)
        try:
            future = pool.submit(_run, waiting[0])
        except BrokenProcessPool:
            return
        running[future] = task = waiting.popleft()
        pools[task.number] = pool

    size = jobs or cpu_count()
    try:
        while waiting or running:
            while waiting and len(running) < size:
                start_next()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                pool = pools.pop(task.number)
                if not isinstance(future.exception(), BrokenProcessPool):
                    idle.append(pool)
                    yield future.result()
                    continue
                deaths[task.number] += 1
                if deaths[task.number] < MAX_DEATHS:
                    waiting.appendleft(task)
                else:
                    yield Outcome(task.number, [], DIED)
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=True)
        for pool in idle:
            pool.shutdown(wait=False)


def _pool(job: Job) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=_start, initargs=(job, os.getpid()), env=_ONE_THREAD)


def _start(job: Job, parent: int) -> None:
    global _workshop
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to handle
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    _workshop = Workshop(job)


def _follow(parent: int) -> None:
    """End this worker when its sweep is killed, since nobody is left to take its result."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _run(task: Task) -> Outcome:
    return _workshop.run(task)
