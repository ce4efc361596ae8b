"""Time the general POMDP solver on public models, and compare its values with other solvers'.

python -m analysis.benchmarks.pomdp MODELS [--long] [--out DIR]
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from analysis.scaffold import arguments, save
from netsim.solvers.pomdp import POMDP, read_pomdp, solve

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
    ("ejs3", 20, 33.418034),
]
# Model, the effort given to netsim, and SARSOP's lower and upper bounds with no horizon.
DISCOUNTED = [
    ("4x3.95", 0.115, 1.8899, 1.8909),
    ("hallway", 0.8, 0.982, 1.212),
    ("tag-avoid", 0.9, -6.319, -1.490),
    ("rock-sample-5-4", 0.7, 32.45, 38.26),
]
LONG = [
    ("tiger.95", 100, None),
    ("bridge-repair", 30, None),
    ("shuttle.95", 50, None),
    ("4x3.95", 30, None),
    ("hallway", 5, None),
    ("hallway", 30, None),
    ("hallway", 150, None),
    ("rock-sample-5-4", 100, None),
    *((name, None, lower) for name, _, lower, _ in DISCOUNTED),
    ("rock-sample-7-8", None, None),
    ("rock-sample-7-8", None, None, 15),
]


def rock_sample() -> POMDP:
    """Build RockSample(7, 8) of Smith and Simmons, with 12,545 states. The last is the exit."""
    side, rocks = 7, [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)]
    shape = (side, side, 2 ** len(rocks))
    x, y, good = np.indices(shape).reshape(3, -1)
    here, out = np.arange(len(x)), len(x)
    actions = []  # the next state, the reward, and the chance of reading "good"
    for to_x, to_y in (x, y + 1), (x, y - 1), (x + 1, y), (x - 1, y):
        inside = (np.minimum(to_x, to_y) >= 0) & (np.maximum(to_x, to_y) < side)
        moved = np.where(inside, np.ravel_multi_index((to_x, to_y, good), shape, "clip"), out)
        actions.append((moved, np.where(to_x == side, 10, -100 * ~inside), np.ones(out)))
    bit = sum(((x == at[0]) & (y == at[1])) << rock for rock, at in enumerate(rocks))
    earned = np.select([bit == 0, good & bit > 0], [-100, 10], -10)
    actions.append((np.where(bit, here & ~bit, out), earned, np.ones(out)))
    for rock, at in enumerate(rocks):
        right = (1 + 2 ** (-np.hypot(x - at[0], y - at[1]) / 20)) / 2
        actions.append((here, np.zeros(out), np.where(good >> rock & 1, right, 1 - right)))
    moves, rewards, reads = (
        np.pad(part, [(0, 0), (0, 1)], constant_values=last)
        for part, last in zip(zip(*actions, strict=True), (out, 0, 1), strict=True)
    )
    stay = sparse.eye_array(out + 1, format="csr")
    start = np.append((x == 0) & (y == 3), 0) / shape[2]
    emissions = np.dstack([reads, 1 - reads])
    return POMDP([stay[to] for to in moves], emissions, rewards, start=start, discount=0.95)


def measure(
    models: Path, name: str, horizon: int | None, reference: float | None, effort: float = 5
) -> dict[str, object]:
    """Read and solve one model, with the default method."""
    began = time.process_time()
    model = rock_sample() if name == "rock-sample-7-8" else read_pomdp(models / f"{name}.POMDP")
    solution = solve(model, horizon, effort=effort)
    return {
        "model": name,
        "horizon": horizon,
        "effort": effort,
        "value": solution.value,
        "upper_bound": solution.upper_bound,
        "exact": solution.exact,
        "less_reference": None if reference is None else solution.value - reference,
        "cpu_seconds": round(time.process_time() - began, 3),
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("models", type=Path, help="the folder of .POMDP files")
    parser.add_argument("--long", action="store_true", help="add longer horizons")
    options = parser.parse_args()
    raced = [(name, None, lower, effort) for name, effort, lower, _ in DISCOUNTED]
    cases = CHECKED + raced + LONG * options.long
    save(options.out, "pomdp", pd.DataFrame([measure(options.models, *case) for case in cases]))


if __name__ == "__main__":
    main()
