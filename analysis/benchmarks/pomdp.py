"""Time the general POMDP solver on public models, and compare its values with pomdp-solve's.

python -m analysis.benchmarks.pomdp MODELS [--long] [--out DIR]
"""

import time
from pathlib import Path

import pandas as pd

from analysis.scaffold import arguments, save
from netsim.solvers.pomdp import read_pomdp, solve

# Model, horizon, and what pomdp-solve 5.5 finds at the start belief, with costs negated.
CHECKED = [
    ("tiger.95", 3, 2.3098),
    ("tiger.95", 10, 6.6933684),
    ("1d", 10, 1.1851426),
    ("cheese.95", 10, 1.2334963),
    ("paint.95", 10, 1.2745845),
    ("parr95.95", 10, 2.8895113),
    ("bridge-repair", 10, -3104.8530218),
    ("4x3.95", 5, 0.0899851),
    ("shuttle.95", 5, 5.7015438),
    ("shuttle.95", 10, 11.2804879),
    ("hallway", 2, 0.0208235),
    ("hallway", 3, 0.0436569),
]
LONG = [
    ("tiger.95", 100, None),
    ("bridge-repair", 30, None),
    ("shuttle.95", 50, None),
    ("4x3.95", 30, None),
    ("hallway", 5, None),
    ("hallway", 30, None),
]


def measure(models: Path, name: str, horizon: int, reference: float | None) -> dict[str, object]:
    """Read and solve one model, with the default method and effort."""
    began = time.process_time()
    solution = solve(read_pomdp(models / f"{name}.POMDP"), horizon)
    return {
        "model": name,
        "horizon": horizon,
        "value": solution.value,
        "upper_bound": solution.upper_bound,
        "exact": solution.exact,
        "less_pomdp_solve": None if reference is None else solution.value - reference,
        "cpu_seconds": round(time.process_time() - began, 3),
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("models", type=Path, help="the folder of .POMDP files")
    parser.add_argument("--long", action="store_true", help="add longer horizons")
    options = parser.parse_args()
    cases = CHECKED + LONG * options.long
    save(options.out, "pomdp", pd.DataFrame([measure(options.models, *case) for case in cases]))


if __name__ == "__main__":
    main()
