"""Time the sharing solvers, and measure how far the fast policies are from their bounds.

python -m analysis.benchmarks.sharing [--long] [--out DIR]
"""

import time
from typing import Any

import numpy as np
import pandas as pd

from analysis.scaffold import arguments, save
from netsim.solvers.sharing import SharingModel, solve


def model(epochs: int, recipients: list[dict[str, Any]], broadcast: bool = False) -> SharingModel:
    terms = {"reward": 2, "leak_reward": -4, "detection": 0.7, "false_alarm": 0.1}
    return SharingModel(epochs=epochs, recipients=recipients, broadcast=broadcast, **terms)


def unlike(count: int, detection: bool = False, **common: Any) -> list[dict[str, Any]]:
    """Vary each recipient's rewards, and perhaps its detection rate, by up to 10% either way."""
    scales = np.random.default_rng(0).uniform(0.9, 1.1, (count, 3))
    return [
        {"reward": 2 * a, "leak_reward": -4 * b, "detection": 0.7 * c if detection else 0.7}
        | common
        for a, b, c in scales
    ]


CASES = {
    "5 x 3 x 10": model(10, [{"count": 5, "levels": 3}]),
    "7 x 6 x 16": model(16, [{"count": 7, "levels": 6}]),
    "10 x 11 x 20": model(20, [{"count": 10, "levels": 11}]),
    "200 x 2 x 500, unlike": model(500, unlike(200, levels=2)),
    "200 x 2 x 500, a tenth honest": model(500, unlike(200, levels=2, prior=[0.1, 0.9])),
    "200 x 3 x 500, unlike": model(500, unlike(200, levels=3)),
    "200 x 3 x 500, a tenth honest": model(500, unlike(200, levels=3, prior=[0.1, 0.45, 0.45])),
}
LONG = {
    "10 x 11 x 30": model(30, [{"count": 10, "levels": 11}]),
    "200 x 5 x 500, unlike": model(500, unlike(200, levels=5)),
    "200 x 11 x 500, unlike": model(500, unlike(200, levels=11)),
    "200 x 3 x 500, detection unlike too": model(500, unlike(200, True, levels=3)),
    "the same, broadcast": model(500, unlike(200, True, levels=3), broadcast=True),
    "30 x 5 x 50, detection unlike too": model(50, unlike(30, True, levels=5)),
    "1 x 3 x 30, change 0.05": model(30, [{"levels": 3, "change": 0.05}]),
    "3 x 3 x 20, change 0.05": model(20, [{"count": 3, "levels": 3, "change": 0.05}]),
    "30 x 3 x 50, unlike, change 0.05": model(50, unlike(30, levels=3, change=0.05)),
}


def measure(name: str, case: SharingModel) -> dict[str, object]:
    began, began_wall = time.process_time(), time.perf_counter()
    policy = solve(case)
    return {
        "recipients x levels x epochs": name,
        "value": policy.value,
        "standard_error": policy.standard_error,
        "upper_bound": policy.upper_bound,
        "gap_percent": 100 * (1 - policy.value / policy.upper_bound),
        "exact": policy.exact,
        "cpu_seconds": time.process_time() - began,
        "seconds": time.perf_counter() - began_wall,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--long", action="store_true", help="add harder models")
    options = parser.parse_args()
    cases = CASES | LONG if options.long else CASES
    save(options.out, "sharing", pd.DataFrame([measure(*case) for case in cases.items()]))


if __name__ == "__main__":
    main()
