"""Redraw tables I to V and figures 3 to 6 of Marecki, Srivatsa and Varakantham.

python -m analysis.leakage_pomdp [--curve CURVE.csv] [--out DIR]
"""

import time
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.scaffold import arguments, panels, save
from netsim.solvers.sharing import SharingModel, best_tampering, draw_tree, solve

DETERMINISTIC, FUZZY = {"name": "deterministic", "levels": 2}, {"name": "fuzzy", "levels": 4}
TABLES = {1: [DETERMINISTIC], 2: [FUZZY], 3: [DETERMINISTIC, FUZZY]}
TENTHS = np.arange(11) / 10
LEAK_REWARDS = (0, -2, -4, -6)


def model(epochs: int, *recipients: dict[str, Any], **terms: float) -> SharingModel:
    usual = {"reward": 2, "leak_reward": -4, "detection": 0.7, "false_alarm": 0.1}
    return SharingModel(epochs=epochs, recipients=recipients, **usual | terms)


def milliseconds(case: SharingModel) -> float:
    """Give the least CPU time of three exact solutions."""
    times = []
    for _ in range(3):
        began = time.process_time()
        solve(case, "exact")
        times.append(time.process_time() - began)
    return 1000 * min(times)


def table_4() -> pd.DataFrame:
    rows = []
    for epochs in range(1, 11):
        best = best_tampering(model(epochs, DETERMINISTIC, false_alarm=0)).best
        rows.append({"epochs": epochs} | ({} if best is None else best.to_dict()))
    return pd.DataFrame(rows).set_index("epochs")[["detection", "leaks", "sender_value"]]


def table_5() -> pd.DataFrame:
    """The paper gives no rewards here; with those of its section III, the fewest can be dropped."""
    sizes = [(count, levels) for count in range(1, 6) for levels in range(2, 5 if count < 4 else 4)]
    columns = {
        epochs: [
            milliseconds(model(epochs, {"count": count, "levels": levels}, leak_reward=-1))
            for count, levels in sizes
        ]
        for epochs in (2, 4, 6, 8, 10)
    }
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(sizes, names=["recipients", "levels"]))


def value(epochs: int, leak_reward: float, detection: float, honest: float = 0.5) -> float:
    recipient = {"levels": 2, "prior": [honest, 1 - honest]}
    terms = {"leak_reward": leak_reward, "detection": detection, "false_alarm": 0}
    return solve(model(epochs, recipient, **terms)).value


def figures() -> Figure:
    figure, (third, fourth, fifth, sixth) = panels(2, 2)
    values = [[value(epochs, -4, rate) for epochs in range(1, 11)] for rate in TENTHS]
    shown = np.ma.masked_equal(values, 0)
    mesh = third.pcolormesh(range(1, 11), TENTHS, shown, cmap="viridis", vmin=0)
    figure.colorbar(mesh, label="Expected reward")
    third.set(title="3. White: the sender does not share", xlabel="Epochs", ylabel="Detection")
    for cost in LEAK_REWARDS:
        fourth.plot(TENTHS, [value(10, cost, rate) for rate in TENTHS], "o-", label=cost)
        fifth.plot(TENTHS, [value(10, cost, 0.8, honest) for honest in TENTHS], "o-", label=cost)
    fourth.set(title="4. Ten epochs", xlabel="Detection", ylabel="Expected reward")
    fifth.set(title="5. Detection 0.8", xlabel="Prior of honesty", ylabel="Expected reward")
    fifth.legend(title="Leak reward in 4 and 5")

    levels = np.array([2, 3, 4, 6, 12, 26, 51, 101, 501])
    cases = [model(10, {"levels": int(size)}, leak_reward=-1) for size in levels]
    limit = solve(model(10, {"beta": [1, 1]}, leak_reward=-1)).value
    errors = [100 * abs(solve(case).value / limit - 1) for case in cases]
    sixth.loglog(levels, 50 / (levels - 1), "o-", label="Most error in the leak rate, points")
    sixth.loglog(levels, errors, "o-", label="Error in the value, %")
    sixth.loglog(levels, [milliseconds(case) for case in cases], "o-", label="CPU time, ms")
    sixth.set(title="6. One recipient, ten epochs", xlabel="Levels")
    sixth.legend()
    return figure


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--curve", help="let the recipient choose among measured tamperings")
    options = parser.parse_args()
    for number, recipients in TABLES.items():
        short, long = (solve(model(epochs, *recipients, leak_reward=-1)) for epochs in (4, 10))
        print(f"Table {number}: {short.value:.4f} over 4 epochs, {long.value:.6f} over 10")
        save(options.out, f"table-{number}", short.table(), draw_tree(short).figure)
    print("Table 4: the detection that a recipient allows")
    save(options.out, "table-4", table_4())
    print("Table 5: CPU milliseconds, by epochs")
    save(options.out, "table-5", table_5())
    save(options.out, "leakage-figures", figures())
    if options.curve:
        print("The recipient's choices, best first")
        choices = best_tampering(model(10, DETERMINISTIC, false_alarm=0), options.curve).options
        save(options.out, "tampering", choices.sort_values("payoff", ascending=False))


if __name__ == "__main__":
    main()
