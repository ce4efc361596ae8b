"""Time the sampling of tables with fixed sums, in effective samples for each CPU second.

With `--rival`, PyPI's sequential-importance-sampling, which must be installed, gets the same sums
and one core too.
"""

import time
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

import netsim
from analysis.scaffold import arguments, save


def random_sums(side: int, messages: int) -> np.ndarray:
    return np.random.default_rng(side).multinomial(messages, np.full(side, 1 / side), 2)


CASES = {  # the row sums, the column sums and how many tables to draw
    "3 x 3, 7": ([3, 2, 2], [1, 4, 2], 100_000),
    "3 x 3, 205": ([50, 104, 51], [46, 99, 60], 100_000),
    "5 x 3, 135": ([10, 62, 13, 11, 39], [65, 25, 45], 100_000),
    "4 x 4, 592": ([220, 215, 93, 64], [108, 286, 71, 127], 50_000),
    "6 x 6, 36": ([6] * 6, [6] * 6, 50_000),
    "10 x 10, 100": (*random_sums(10, 100), 20_000),
    "20 x 20, 400": (*random_sums(20, 400), 5_000),
    "50 x 50, 1500": (*random_sums(50, 1500), 1_000),
}


def rival(rows, columns, size: int) -> netsim.TableSample:
    module = import_module("sequential_importance_sampling")
    tables, log_chances = module.sample_tables(rows, columns, size, parallel=False)
    return netsim.TableSample(tables, -log_chances)


def measure(draw, rows, columns, size: int) -> dict:
    draw(rows, columns, 2)  # compiles
    start = time.process_time()
    sample = draw(rows, columns, size)
    seconds = time.process_time() - start
    row = {"tables": size, "seconds": seconds}
    if not np.isfinite(sample.log_weights).all():
        return row
    return row | {
        "log10_count": sample.log_count / np.log(10),
        "relative_error": sample.relative_error,
        "effective_per_second": sample.effective_size / seconds,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rival", action="store_true")
    options = parser.parse_args()
    samplers = {"guided": netsim.sample_tables} | ({"rival": rival} if options.rival else {})
    rows = [
        {"sums": name, "sampler": label} | measure(draw, *case)
        for name, case in CASES.items()
        for label, draw in samplers.items()
    ]
    for proposal in ("paper", "guided"):
        draw = partial(netsim.sample_tables, proposal=proposal)
        million = measure(draw, *random_sums(10, 100), 1_000_000)
        rows.append({"sums": "10 x 10, 100", "sampler": proposal} | million)
    save(options.out, "contingency_tables", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
