"""Wall time and peak memory of `netsim run` and `netsim attack` on large inputs, on Unix."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NETSIM = Path(sys.executable).with_name("netsim")
POOL = 'seed = 1\nmix = { kind = "binomial-pool", period = %g, alpha = 0.5 }\n'
BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


def made_up(users, messages):
    traffic = f'kind = "poisson", users = {users}, rate = {500 / users}'
    return POOL % 1 + f"duration = {messages / 500}\ntraffic = [{{ {traffic} }}]\n"


def replayed(log, period):
    traffic = f'kind = "replay", log = {json.dumps(str(log.resolve()))}'
    return POOL % period + f"traffic = [{{ {traffic} }}]\n"


def measure(label, *arguments):
    start = time.perf_counter()
    with subprocess.Popen([NETSIM, *map(str, arguments)], stdout=subprocess.DEVNULL) as command:
        _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(
        f"{label:50}{wall:8.1f}{cpu:8.1f}{usage.ru_maxrss * BYTES_PER_UNIT / 1e6:8,.0f}", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="also replay this log, at periods of 60 s and 1 s")
    parser.add_argument(
        "--huge", action="store_true", help="also 100 million messages (10 GB of disk)"
    )
    options = parser.parse_args()
    both = ["least-squares", "auto"]
    cases = {
        "5 million messages, 100 users": (made_up(100, 5e6), both),
        "5 million messages, 100,000 users": (made_up(100_000, 5e6), []),
    }
    if options.log:
        cases |= {f"log, period {s} s": (replayed(options.log, s), both) for s in (60, 1)}
    if options.huge:
        cases["100 million messages, 100 users"] = (made_up(100, 1e8), both)
    print(f"{'':50}{'wall s':>8}{'CPU s':>8}{'MB':>8}")
    for name, (scenario, methods) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            file, run = Path(folder, "scenario.toml"), Path(folder, "run")
            file.write_text(scenario)
            measure(f"{name}: run", "run", file, "--out", run)
            for method in methods:
                measure(f"{name}: {method}", "attack", run, "--method", method)


if __name__ == "__main__":
    main()
